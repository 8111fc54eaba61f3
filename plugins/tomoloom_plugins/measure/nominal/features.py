"""The diameter of a named bore, and the distance of two named faces. Lengths are in mm."""

import numpy as np

from tomoloom import Z_90, Array, Value
from tomoloom.materials import spread
from tomoloom.meshes import Probes
from tomoloom_plugins.measure.nominal.deviation import Deviation

# These were set on seeds under 1000 of benchmarks/nominal.py.
_MARGIN = 0.7  # of that of a deviation
_PROBES_PER_NOISE = 4  # neighbors share their noise
_LEAST_COVER = 0.5  # of the probes that could be measured
_FEWEST_PROBES = 8
_OUTLIERS_FROM = 3  # standard deviations, such as those at a pore
_ROUNDS = 3


def feature_value(quantity: str, numbers: Array, deviation: Deviation) -> Value:
    """Of the least-squares cylinder or planes. `numbers` say which probes are the feature's, as `Nominal` has them."""
    shape = deviation.shape
    surfaces = []
    for number in range(1, 2 if quantity == "diameter" else 3):
        found = (numbers == number) & np.isfinite(deviation.offsets)
        if found.sum() < max(_FEWEST_PROBES, _LEAST_COVER * np.sum((numbers == number) & shape.bends[1])):
            return Value()
        probes = shape.probes[found]
        surfaces.append(Probes(probes.points + deviation.offsets[found, None] * probes.normals, probes.normals, 0))
    value, error = _diameter(*surfaces) if quantity == "diameter" else _distance(*surfaces)
    of_both_sides = 2 * deviation.recession[1][numbers > 0].mean()
    margin = float(np.hypot(_MARGIN * deviation.margins[numbers > 0].mean(), Z_90 * np.hypot(error, of_both_sides)))
    return Value(value, value - margin, value + margin)


def _diameter(wall: Probes) -> tuple[float, float]:
    """Each round moves and tilts the axis by what the radii still show of that."""
    along, across = np.split(np.linalg.eigh(wall.normals.T @ wall.normals)[1], [1], axis=1)
    points = wall.points - wall.points.mean(axis=0)
    heights = points @ along
    arms = points @ across
    normals = wall.normals @ across
    arms -= np.linalg.lstsq(np.c_[normals, np.ones(len(arms))], np.einsum("ij,ij->i", arms, normals))[0][:2]
    for _ in range(_ROUNDS):
        radii = np.linalg.norm(arms, axis=1)
        outward = arms / radii[:, None]
        amounts, error = _fitted(np.c_[np.ones(len(arms)), outward, heights * outward], radii)
        arms -= amounts[1:3] + heights * amounts[3:]
    return 2 * float(amounts[0]), 2 * error


def _distance(first: Probes, second: Probes) -> tuple[float, float]:
    """Between two parallel planes, which are fitted to both faces together."""
    _, axes = np.linalg.eigh(first.normals.T @ first.normals + second.normals.T @ second.normals)
    points = np.r_[first.points, second.points] @ axes
    is_second = np.arange(len(points)) >= len(first)
    amounts, error = _fitted(np.c_[is_second, np.ones(len(points)), points[:, :2]], points[:, 2])
    return abs(float(amounts[0])), error * len(points) / np.sqrt(len(first) * len(second))


def _fitted(effects: Array, values: Array) -> tuple[Array, float]:
    """Least squares without the outliers, and the standard error of a mean."""
    kept = np.ones(len(values), bool)
    for _ in range(_ROUNDS):
        amounts = np.linalg.lstsq(effects[kept], values[kept])[0]
        left = values - effects @ amounts
        kept = np.abs(left - np.median(left)) <= _OUTLIERS_FROM * spread(left) + 1e-9
    return amounts, float(left[kept].std() * np.sqrt(_PROBES_PER_NOISE / kept.sum()))
