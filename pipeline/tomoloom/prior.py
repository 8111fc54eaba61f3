"""The names that the author of a prior needs."""

from tomoloom.arrays.functions import via_host
from tomoloom.plugin.prior import Domain, NamedPrior, Prior
from tomoloom.solvers.potentials import Huber, Potential, Power
from tomoloom.solvers.priors import Constraint, Penalty
from tomoloom.solvers.transforms import Gradient, Transform

__all__ = [
    "Constraint",
    "Domain",
    "Gradient",
    "Huber",
    "NamedPrior",
    "Penalty",
    "Potential",
    "Power",
    "Prior",
    "Transform",
    "via_host",
]
