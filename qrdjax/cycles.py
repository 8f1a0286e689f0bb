"""Cycles, recurrence and chaos."""

from ._cycles.bifurcation import Bifurcation, bifurcation
from ._cycles.conserved import Returns, fenchel_coupling, kl_divergence, recurrence_times
from ._cycles.flows import Coevolution, ScoredOrbit, ftrl_flow, time_varying_rps
from ._cycles.lyapunov import lyapunov_exponent, map_exponent
from ._cycles.saddles import Iterates, descent_ascent

__all__ = [
    "Bifurcation",
    "Coevolution",
    "Iterates",
    "Returns",
    "ScoredOrbit",
    "bifurcation",
    "descent_ascent",
    "fenchel_coupling",
    "ftrl_flow",
    "kl_divergence",
    "lyapunov_exponent",
    "map_exponent",
    "recurrence_times",
    "time_varying_rps",
]
