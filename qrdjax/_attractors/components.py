"""Joins pieces of continua into connected sets, by finding paths of rest points between them."""

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
from jaxtyping import Bool, Int

from .._arrays import distance
from ..equilibria._nash import nash_equilibria
from ..equilibria._rest_points import RestFinder
from ..games._game import Game
from ..games._payoffs import Stacked
from ..games._profiles import stack

# With more pieces than this, only near ones whose supports overlap are tried.
_ALL_PAIRS_UP_TO = 64
_NEIGHBOURS = 6
_MOST_CORNERS = 256
# Rest points of continua that lie this close are taken to be joined.
_TOUCHING = 5e-3


def connected_sets(
    game: Game, finder: RestFinder, pieces: Stacked, largest: Int[np.ndarray, " hubs"]
) -> Int[np.ndarray, " pieces"]:
    """A number for each piece, shared by those that are joined. `largest` are tried with all."""
    count, sets = pieces.shape[-1], _link(finder, pieces, largest)
    if sets.any() and count <= _ALL_PAIRS_UP_TO:
        # A path may have to turn at corners of the set where no start lands.
        corners = stack(nash_equilibria(game, quick=True).profiles)[..., :_MOST_CORNERS]
        sets = _link(finder, np.concatenate([pieces, corners], -1), largest)
    return sets[:count]


def _link(
    finder: RestFinder, pieces: Stacked, largest: Int[np.ndarray, " hubs"]
) -> Int[np.ndarray, " pieces"]:
    count = pieces.shape[-1]
    if count <= _ALL_PAIRS_UP_TO:
        first, second = np.triu_indices(count, 1)
    else:
        first, second = _likely_pairs(pieces, largest)
    sets, order = np.arange(count), np.argsort(_lengths(pieces, first, second), kind="stable")
    # Short pairs first, so that most long ones are joined before their turn comes.
    for batch in np.split(order, range(max(count, 16), len(order), max(count, 16))):
        batch = batch[sets[first[batch]] != sets[second[batch]]]
        if not len(batch):
            continue
        batch = batch[joined(finder, pieces[..., first[batch]], pieces[..., second[batch]])]
        links = (np.ones(len(batch)), (sets[first[batch]], sets[second[batch]]))
        graph = scipy.sparse.coo_array(links, shape=(count, count))
        sets = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][sets]
    return sets


def joined(finder: RestFinder, a: Stacked, b: Stacked) -> Bool[np.ndarray, " pairs"]:
    """Whether a path of rest points was found from each `a` to its `b`.

    A segment is split at the rest point nearest its middle until its parts are straight or short.
    """
    # Where faces are invariant they hold rest points that are not equilibria. Those are kept apart.
    is_nash = lambda x: finder.nash_gap(x) < 1e-6
    nash, pair = is_nash(a), np.arange(a.shape[-1])
    result = nash == is_nash(b)
    on_path = lambda x: finder.is_at_rest(x) & (is_nash(x) == nash[pair])
    length = lambda a, b: np.sqrt(((a - b) ** 2).sum((0, 1)))
    while len(pair):
        straight = [on_path(a + t * (b - a)) for t in (0.21, 0.53, 0.82)]
        bent = ~np.all(straight, 0) & (distance(a, b) > _TOUCHING)
        a, b, pair = a[..., bent], b[..., bent], pair[bent]
        # Off centre, or symmetry could leave the point stranded between two branches.
        off_faces = 1e-15 * nash[pair] * finder.payoffs.mask[..., None]
        middle, _ = finder.polish(0.47 * a + 0.53 * b + off_faces)
        closer = np.maximum(length(a, middle), length(middle, b)) < 0.95 * length(a, b)
        result[pair[~(on_path(middle) & closer)]] = False
        result[np.bincount(pair, minlength=len(result)) > 512] = False
        going = result[pair]
        a, b, middle, pair = a[..., going], b[..., going], middle[..., going], pair[going]
        a, b = np.concatenate([a, middle], -1), np.concatenate([middle, b], -1)
        pair = np.concatenate([pair, pair])
    return result


def _likely_pairs(pieces: Stacked, hubs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = pieces.shape[-1]
    points = pieces.reshape(-1, count).T.astype(np.float32)
    half_norms, first, second = (points**2).sum(1) / 2, [], []
    for block in np.array_split(np.arange(count), -(-count // 256)):
        nearest = np.argpartition(half_norms - points[block] @ points.T, _NEIGHBOURS, axis=1)
        others = np.hstack([nearest[:, : _NEIGHBOURS + 1], np.tile(hubs, (len(block), 1))])
        # Two pieces can only touch where every player uses an action that both allow.
        overlap = (pieces[..., block, None] * pieces[..., others]).any(1).all(0)
        first.append(np.broadcast_to(block[:, None], others.shape)[overlap])
        second.append(others[overlap])
    pairs = np.unique(np.sort([np.concatenate(first), np.concatenate(second)], 0), axis=1)
    return pairs[0], pairs[1]


def _lengths(pieces: Stacked, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return sum(((own[:, first] - own[:, second]) ** 2).sum(0) for own in pieces) + 0 * first
