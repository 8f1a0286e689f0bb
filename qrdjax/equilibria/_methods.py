"""Chooses how to find a game's equilibria, within a budget, and records what that leaves out."""

import math

import numpy as np

from ..games._game import Game
from ..games._payoffs import MAX_DENSE_PAYOFFS
from ..games._profiles import one_hot
from . import _search
from ._supports import Found, largest_support, most_listed, one_population, two_players
from ._tables import Table, has_table, pure_profiles, undominated

# In the units of `largest_support`. They reach 12×12 and 9×9.
_BUDGET = 1.2e8
_QUICK_BUDGET = 1.5e6
# An enumeration that cannot finish gets this share of its budget, squared for restrictions.
_PARTIAL = 0.25
_QUICK_PAYOFFS = 400_000
# Bounds the cost of evaluating payoffs at all the listed pure profiles.
_LISTING_WORK = 2e8


def find(game: Game, *, restricted: bool = False, quick: bool = False) -> Found:
    """The Nash or the restricted equilibria of a game that is on the host."""
    if not has_table(game, _QUICK_PAYOFFS if quick else MAX_DENSE_PAYOFFS):
        return _without_table(game, quick)
    table, budget = Table.of(game), _QUICK_BUDGET if quick else _BUDGET
    if restricted:
        budget /= 4  # many more vertices are kept, and they must be paired
    kept = [np.arange(count) for count in table.shape]
    if not restricted and not _within(table, budget) and (not quick or table.payoffs.size < 2e4):
        kept = undominated(table)
    core = table.restricted(kept)
    if not _within(core, budget):
        budget *= _PARTIAL**2 if restricted else _PARTIAL
    found = _enumerate(core, budget, restricted)
    if found is None or not len(found.nash):
        return _pure_and_searched(game, table, restricted, quick)
    if len(game.shape) != 2:
        found = found._replace(degenerate=_any_irregular(found))
    elif core.shape != table.shape:
        found = found._replace(degenerate=found.degenerate or None)
    x = np.zeros(game.incentives.mask.shape + found.x.shape[2:])
    for k in range(len(x)):
        x[k, kept[k]] = found.x[k, : len(kept[k])]
    return found._replace(x=x)


def _choosers(table: Table) -> list[int]:
    """The players with a choice, and others if needed to make up two."""
    by_choice = sorted(range(len(table.shape)), key=lambda k: table.shape[k] == 1)
    return sorted(by_choice[: max(2, sum(count > 1 for count in table.shape))])


def _within(table: Table, budget: float) -> bool:
    shape = tuple(table.shape[k] for k in _choosers(table))
    return len(shape) == 2 and (
        largest_support(shape, budget, same_sets=table.is_population) == min(shape)
    )


def _enumerate(table: Table, budget: float, restricted: bool) -> Found | None:
    """Enumerates supports, if at most two players have a choice and the budget reaches any."""
    choosers, players = _choosers(table), len(table.payoffs)
    if len(choosers) > 2:
        return None
    shape = (*(table.shape[k] for k in choosers), 1)[:2]
    largest = largest_support(shape, budget, same_sets=table.is_population)
    if largest < min(2, *shape):
        return None
    if table.is_population:
        return one_population(table, budget, restricted=restricted)
    # A lone player gets an opponent with one action, whose payoffs play no part.
    pair = Table(*(part[(choosers * 2)[:2]].reshape(2, *shape) for part in table))
    found = two_players(pair, largest, restricted=restricted)
    x = one_hot(np.zeros((players, len(found.nash)), int), max(shape)).astype(float)
    x[choosers] = found.x[: len(choosers)]
    return found._replace(x=x)


def _pure_and_searched(game: Game, table: Table, restricted: bool, quick: bool) -> Found:
    work = game.incentives.work * len(game.shape)
    limit = max(1, min(most_listed(game.shape), int(_LISTING_WORK / (40 if quick else 1) / work)))
    actions, tied = pure_profiles(table)
    total, nash = len(actions), np.ones(len(actions), bool)
    if restricted:
        total, numbers = math.prod(game.shape), np.ravel_multi_index(tuple(actions.T), game.shape)
        every = np.arange(min(total, limit))
        actions = np.stack(np.unravel_index(every, game.shape), 1)
        nash, tied = np.isin(every, numbers), np.isin(every, np.extract(tied, numbers))
    elif total > limit:
        # Prices depend on the best and the worst, so those are listed first.
        at = tuple(actions.T) * (1 + table.is_population)
        order = np.asarray(table.payoffs.sum(0))[at].argsort()
        order = np.stack([order[::-1], order], 1).ravel()[:limit]
        actions, tied = actions[order], tied[order]
    found = _search.pure(actions[:limit], max(game.shape), nash[:limit], tied[:limit])
    notes = [f"{total - limit:,} of the {total:,} pure equilibria"] * (total > limit)
    if quick:
        return found._replace(left_out="; ".join([*notes, "mixed equilibria"]))
    mixed = _search.mixed_by_newton(game.incentives.normalised()[0], restricted=restricted)
    cause = "there are over two players" if len(game.shape) > 2 else "the game is too large"
    notes.append(f"any mixed equilibria that a search missed ({cause})")
    pairs = zip(found[:4], mixed[:4], strict=True)
    x, nash, tied, regular = (np.concatenate(pair, -1) for pair in pairs)
    return Found(x, nash, tied, regular, found.degenerate or mixed.degenerate, "; ".join(notes))


def _without_table(game: Game, quick: bool) -> Found:
    if quick:
        nobody = np.zeros((0, len(game.shape)), int)
        nothing = _search.pure(nobody, max(game.shape), *np.zeros((2, 0), bool))
        return nothing._replace(left_out="all equilibria (the game is too large for a quick look)")
    return _search.pure_by_best_replies(game.incentives.normalised()[0])._replace(
        left_out="mixed equilibria, and any pure ones that a search missed "
        f"(the game has over {MAX_DENSE_PAYOFFS:,} payoffs)"
    )


def _any_irregular(found: Found) -> bool | None:
    return bool((~found.regular).any()) or (None if found.left_out else False)
