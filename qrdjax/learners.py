"""Learning rules in discrete time."""

from ._learners.base import AbstractLearner, Round
from ._learners.compound import Alternating, Bandit, PerPlayer
from ._learners.gradient import Extragradient, GradientAscent, OptimisticGradient
from ._learners.leaders import FTPL, FTRL, FictitiousPlay
from ._learners.matching import RegretMatching, RegretMatchingPlus
from ._learners.regularisers import AbstractRegulariser, Entropy, Euclidean, QFamily
from ._learners.weights import MWU, LinearMWU, OptimisticMWU, ReplicatorMap

__all__ = [
    "FTPL",
    "FTRL",
    "MWU",
    "AbstractLearner",
    "AbstractRegulariser",
    "Alternating",
    "Bandit",
    "Entropy",
    "Euclidean",
    "Extragradient",
    "FictitiousPlay",
    "GradientAscent",
    "LinearMWU",
    "OptimisticGradient",
    "OptimisticMWU",
    "PerPlayer",
    "QFamily",
    "RegretMatching",
    "RegretMatchingPlus",
    "ReplicatorMap",
    "Round",
]
