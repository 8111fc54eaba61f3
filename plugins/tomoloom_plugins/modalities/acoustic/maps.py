import numpy as np
from pydantic import Field

from tomoloom import Array, Scene
from tomoloom_plugins.modalities.acoustic.model import Acoustic
from tomoloom_plugins.modalities.stages import Method

_NEW_CELLS, _MOST_ROUNDS = 12, 300


class _Map(Method):
    suits = Acoustic

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return np.prod(scene["model"].grid.shape) * (40 * len(scene["data"]) * len(scene["microphones_mm"]) + 8000)


class DelayAndSum(_Map):
    """The classical beamformer, scaled so that a lone source shows its true level."""

    name = "delay_and_sum"

    def estimate(self, model: Acoustic, scene: Scene) -> Array:
        H = model.operator(scene)
        powers = np.abs(H.gains[0]) ** 2
        of_one_source = (powers.sum(axis=0) ** 2 - (powers**2).sum(axis=0)) / 2
        levels = np.maximum(H.steered(scene["data"].values).real, 0).sum(axis=0) / of_one_source
        return levels.reshape(1, *scene["model"].grid.shape)


class Damas(_Map):
    """Sparse deconvolution of that map: nonnegative least squares, solved exactly on a growing set of cells."""

    name = "damas"
    range_db: float = Field(45, gt=0, le=50)
    """It ends when all that is left of the map is this far below its peak."""

    def estimate(self, model: Acoustic, scene: Scene) -> Array:
        from scipy.linalg import cholesky, solve_triangular
        from scipy.optimize import nnls

        H = model.operator(scene)
        dirty = H.adjoint(scene["data"].values).real.astype(float)
        left, cells, beams, powers = dirty.copy(), np.zeros(0, int), np.zeros((len(dirty), 0)), np.zeros(0)
        least = max(dirty.max(), 0) * 10 ** (-self.range_db / 10)
        for _ in range(_MOST_ROUNDS):
            left[cells] = 0
            if not len(new := (best := np.argsort(-left)[:_NEW_CELLS])[left[best] > least]):
                break
            cells, beams = np.r_[cells, new], np.c_[beams, H.beams(new)]
            root = cholesky(beams[cells] + 2e-7 * np.trace(beams[cells]) * np.eye(len(cells)))
            powers = nnls(root, solve_triangular(root, dirty[cells], trans="T"), maxiter=50 * len(cells))[0]
            cells, beams, powers = cells[powers > 0], beams[:, powers > 0], powers[powers > 0]
            left = dirty - beams @ powers
        return np.bincount(cells, powers, len(dirty)).reshape(1, *scene["model"].grid.shape)
