"""A cone-beam scanner for solids: exact path lengths, a tube's spectrum, scatter, blur and photon noise."""

from dataclasses import dataclass

import numba
import numpy as np
import xraydb
from scipy import ndimage

from lot.solids import BALL, BOX

WHITE = 60_000
_SUBSTANCES = [("C5H8O2", 1.19), ("Al", 2.7), ("Fe", 7.87)]
_TUBES = {"plastic": (70, 110, 0.1), "aluminum": (120, 180, 0.5), "steel": (190, 225, 1.0)}
"""The least and the greatest voltage, and the mm of copper in the beam."""
_RAYS = 2  # along each side of a pixel
_MAGNIFICATION = 4
_FAR = 5000  # widths, from where rays are as good as parallel
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Faults:
    """What the geometry does not tell. Lengths are in voxels."""

    roll_deg: float = 0
    lean_deg: float = 0
    height: float = 0
    """Of the detector's middle, above the source."""
    drift: tuple[float, float, float] = (0, 0, 0)
    """Of the part, from the first view to the last."""
    settling: float = 0
    """The drift slows down by a factor of e so many times."""
    jitter: float = 0
    """The standard deviation of the part's place, along each axis."""
    more_scatter: float = 0

    @classmethod
    def random(cls, seed):
        """Each of the four kinds comes in half of the scans."""
        random = np.random.default_rng([seed, 3])
        direction = random.normal(size=3)
        kinds = [
            {"roll_deg": random.uniform(-1.5, 1.5), "lean_deg": random.uniform(-1, 1), "height": random.uniform(-3, 3)},
            {
                "drift": tuple(random.uniform(1.5, 4) * direction / np.linalg.norm(direction)),
                "settling": random.choice([0, 3]),
            },
            {"jitter": random.uniform(0.5, 1.5)},
            {"more_scatter": random.uniform(0.02, 0.05)},
        ]
        return cls(**{name: size for kind in kinds if random.random() < 0.5 for name, size in kind.items()})

    def path(self, seed, views):
        """Where the part is in each view."""
        times = np.linspace(0, 1, views)
        if self.settling:
            times = np.expm1(-self.settling * times) / np.expm1(-self.settling)
        shaking = np.random.default_rng([seed, 4]).normal(0, self.jitter, (views, 3))
        return np.outer(times - times.mean(), self.drift) + shaking

    def frame(self, angle):
        """Unit vectors: toward the source, and along the detector's rows and columns."""
        lean, roll = np.radians([self.lean_deg, self.roll_deg])
        level = np.array([np.sin(angle), -np.cos(angle), 0])
        across = np.array([np.cos(angle), np.sin(angle), 0])
        back = np.cos(lean) * level - np.sin(lean) * _UP
        up = np.cos(lean) * _UP + np.sin(lean) * level
        return back, np.cos(roll) * across + np.sin(roll) * up, np.cos(roll) * up - np.sin(roll) * across


@dataclass(frozen=True)
class Mode:
    beam: str = "cone"
    arc_deg: float = 360
    is_noisy: bool = True
    is_linear: bool = False
    """The beam has one energy, and nothing scatters."""


def true_center(part):
    return (part.size - 1) / 2 + _drawn(part)[-1]


def _drawn(part):
    """The scanner's random numbers, the views in a turn, the source's distance and the axis' offset."""
    random = np.random.default_rng([part.seed, 1])
    return random, random.uniform(1.3, 1.8) * part.size, random.uniform(4, 9) * part.size, random.uniform(-2, 2)


def scan(part, faults=Faults(), mode=Mode()):
    """The counts, and the geometry as `read` takes it. The axis is a little off center, which is not told."""
    random, views_per_turn, to_axis, offset = _drawn(part)
    size = part.size
    views = round(views_per_turn * mode.arc_deg / 360)
    if mode.beam == "parallel":
        to_axis = _FAR * size
    has_steel = part.material == "steel" or part.layout == "inserts"
    weights, attenuations = _spectrum(random, *_TUBES["steel" if has_steel else part.material])
    photons = np.exp(random.uniform(np.log(1.5e4), np.log(8e4)))
    blur = random.uniform(0.3, 0.7)
    scatter = random.uniform(0.005, 0.04) + faults.more_scatter
    if mode.is_linear:
        weights, attenuations, scatter = np.ones(1, np.float32), attenuations @ weights[:, None], 0

    solids = [*part.fixtures, *(item for body in part.bodies for item in body.solids)]
    additions = [item for body in part.bodies for item in body.additions]
    table = np.array([[s.form, *s.center, *(s.axes / s.half).T.ravel(), *s.fill] for s in solids + additions])
    corners = np.array([item.corners for item in solids + additions])
    counts = np.empty((views, size, size), np.uint16)
    path = faults.path(part.seed, views)
    first_row = faults.height - size / 2
    first_column = -offset - size / 2
    for view, angle in enumerate(np.radians(np.arange(views) * mode.arc_deg / views)):
        back, across, up = faults.frame(angle)
        moved = corners + path[view]
        zoom = to_axis / (to_axis - moved @ back)
        rows = _RAYS * (zoom * (moved @ up) - first_row)
        columns = _RAYS * (zoom * (moved @ across) - first_column)
        boxes = np.c_[rows.min(axis=1), rows.max(axis=1) + 1, columns.min(axis=1), columns.max(axis=1) + 1]
        boxes = boxes.clip(0, _RAYS * size).astype(int)
        to_corner = first_row * up + first_column * across - to_axis * back
        lengths = _lengths(table, len(solids), boxes, to_axis * back - path[view], to_corner, across, up, size)
        rays = np.exp(-part.voxel_mm * lengths.reshape(-1, 3) @ attenuations) @ weights
        primary = rays.reshape(size, _RAYS, size, _RAYS).mean(axis=(1, 3))
        scattered = scatter * ndimage.gaussian_filter(4 * primary * (1 - primary), size / 8)
        signal = ndimage.gaussian_filter(primary, blur) + scattered
        detected = random.poisson(photons * signal) if mode.is_noisy else photons * signal
        counts[view] = np.rint(detected * (WHITE / photons)).clip(0, 65535)
    geometry = {"beam": mode.beam, "angles_deg": {"stop": mode.arc_deg}, "detector": {"pixel_mm": part.voxel_mm}}
    if mode.beam == "cone":
        geometry |= {
            "detector": {"pixel_mm": _MAGNIFICATION * part.voxel_mm},
            "source_to_axis_mm": to_axis * part.voxel_mm,
            "source_to_detector_mm": _MAGNIFICATION * to_axis * part.voxel_mm,
        }
    return counts, geometry


