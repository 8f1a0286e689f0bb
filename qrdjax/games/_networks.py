"""Games of many players that are never made dense. Every payoff, cost and weight may be traced."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from .._arrays import Array, is_traced, namespace
from .._inputs import non_negative, real_array, require, whole_number
from ._congestion import Congestion
from ._game import Game, square_matrix
from ._payoffs import MAX_DENSE_PAYOFFS
from ._polymatrix import Polymatrix

MAX_PLAYERS = 100_000

Players = int | Sequence[str] | None


def polymatrix(
    matrices: Mapping[tuple[int, int], Any], *, shape: Sequence[int] | None = None, **options: Any
) -> Game:
    """Each player is paid the sum of its two-player games with its neighbours.

    Args:
        matrices: `matrices[k, l][i, j]` pays player k when it plays i and player l plays j.
            Players count from 0. A pair that is left out pays nothing.
        shape: The number of actions of each player. It is needed only if one has no neighbour.
    """
    if not isinstance(matrices, Mapping):
        raise ValueError(
            "matrices must be a dict from pairs of players to matrices, "
            f"not a {type(matrices).__name__}"
        )
    arcs = [(k, other) for k, other in _pairs(list(matrices), "the keys of matrices").tolist()]
    paid = {
        arc: real_array(matrix, f"matrices[{arc[0]}, {arc[1]}]")
        for arc, matrix in zip(arcs, matrices.values(), strict=True)
    }
    counts = _action_counts(paid, shape)
    edges, width = sorted({(min(arc), max(arc)) for arc in arcs}), max(counts)
    _check_size(2 * len(edges) * width**2, "two matrices for each edge")
    xp, nothing = namespace(paid), np.zeros((width, width))
    padded = {
        arc: namespace(matrix).pad(matrix, [(0, width - size) for size in matrix.shape])
        for arc, matrix in paid.items()
    }
    blocks = xp.asarray([padded.get(edge[::way], nothing) for way in (1, -1) for edge in edges])
    return Game(Polymatrix.of(np.array(edges), np.ones(len(edges)), blocks, counts), **options)


def network_coordination(
    edges: Iterable[Sequence[int]],
    stage: Any = ((1, 0), (0, 1)),
    *,
    weights: Any = 1.0,
    players: Players = None,
    **options: Any,
) -> Game:
    """Each player picks one action, and plays it in the same game with all its neighbours.

    Args:
        edges: Pairs of players, who count from 0. Each edge is listed once, either way round.
        stage: A symmetric two-player game, or its row player's matrix.
        weights: What multiplies the payoffs on each edge: one number, or one per edge.
        players: Their number, or their names. By default the highest in `edges` is the last.
    """
    pairs = _pairs(edges, "edges")
    _, first, repeats = np.unique(np.sort(pairs), axis=0, return_index=True, return_counts=True)
    if repeats.max() > 1:
        k, other = pairs[first[repeats.argmax()]]
        raise ValueError(f"edges has players {k} and {other} more than once: list each edge once")
    count, names = _players(int(pairs.max()) + 1 if players is None else players)
    if pairs.max() >= count:
        raise ValueError(f"edges has player {pairs.max()}, but players count from 0 to {count - 1}")
    if isinstance(stage, Game):
        options.setdefault("actions", [stage.actions[0]] * count)
        options.setdefault("costs", stage.costs)
        stage = _row_matrix(stage)
    matrix = square_matrix(stage, "stage")
    _check_size(2 * len(pairs) * len(matrix) ** 2, "two matrices for each edge")
    weights = _one_or_each(weights, len(pairs), "weights", "edge")
    payoffs = Polymatrix.of(pairs, weights, matrix[None], (len(matrix),) * count)
    return Game(payoffs, players=names, **options)


def congestion(
    strategies: Sequence[Any],
    slopes: Any,
    intercepts: Any = 0.0,
    *,
    players: Players = None,
    tolls: Any = None,
    toll_slopes: Any = None,
    **options: Any,
) -> Game:
    """Each player picks a set of resources, and pays slope·load + intercept for each of them.

    A load is a number of players. Payoffs are minus costs, and APoA is cost over least cost.

    Args:
        strategies: Lists of resources, which count from 0: one list of them for all the players,
            or one for each player.
        slopes: One for each resource, at least 0.
        intercepts: One number, or one for each resource.
        players: Their number, or their names. It is needed if they share their strategies.
        tolls: Charged for using each resource. They change incentives, not welfare.
        toll_slopes: Charged like tolls, for each other player on the resource. If they equal
            `slopes`, every player pays for the delay that it causes.
    """
    slopes = non_negative(real_array(slopes, "slopes"), "slopes")
    if slopes.ndim != 1 or slopes.size == 0:
        raise ValueError(f"slopes must have one number per resource, but has shape {slopes.shape}")
    each = lambda value, name: _one_or_each(value, len(slopes), name, "resource")
    intercepts = each(intercepts, "intercepts")
    menus, shared = _menus(strategies)
    if shared and players is None:
        raise ValueError("players is needed when they share one list of strategies")
    count, names = _players(len(menus) if players is None else players)
    if not shared and count != len(menus):
        raise ValueError(f"there are {count} players, but strategies has lists for {len(menus)}")
    shape = tuple(len(menu) for menu in menus) * (count // len(menus))
    usage = _usage(menus, shared, len(slopes))
    payoffs = Congestion.of(usage, shape, slopes, intercepts)
    if tolls is not None or toll_slopes is not None:
        options.setdefault("welfare", payoffs)
        tolls = each(0.0 if tolls is None else tolls, "tolls")
        payoffs = payoffs.with_tolls(
            tolls, each(0.0 if toll_slopes is None else toll_slopes, "toll_slopes")
        )
    return Game(payoffs, players=names, **{"costs": True, **options})


def pigou(players: int | Sequence[str] = 4, **options: Any) -> Game:
    """Pigou's two roads: the narrow one costs the share of players on it, and the wide one 1."""
    count = _players(players)[0]
    defaults = {"actions": [("narrow", "wide")] * count, "title": "Pigou's network"}
    return congestion([[0], [1]], [1 / count, 0], [0, 1], players=players, **defaults | options)


