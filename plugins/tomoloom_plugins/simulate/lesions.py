"""Solid nodules, drawn into the lungs of a chest image."""

from zlib import crc32

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Array, Grid, InputError, Note, Outputs, Scene, Stage, Value, grid_of, in_parallel, like
from tomoloom_plugins.simulate.truths import true_defects
from tomoloom_plugins.simulate.volume_phantom import WATER_PER_MM, attenuation_of_hu

# Plain choices.
_AERATED = 0.5 * WATER_PER_MM  # -500 HU
_LEAST_LUNG_DENSITY = 0.06 * WATER_PER_MM  # -940 HU
_LEAST_LUNG_MM2 = 1500
_EDGE_MM = 0.4  # the standard deviation of a lesion's blur
_EDGE_REACH_MM = 15 * _EDGE_MM  # further out, the blur is zero in single precision
_LOBES = {2: 0.15, 3: 0.1, 4: 0.06}  # for each number of lobes, their largest height as a share of the radius


class Lesions(Stage):
    """Insert a solid nodule into the lungs of a chest `phantom`, by chance. For research, not for diagnosis.

    The nodule is lobed, has a soft edge, and lies anywhere that it fits in a lung. It is simpler than a real one. Each
    method and dose sees the same nodule.
    """

    name = "lesions"
    probability: float = Field(0.5, ge=0, le=1)
    """The probability that the phantom gets a lesion. The draw follows the seed and the phantom's content."""
    diameter_mm: tuple[PositiveFloat, PositiveFloat] = (4, 15)
    """The range of its equivalent diameter."""
    density_hu: float = Field(20, ge=-900, le=3000)
    """The lesion's density. The default is that of soft tissue."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 6 * block_bytes

    def describe(self, scene: Scene) -> Outputs:
        truth = scene["truth"]
        if truth.attrs.get("analytic"):
            raise InputError("it needs a chest image: give phantom a `path`")
        return {"truth": like(truth, **truth.attrs), **_known(np.zeros((0, 3)), np.zeros(0))}

    def run(self, truth: Array, scene: Scene, seed: int) -> Outputs:
        grid = grid_of(scene["truth"])
        random = np.random.default_rng([seed, crc32(np.ascontiguousarray(truth).data)])
        room = room_in_lungs(truth, grid.voxel_mm)
        lesioned, _, centers, diameters = self.inserted(truth, room, grid, random)
        outputs: Outputs = {"truth": lesioned, **_known(centers, diameters)}
        if not room.any():
            outputs["no_lungs"] = Note("The phantom shows no lungs, so it got no lesion.")
        return outputs

    def inserted(self, image: Array, room: Array, grid: Grid, random: np.random.Generator) -> tuple[Array, ...]:
        """The image, each voxel's share of the lesion, and the centers and diameters of one lesion or none."""
        diameter = float(np.exp(random.uniform(*np.log(sorted(self.diameter_mm)))))
        places = np.flatnonzero(room > diameter / 2)
        if random.random() >= self.probability or not len(places):
            return image, np.zeros_like(image), np.zeros((0, 3)), np.zeros(0)
        voxel = np.unravel_index(random.choice(places), room.shape)
        center = np.array([axis[index] for axis, index in zip(grid.axes, voxel, strict=True)])

        is_near = [np.abs(axis - at) < diameter + _EDGE_REACH_MM for axis, at in zip(grid.axes, center, strict=True)]
        box = np.ix_(*is_near)
        box_axes = [axis[kept] for axis, kept in zip(grid.axes, is_near, strict=True)]
        share = np.zeros(image.shape, np.float32)
        share[box] = _nodule(box_axes, center, diameter, random)
        lesioned = image.astype(np.float32)
        lesioned[box] += share[box] * np.maximum(attenuation_of_hu(self.density_hu) - image[box], 0)
        return lesioned, share, center[None], np.array([diameter])


def _known(centers: Array, diameters: Array) -> Outputs:
    return {"true_lesion_count": Value(len(diameters)), **true_defects(centers, diameters)}


def room_in_lungs(image: Array, voxel_mm: tuple[float, float, float]) -> Array:
    """Each voxel's distance from the lung's wall within its slice, in mm; 0 outside the lungs."""
    from scipy import ndimage

    def in_slice(values: Array) -> Array:
        lungs = _lungs(values, voxel_mm[1] * voxel_mm[2])
        room = np.zeros(values.shape, np.float32)
        for box in ndimage.find_objects(lungs.view(np.uint8)):
            distances = ndimage.distance_transform_edt(np.pad(lungs[box], 1), voxel_mm[1:])
            room[box] = distances[1:-1, 1:-1]
        return room

    return np.stack(in_parallel(in_slice, image))


def _lungs(values: Array, pixel_mm2: float) -> Array:
    """The hollows of the body in one slice, with their vessels. Gas in the gut or the windpipe is small, or darker."""
    from scipy import ndimage

    tissue = ndimage.gaussian_filter(values, 1) > _AERATED
    parts, _ = ndimage.label(tissue)
    body = parts == np.bincount(parts.ravel(), tissue.ravel()).argmax()
    hollows, _ = ndimage.label(~body)
    sizes = np.bincount(hollows.ravel())
    masses = np.bincount(hollows.ravel(), values.ravel())
    is_lung = (masses > _LEAST_LUNG_DENSITY * sizes) & (sizes * pixel_mm2 > _LEAST_LUNG_MM2)
    outside = np.r_[hollows[[0, -1]].ravel(), hollows[:, [0, -1]].ravel()]
    is_lung[outside] = False
    is_lung[0] = False  # the body itself
    return is_lung[hollows]


def _nodule(axes: list[Array], center: Array, diameter: float, random: np.random.Generator) -> Array:
    """Each voxel's share of a lobed ball with a soft edge. Its middle cut has the area of a disc of that diameter."""
    from scipy.special import ndtr

    z, y, x = (axis - at for axis, at in zip(np.ix_(*axes), center, strict=True))
    heights = random.uniform(0, list(_LOBES.values()))
    turns = random.uniform(0, 2 * np.pi, len(_LOBES))
    angle = np.arctan2(y, x)
    lobes = sum(
        height * np.cos(count * angle + turn) for count, height, turn in zip(_LOBES, heights, turns, strict=True)
    )
    distance = np.sqrt(z**2 + y**2 + x**2)
    mean_radius = diameter / 2 / np.sqrt(1 + heights @ heights / 2)
    radius = mean_radius * (1 + lobes * np.hypot(y, x) / np.maximum(distance, 1e-9))  # the lobes fade toward the poles
    return ndtr((radius - distance) / _EDGE_MM).astype(np.float32)
