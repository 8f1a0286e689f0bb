"""Where learning starts: distributions over the product of simplices."""

from ._starts.designs import Grid, Sampler
from ._starts.distributions import Dirichlet, Near, Shared, Transform
from ._starts.draws import AbstractDistribution, Uniform
from ._starts.sobol import Sobol

__all__ = [
    "AbstractDistribution",
    "Dirichlet",
    "Grid",
    "Near",
    "Sampler",
    "Shared",
    "Sobol",
    "Transform",
    "Uniform",
]