def braess(players: int | Sequence[str] = 4, *, shortcut: bool = True, **options: Any) -> Game:
    """Braess's network from s to t, with the links s–v, v–t, s–w, w–t and v–w, in that order.

    s–v and w–t cost the share of players on them, v–t and s–w cost 1, and the shortcut v–w is
    free. With `shortcut=False` no route uses it.
    """
    count = _players(players)[0]
    routes = {"upper": [0, 1], "lower": [2, 3]} | ({"shortcut": [0, 4, 3]} if shortcut else {})
    defaults = {"actions": [tuple(routes)] * count, "title": "Braess's network"}
    slopes, intercepts = [1 / count, 0, 0, 1 / count, 0], [0, 1, 1, 0, 0]
    return congestion(
        list(routes.values()), slopes, intercepts, players=players, **defaults | options
    )


def _players(players: Any) -> tuple[int, Sequence[str] | None]:
    """Their number, and their names if they have any."""
    names = list(players) if _is_list(players) else None
    return whole_number(players if names is None else len(names), "players", 1, MAX_PLAYERS), names


def _is_list(value: Any) -> bool:
    is_text = isinstance(value, str | bytes | Mapping)
    return isinstance(value, Iterable) and not is_text and getattr(value, "ndim", 1) > 0


def _pairs(edges: Any, name: str) -> Int[np.ndarray, "edges 2"]:
    if is_traced(edges):
        raise ValueError(f"{name} cannot be traced; payoffs and weights can")
    pairs = real_array(
        list(edges) if isinstance(edges, Mapping) or _is_list(edges) else edges, name
    )
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError(
            f"{name} must be one or more pairs of players, but has shape {pairs.shape}"
        )
    if (bad := (pairs % 1 != 0) | (pairs < 0) | (pairs >= MAX_PLAYERS)).any():
        raise ValueError(
            f"{name} must hold whole numbers from 0 to {MAX_PLAYERS - 1:,}, "
            f"but has {pairs[bad][0]:g}"
        )
    pairs = pairs.astype(int)
    if (loops := pairs[pairs[:, 0] == pairs[:, 1], 0]).size:
        raise ValueError(f"{name} must join different players, but has ({loops[0]}, {loops[0]})")
    return pairs


