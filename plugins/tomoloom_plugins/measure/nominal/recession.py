"""How far the scanner's own blur makes each face seem to recede.

A detector averages intensities, and the logarithm of that mean is less than the mean of the line integrals p, by

    variance / 2 * |grad p|²,

which is the exponential edge-gradient effect (Joseph and Spital 1981). It is greatest where rays graze a long face,
and takes up to half a voxel off one of steel. The back-projection of that term gives its pattern over the surface.
"""

from dataclasses import dataclass

import numpy as np

from tomoloom import Array, kernel
from tomoloom.meshes import Gray, Probes, effects_of

_LEVELS_AT = 2.8  # standard deviations of the blur, where `Gray.edges` reads the levels
# These were set on seeds under 1000 of benchmarks/nominal.py.
_OF_INTERPOLATION = 0.17  # the variance that reading the image adds to its blur, in voxels squared
_OF_RECONSTRUCTION = 0.14  # the same for the back-projection, in pixels squared
_GAIN = 1.85  # differences between pixels miss part of the gradient
_OF_EXPECTED = (0.1, 0.25)  # its standard error: this, and this share of it
_OF_MODEL = 0.2  # of the recession: how far single faces differ from the pattern
_OF_PATTERN = 0.012  # voxels of other errors that go with the pattern
_LEAST_WIDTH = 0.12  # voxels, of the robust fit
_ROUNDS = 6
_MOST_PROBES = 20_000


@dataclass(frozen=True)
class Scan:
    pixel: float
    """The detector's, at the axis."""

    def variance(
        self, probes: Probes, offsets: Array, pattern: Array, blur: float, voxel: float
    ) -> tuple[float, float]:
        """What the `pattern` is to be multiplied by, and its standard error. Lengths are in mm.

        The image's blur suggests it. The offsets then correct it, as far as the pattern differs from what a motion,
        an even allowance or a shrinkage would make, so that those are not taken for it.
        """
        of_scanner = max((blur**2 - _OF_INTERPOLATION * voxel**2) / self.pixel**2 - _OF_RECONSTRUCTION, 0)
        expected = _GAIN * of_scanner
        error = _OF_EXPECTED[0] + _OF_EXPECTED[1] * expected
        found = np.flatnonzero(np.isfinite(offsets))
        some = found[:: 1 + len(found) // _MOST_PROBES]
        if len(some) < 2:
            return expected, error
        others = effects_of(probes.points[some], probes.normals[some])
        both = np.c_[offsets[some] + expected * pattern[some], pattern[some]] / voxel
        weights = np.ones(len(some))
        for _ in range(_ROUNDS):
            amounts = np.linalg.lstsq(others * np.sqrt(weights)[:, None], both * np.sqrt(weights)[:, None])[0]
            left, own = (both - others @ amounts).T
            precision = np.average(own**2, weights=weights) / _OF_PATTERN**2 + 1 / error**2
            change = -np.average(own * left, weights=weights) / _OF_PATTERN**2 / precision
            weights = 1 / (1 + ((left + change * own) / _LEAST_WIDTH) ** 2) ** 2
        variance = float(np.clip(expected + change, 0, expected + 2 * error))
        return variance, float(np.hypot(precision**-0.5, _OF_MODEL * variance))


def recessions(loss: Gray, edges: Probes, blur: float) -> Array:
    """In mm, for that same variance. The image's own `blur` is in voxels, and sets the slope of an edge."""
    width = blur * loss.voxel
    inner, own, outer = loss.profiles(edges.points, edges.normals, _LEVELS_AT * width * np.array([-1, 0, 1])).T
    return np.sqrt(2 * np.pi) * width * (own - (inner + outer) / 2)


@kernel
def half_squared_gradient(data: Array, first_row: int, result: Array) -> None:
    """Along each axis, the square is the mean of those on both sides of a pixel."""
    _, height, width = data.shape
    for view in range(len(result)):
        for row in range(result.shape[1]):
            own = data[view, first_row + row]
            below = data[view, max(first_row + row - 1, 0)]
            above = data[view, min(first_row + row + 1, height - 1)]
            out = result[view, row]
            out[0] = out[width - 1] = 0
            for x in range(1, width - 1):
                along = (own[x] - own[x - 1]) ** 2 + (own[x + 1] - own[x]) ** 2
                out[x] = np.float32(0.25) * (along + (own[x] - below[x]) ** 2 + (above[x] - own[x]) ** 2)
