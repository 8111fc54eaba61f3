"""The classical maps of sound sources."""

from math import prod

import numpy as np
from pydantic import Field

from tomoloom import Array, Doubt, Outputs, Scene, in_parallel, model_of, shares
from tomoloom_plugins.modalities.acoustic.model import Acoustic, cells
from tomoloom_plugins.modalities.acoustic.spectra import CrossSpectra
from tomoloom_plugins.modalities.method import Method

# Plain choices. `python benchmarks/modalities.py acoustic` scores both maps.
_GAINS_AT_ONCE = 2**17
_LEAST_CELLS_AT_ONCE = 64
_NEW_CELLS = 12  # in each round
_MOST_ROUNDS = 300
_RIDGE = 2e-7  # of the trace: about float32's rounding, which could otherwise stop the factorization
_NNLS_ITERATIONS_PER_CELL = 50

# Allowances for the memory of `damas`, for each cell.
_BYTES_PER_GAIN = 40
_BYTES_FOR_BEAMS = 8000


class DelayAndSum(Method):
    """The classical beamformer, scaled so that a lone source shows its true level."""

    name = "delay_and_sum"
    suits = Acoustic

    def estimate(self, model: Acoustic, scene: Scene) -> Array:
        grid = scene["model"].grid
        points = cells(grid)
        microphones = scene["microphones_mm"].values
        data = scene["data"].values
        hz = scene["data"].hz.values

        def levels(part: slice) -> Array:
            H = model.operator_for(points[part], microphones, hz)
            powers = np.abs(H.gains[0]) ** 2
            of_unit_source = (powers.sum(axis=0) ** 2 - (powers**2).sum(axis=0)) / 2
            return np.maximum(H.steered(data).real, 0).sum(axis=0) / of_unit_source

        at_once = _LEAST_CELLS_AT_ONCE + _GAINS_AT_ONCE // (len(hz) * len(microphones))
        return np.concatenate(in_parallel(levels, shares(len(points), at_once))).reshape(1, *grid.shape)


class Damas(Method):
    """Sparse deconvolution of the beamformer's map: nonnegative least squares, on a growing set of cells."""

    name = "damas"
    suits = Acoustic
    range_db: float = Field(45, gt=0, le=50)
    """It ends when all that is left of the map is this far below its peak."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        gains_per_cell = len(scene["data"]) * len(scene["microphones_mm"])
        return prod(scene["model"].grid.shape) * (_BYTES_PER_GAIN * gains_per_cell + _BYTES_FOR_BEAMS)

    def run(self, scene: Scene) -> Outputs:
        model: Acoustic = model_of(scene)  # type: ignore[assignment]
        powers, converged = self._deconvolved(model.operator(scene), scene["data"].values)
        outputs = model.results(powers.reshape(1, *scene["model"].grid.shape), scene)
        if not converged:
            outputs["unconverged"] = Doubt(
                f"The deconvolution had not converged after {_MOST_ROUNDS} rounds: give a smaller `range_db`."
            )
        return outputs

    def _deconvolved(self, H: CrossSpectra, data: Array) -> tuple[Array, bool]:
        """Each round adds the cells where most of the map is unexplained, and drops those that then fall silent."""
        dirty = H.adjoint(data).real.astype(float)
        least = max(dirty.max(), 0) * 10 ** (-self.range_db / 10)
        active = np.zeros(0, int)
        powers = np.zeros(0)
        beams = np.zeros((len(dirty), 0))
        for _ in range(_MOST_ROUNDS):
            unexplained = dirty - beams @ powers
            unexplained[active] = 0
            loudest = np.argsort(-unexplained)[:_NEW_CELLS]
            new = loudest[unexplained[loudest] > least]
            if not len(new):
                return np.bincount(active, powers, len(dirty)), True
            active = np.concatenate([active, new])
            beams = np.hstack([beams, H.beams(new)])
            powers = _nonnegative_solution(beams[active], dirty[active])
            sounds = powers > 0
            active = active[sounds]
            powers = powers[sounds]
            beams = beams[:, sounds]
        return np.bincount(active, powers, len(dirty)), False


def _nonnegative_solution(normal: Array, right_side: Array) -> Array:
    """Nonnegative least squares, from its normal equations."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    count = len(right_side)
    root = cholesky(normal + _RIDGE * np.trace(normal) * np.eye(count))
    powers, _ = nnls(root, solve_triangular(root, right_side, trans="T"), maxiter=_NNLS_ITERATIONS_PER_CELL * count)
    return powers
