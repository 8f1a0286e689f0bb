"""How a contender's tolerance is chosen, and how every entrant is timed."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from .cases import Contender, Matrix, Starts, tally

# No contender is asked to be wrong less often than this, however well qrdjax does.
FLOOR = 1 / 5000
# Counting noise: this many standard deviations of a Poisson count are forgiven.
SIGMAS = 2
# With this many wrong labels, a rate is known to 10% and its trial ends.
ENOUGH_ERRORS = 100
CLEARLY_FASTER = 0.8

# Whether each label is wrong. A trial that ends early covers the first starts of every game.
Wrong = Bool[np.ndarray, "games starts"]


class Sample(NamedTuple):
    games: list[Matrix]
    starts: Starts
    truth: Int[np.ndarray, "games starts"]


class Choice(NamedTuple):
    tolerance: float | None
    wrong: Wrong
    as_accurate: bool


class Timing(NamedTuple):
    starts: int  # for each game
    per_second: float


def as_accurate(wrong: Wrong, standard: Wrong) -> bool:
    """Whether `wrong` is no worse than `standard` or the floor, on the starts that both cover."""
    common = min(wrong.shape[1], standard.shape[1])
    target = max(standard[:, :common].sum(), FLOOR * wrong[:, :common].size)
    return bool(wrong[:, :common].sum() <= max(target + SIGMAS * math.sqrt(target), 1))


def choose(contender: Contender, sample: Sample, standard: Wrong, seconds: float) -> Choice:
    """The loosest tolerance that is as accurate as the standard, or else as its own best.

    A loose tolerance can waste steps, so a tighter one is taken if it is clearly faster.
    """
    trials: dict[float | None, Wrong] = {}
    paces: dict[float | None, float] = {}
    accurate = []
    for tolerance in contender.tolerances:
        began = time.perf_counter()
        trials[tolerance] = wrong = _trial(contender, tolerance, sample, seconds)
        paces[tolerance] = (time.perf_counter() - began) / wrong.size
        if accurate and paces[tolerance] > CLEARLY_FASTER * paces[accurate[-1]]:
            break
        if as_accurate(wrong, standard):
            accurate.append(tolerance)
    if accurate:
        return Choice(accurate[-1], trials[accurate[-1]], True)
    # Trials differ in size, so each is held against all the others on the starts that they share.
    beaten_by = lambda key: sum(not as_accurate(trials[key], other) for other in trials.values())
    fewest = min(map(beaten_by, trials))
    tolerance = min((key for key in trials if beaten_by(key) == fewest), key=paces.__getitem__)
    return Choice(tolerance, trials[tolerance], False)


def check_shares(shares: list[Matrix], count: int, sample: Sample, wrong: Wrong) -> None:
    """The timed runs draw and count their own starts, which the trials of labels do not test."""
    labelled = len(sample.starts)
    noise = 5 * math.sqrt((1 / count + 1 / labelled) / 4)
    for own, game, truth, errors in zip(shares, sample.games, sample.truth, wrong, strict=True):
        gap = abs(own - tally(truth, game) / labelled).max()
        if not gap <= noise + errors.mean():
            raise RuntimeError(f"a share of the timed run is {gap:.3f} from the reference's")


def timed(job: Callable[[], Any]) -> float:
    before = time.perf_counter()
    job()
    return time.perf_counter() - before


def first_call_cost(job: Callable[[], Any]) -> float:
    """How much longer a job takes the first time than the second."""
    return max(timed(job) - timed(job), 0.0)


def affordable(job: Callable[[int], Any], batch: int, most: int, seconds: float) -> int:
    """How many starts, in whole batches, a job gets through in about this time."""
    count = batch
    while count < most and (spent := timed(lambda count=count: job(count))) < seconds / 10:
        count *= 4
    if count >= most:
        return most
    return min(most, batch * max(1, round(count / batch * seconds / spent)))


def steady(job: Callable[[int], Any], starts: int, games: int, seconds: float) -> Timing:
    """The fastest of up to five warm runs. There is no further run once the time is spent."""
    runs: list[float] = []
    while len(runs) < 5 and sum(runs) < seconds / 2:
        runs.append(timed(lambda: job(starts)))
    return Timing(starts, starts * games / min(runs))


def _trial(contender: Contender, tolerance: float | None, sample: Sample, seconds: float) -> Wrong:
    """Labels more and more of the sample, until it, the time or the need for more runs out."""
    deadline, wrong = time.perf_counter() + seconds, np.zeros((len(sample.games), 0), bool)
    while True:
        done = wrong.shape[1]
        part = slice(done, done + contender.batch * max(1, done // contender.batch // 2))
        labels = [contender.labels(game, sample.starts[part], tolerance) for game in sample.games]
        wrong = np.hstack([wrong, np.array(labels) != sample.truth[:, part]])
        finished = wrong.shape[1] == len(sample.starts) or wrong.sum() >= ENOUGH_ERRORS
        if finished or time.perf_counter() > deadline:
            return wrong
