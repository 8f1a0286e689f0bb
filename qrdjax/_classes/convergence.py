"""Games in which a learner is known to converge, whether or not a run can show it."""

import numpy as np

from .._learners.base import AbstractLearner, AbstractStepped
from .._limits.rounds import is_readable
from ..games._payoffs import AbstractPayoffs
from .kinds import centred


def must_converge(payoffs: AbstractPayoffs, scale: float, learner: AbstractLearner) -> bool:
    """Whether a theorem takes every orbit to the equilibrium, given that there is only one.

    Optimistic and extragradient steps converge in a strategically zero-sum game if step × Lipschitz
    constant is at most 1/3. `payoffs` are the game's over `scale`.
    """
    if not (isinstance(learner, AbstractStepped) and learner.damps) or learner.is_scheduled:
        return False
    if len(payoffs.shape) > 2 or not is_readable(payoffs):
        return False
    table = np.asarray(payoffs.dense())
    A, B = map(centred, table if len(table) == 2 else (table[0], table[0].T))
    sizes = np.linalg.norm([A, B], 2, axis=(1, 2))
    is_opposed = abs(A * sizes[1] + B * sizes[0]).max() < 1e-9 * sizes.prod()
    return bool(is_opposed and learner.step.max() * scale * sizes.max() <= 1 / 3)