def _action_counts(paid: dict[tuple[int, int], Array], shape: Any) -> tuple[int, ...]:
    if shape is not None and not _is_list(shape):
        raise ValueError(f"shape must have the number of actions of each player, but is {shape!r}")
    given = [] if shape is None else list(shape)
    counts = {k: whole_number(m, f"shape[{k}]", 1, MAX_DENSE_PAYOFFS) for k, m in enumerate(given)}
    for (k, other), matrix in paid.items():
        name = f"matrices[{k}, {other}]"
        if matrix.ndim != 2 or matrix.size == 0:
            raise ValueError(f"{name} must be a matrix, but has shape {matrix.shape}")
        if shape is not None and max(k, other) >= len(given):
            raise ValueError(f"there is a {name}, but shape has only {len(given)} players")
        for player, count in zip((k, other), matrix.shape, strict=True):
            if counts.setdefault(player, count) != count:
                raise ValueError(
                    f"{name} gives player {player} {count} actions, but it has {counts[player]}"
                )
    if missing := set(range(max(counts))) - set(counts):
        raise ValueError(f"player {min(missing)} is in no pair: give its actions in shape")
    return tuple(counts[k] for k in range(len(counts)))


def _row_matrix(stage: Game) -> Array:
    if stage.own_welfare is not None:
        raise ValueError("stage has transfers or its own welfare, which a network cannot take over")
    if stage.is_one_population:
        return stage.payoffs[0]
    if len(stage.shape) != 2 or stage.shape[0] != stage.shape[1]:
        raise ValueError(f"stage must be a symmetric two-player game, but has shape {stage.shape}")
    A, B = stage.payoffs
    message = "stage must be symmetric, with B − Aᵀ = 0 (polymatrix takes other games)"
    return A + require(B - A.T, lambda difference: difference == 0, message)


def _one_or_each(value: Any, count: int, name: str, item: str) -> Float[Array, " count"]:
    array = real_array(value, name)
    if array.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must be a number, or one per {item}, {count} in all, "
            f"but has shape {array.shape}"
        )
    return array * np.ones(count)


def _menus(strategies: Any) -> tuple[list[list[Any]], bool]:
    """Each player's strategies, or the one list that they share, and whether they do."""
    if not _is_list(strategies) or not all(map(_is_list, strategies := list(strategies))):
        raise ValueError("strategies must be lists of resources, such as [[0, 1], [2]]")
    lists = [list(entry) for entry in strategies]
    shared = not any(_is_list(part) for entry in lists for part in entry)
    return [lists] if shared else lists, shared


def _usage(
    menus: list[list[Any]], shared: bool, resources: int
) -> Bool[np.ndarray, "menus actions resources"]:
    width = max(map(len, menus))
    _check_size(len(menus) * width * max(resources, width), "the resources of each strategy")
    usage = np.zeros((len(menus), width, resources), bool)
    for k, menu in enumerate(menus):
        name = "strategies" if shared else f"strategies[{k}]"
        if not menu:
            raise ValueError(f"{name} is empty, but every player needs a strategy")
        for i, strategy in enumerate(menu):
            if not _is_list(strategy):
                raise ValueError(f"{name}[{i}] must be a list of resources, but is {strategy!r}")
            for resource in strategy:
                index = whole_number(resource, f"a resource in {name}[{i}]", 0, resources - 1)
                if usage[k, i, index]:
                    raise ValueError(f"{name}[{i}] has resource {index} more than once")
                usage[k, i, index] = True
    return usage


def _check_size(entries: int, what: str) -> None:
    if entries > MAX_DENSE_PAYOFFS:
        raise ValueError(
            f"the game needs {entries:,} numbers for {what}; the limit is {MAX_DENSE_PAYOFFS:,}"
        )
