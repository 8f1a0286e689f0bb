"""Learning rules in continuous time."""

from ._dynamics.base import AbstractDynamics
from ._dynamics.custom import Custom
from ._dynamics.qrd import QRD
from ._dynamics.rules import BNN, BoltzmannQ, Logit, ReplicatorMutator, Smith

__all__ = [
    "BNN",
    "QRD",
    "AbstractDynamics",
    "BoltzmannQ",
    "Custom",
    "Logit",
    "ReplicatorMutator",
    "Smith",
]