def _spectrum(random, least_kv, most_kv, copper_mm):
    """Kramers' law as an energy-integrating detector weighs it, and each material's attenuation in 1/mm."""
    kv = random.uniform(least_kv, most_kv)
    kev = np.linspace(20, kv, 9)[:-1]
    filtered = np.exp(-xraydb.material_mu("Cu", 1000 * kev, 8.96) * copper_mm / 10)
    weights = (kv - kev) * filtered
    attenuations = [xraydb.material_mu(formula, 1000 * kev, density) / 10 for formula, density in _SUBSTANCES]
    return np.float32(weights / weights.sum()), np.float32(attenuations)


@numba.njit(cache=True, fastmath=True)
def _lengths(table, ordered, boxes, source, to_corner, across, up, size):
    """Through each material. The first `ordered` solids replace each other, and the rest add up."""
    side = _RAYS * size
    lengths = np.zeros((side, side, 3), np.float32)
    starts = np.empty((len(table), 3))
    for number, row in enumerate(table):
        for axis in range(3):
            starts[number, axis] = (row[4 + 3 * axis : 7 + 3 * axis] * (source - row[1:4])).sum()
    rays = np.empty((side, 3))
    entries = np.empty((side, ordered))
    exits = np.empty((side, ordered))
    for i in range(side):
        for j in range(side):
            along, above = (j + 0.5) / _RAYS, (i + 0.5) / _RAYS
            x = to_corner[0] + along * across[0] + above * up[0]
            y = to_corner[1] + along * across[1] + above * up[1]
            z = to_corner[2] + along * across[2] + above * up[2]
            norm = np.sqrt(x * x + y * y + z * z)
            rays[j, 0], rays[j, 1], rays[j, 2] = x / norm, y / norm, z / norm
        entries[:] = 0
        exits[:] = 0
        for number in range(len(table)):
            if not boxes[number, 0] <= i < boxes[number, 1]:
                continue
            for j in range(boxes[number, 2], boxes[number, 3]):
                near, far = _chord(table, starts, number, rays[j, 0], rays[j, 1], rays[j, 2])
                if far > near and number < ordered:
                    entries[j, number], exits[j, number] = near, far
                elif far > near:
                    for material in range(3):
                        lengths[i, j, material] += (far - near) * table[number, 13 + material]
        for j in range(side):
            _walk(table, entries, exits, j, lengths, i)
    return lengths


@numba.njit(inline="always", fastmath=True)
def _walk(table, entries, exits, j, lengths, i):
    """Along a ray, from one solid's face to the next."""
    place = 0.0
    while True:
        following, top = 1e30, -1
        for number in range(entries.shape[1]):
            if entries[j, number] > place:
                following = min(following, entries[j, number])
            elif exits[j, number] > place:
                following = min(following, exits[j, number])
                top = number
        if following == 1e30:
            return
        if top >= 0:
            for material in range(3):
                lengths[i, j, material] += (following - place) * table[top, 13 + material]
        place = following


@numba.njit(inline="always", fastmath=True)
def _chord(table, starts, number, x, y, z):
    """Where a ray enters and leaves a solid, worked out in the frame where that is a unit one."""
    form = table[number, 0]
    round_axes = 3 if form == BALL else 0 if form == BOX else 2
    near, far, square, linear, constant = 0.0, 1e9, 1e-30, 0.0, -1.0
    for axis in range(3):
        start = starts[number, axis]
        step = table[number, 4 + 3 * axis] * x + table[number, 5 + 3 * axis] * y + table[number, 6 + 3 * axis] * z
        if axis < round_axes:
            square, linear, constant = square + step * step, linear + start * step, constant + start * start
        else:
            one, other = (-1 - start) / (step + 1e-15), (1 - start) / (step + 1e-15)
            near, far = max(near, min(one, other)), min(far, max(one, other))
    if round_axes:
        root = np.sqrt(max(linear * linear - square * constant, 0))
        near, far = max(near, (-linear - root) / square), min(far, (-linear + root) / square)
    return near, far
