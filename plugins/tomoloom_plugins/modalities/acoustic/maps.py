import numpy as np
from pydantic import Field

from tomoloom import Array, Scene, in_parallel, shares
from tomoloom_plugins.modalities.acoustic.model import Acoustic, cells
from tomoloom_plugins.modalities.stages import Method

_NEW_CELLS, _MOST_ROUNDS = 12, 300
_GAINS_AT_ONCE = 2**17


class DelayAndSum(Method):
    """The classical beamformer, scaled so that a lone source shows its true level."""

    name = "delay_and_sum"
    suits = Acoustic

    def estimate(self, model: Acoustic, scene: Scene) -> Array:
        grid, microphones, data = scene["model"].grid, scene["microphones_mm"].values, scene["data"].values
        points, hz = cells(grid), scene["data"].hz.values

        def levels(part: slice) -> Array:
            H = model.hearing(points[part], microphones, hz)
            powers = np.abs(H.gains[0]) ** 2
            of_one_source = (powers.sum(axis=0) ** 2 - (powers**2).sum(axis=0)) / 2
            return np.maximum(H.steered(data).real, 0).sum(axis=0) / of_one_source

        parts = shares(len(points), 64 + _GAINS_AT_ONCE // (len(hz) * len(microphones)))
        return np.concatenate(in_parallel(levels, parts)).reshape(1, *grid.shape)


class Damas(Method):
    """Sparse deconvolution of that map: nonnegative least squares, solved exactly on a growing set of cells."""

    name = "damas"
    suits = Acoustic
    range_db: float = Field(45, gt=0, le=50)
    """It ends when all that is left of the map is this far below its peak."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return np.prod(scene["model"].grid.shape) * (40 * len(scene["data"]) * len(scene["microphones_mm"]) + 8000)

    def estimate(self, model: Acoustic, scene: Scene) -> Array:
        from scipy.linalg import cholesky, solve_triangular
        from scipy.optimize import nnls

        H = model.operator(scene)
        dirty = H.adjoint(scene["data"].values).real.astype(float)
        left, active, beams, powers = dirty.copy(), np.zeros(0, int), np.zeros((len(dirty), 0)), np.zeros(0)
        least = max(dirty.max(), 0) * 10 ** (-self.range_db / 10)
        for _ in range(_MOST_ROUNDS):
            left[active] = 0
            if not len(new := (best := np.argsort(-left)[:_NEW_CELLS])[left[best] > least]):
                break
            active, beams = np.r_[active, new], np.c_[beams, H.beams(new)]
            root = cholesky(beams[active] + 2e-7 * np.trace(beams[active]) * np.eye(len(active)))
            powers = nnls(root, solve_triangular(root, dirty[active], trans="T"), maxiter=50 * len(active))[0]
            active, beams, powers = active[powers > 0], beams[:, powers > 0], powers[powers > 0]
            left = dirty - beams @ powers
        return np.bincount(active, powers, len(dirty)).reshape(1, *scene["model"].grid.shape)
