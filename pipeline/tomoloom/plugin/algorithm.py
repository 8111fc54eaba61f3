"""Algorithms as plugins: what users name under `algorithm:`."""

from typing import Annotated, ClassVar

from tomoloom.base.errors import InputError
from tomoloom.plugin.params import Params
from tomoloom.plugin.registry import WRITTEN_BY_NAME, read_by_name
from tomoloom.solvers.driver import Solver, State
from tomoloom.solvers.problem import Problem

# Allowances that the built-in algorithms keep to. A test holds their measured peaks to the forecast.
_IMAGES = 12
_IMAGES_PER_PART = 2  # of each penalty's transform: its duals
_IMAGES_PER_LARGEST_PART = 5  # the temporaries of one penalty at a time
_SCANS = 9


class Algorithm(Params):
    """A way to minimize a `Problem`. Its fields are its parameters. Only `iterate` is required."""

    name: ClassVar[str]
    takes_bounds: ClassVar[bool] = True
    """Whether it can keep values within bounds. If not, the image is not kept nonnegative by default."""

    def iterate(self, problem: Problem, start: State) -> Solver:
        """Yield a `State` after each iteration, without end. The stage decides when to stop."""
        raise InputError(f"the algorithm `{self.name}` needs a method `iterate(self, problem, start)`")

    def check(self, problem: Problem) -> None:
        """Raise InputError if it cannot solve this problem. It is first called before any work, on a small version of
        the problem."""

    def copies(self, problem: Problem) -> tuple[int, int]:
        """How many arrays of the image's size a solve holds at its peak, and how many of the data's."""
        parts = [penalty.transform.count() for penalty in problem.penalties]
        return _IMAGES + _IMAGES_PER_PART * sum(parts) + _IMAGES_PER_LARGEST_PART * max(parts, default=0), _SCANS


NamedAlgorithm = Annotated[Algorithm, read_by_name(Algorithm, "algorithm", "{NAME: {PARAMETER: 1}}"), WRITTEN_BY_NAME]
"""The type of a parameter that takes a registered algorithm."""
