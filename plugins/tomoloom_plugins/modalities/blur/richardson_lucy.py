"""The solver of `mlem`, under the name and with the defaults that it has in deblurring."""

from pydantic import PositiveInt

from tomoloom import Array, Scene
from tomoloom.inversion import ModelInversion
from tomoloom.solvers import State, mlem, solve
from tomoloom_plugins.modalities.blur.model import Blur
from tomoloom_plugins.modalities.method import Method


class RichardsonLucy(Method):
    """Expectation maximization for a blurred picture of photon counts. Negative data count as zero."""

    name = "richardson_lucy"
    suits = Blur
    iterations: PositiveInt = 30
    """More give a sharper and noisier image. `mlem` is the same method, and chooses their number."""

    def estimate(self, model: Blur, scene: Scene) -> Array:
        inversion = ModelInversion(scene, is_weighted=False)
        problem = inversion.problem
        solution = solve(mlem(problem, State(1 + problem.zeros())), self.iterations, tolerance=0)
        return inversion.unknowns(solution.f)
