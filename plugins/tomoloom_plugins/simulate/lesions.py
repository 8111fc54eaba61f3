"""Solid nodules, drawn into the lungs of a chest image."""

from zlib import crc32

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Array, Grid, InputError, Note, Outputs, Scene, Stage, Value, grid_of, in_parallel, like
from tomoloom_plugins.simulate.phantom import true_defects
from tomoloom_plugins.simulate.volume_phantom import WATER_PER_MM

_AERATED = 0.5 * WATER_PER_MM  # -500 HU
_LEAST_LUNG_MM2 = 1500
_EDGE_MM = 0.4  # the standard deviation of a lesion's blur


class Lesions(Stage):
    """Insert a solid nodule into the lungs of a chest `phantom`, by chance. For research, not for diagnosis."""

    name = "lesions"
    probability: float = Field(0.5, ge=0, le=1)
    """That the phantom gets a lesion. The draw follows the seed and the phantom's content."""
    diameter_mm: tuple[PositiveFloat, PositiveFloat] = (4, 15)
    """The range of its equivalent diameter."""
    density_hu: float = Field(20, ge=-900, le=3000)
    """Of the lesion; by default, that of soft tissue."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 6 * block_bytes

    def describe(self, scene: Scene) -> Outputs:
        truth = scene["truth"]
        if truth.attrs.get("analytic"):
            raise InputError("it needs a chest image: give phantom a `path`")
        return {"truth": like(truth, **truth.attrs), **_known(np.zeros((0, 3)), np.zeros(0))}

    def run(self, truth: Array, scene: Scene, seed: int) -> Outputs:
        grid, random = grid_of(scene["truth"]), np.random.default_rng([seed, crc32(np.ascontiguousarray(truth).data)])
        room = room_in_lungs(truth, grid.voxel_mm)
        notes = {} if room.any() else {"no_lungs": Note("The phantom shows no lungs, so it got no lesion.")}
        lesioned, _, centers, diameters = self.inserted(truth, room, grid, random)
        return {"truth": lesioned, **_known(centers, diameters), **notes}

    def inserted(self, image: Array, room: Array, grid: Grid, random: np.random.Generator) -> tuple[Array, ...]:
        """The image, each voxel's share of the lesion, and the centers and diameters of one lesion or none."""
        diameter = float(np.exp(random.uniform(*np.log(sorted(self.diameter_mm)))))
        places = np.flatnonzero(room > diameter / 2)
        if random.random() >= self.probability or not len(places):
            return image, np.zeros_like(image), np.zeros((0, 3)), np.zeros(0)
        voxel = np.unravel_index(random.choice(places), room.shape)
        center = np.array([axis[index] for axis, index in zip(grid.axes, voxel, strict=True)])
        near = [np.abs(axis - at) < diameter + 15 * _EDGE_MM for axis, at in zip(grid.axes, center, strict=True)]
        box, lesioned, share = np.ix_(*near), image.astype(np.float32), np.zeros(image.shape, np.float32)
        share[box] = nodule([axis[kept] for axis, kept in zip(grid.axes, near, strict=True)], center, diameter, random)
        lesioned[box] += share[box] * np.maximum(WATER_PER_MM * (1 + self.density_hu / 1000) - image[box], 0)
        return lesioned, share, center[None], np.array([diameter])


def _known(centers: Array, diameters: Array) -> Outputs:
    return {"true_lesion_count": Value(len(diameters)), **true_defects(centers, diameters)}


def room_in_lungs(image: Array, voxel_mm: tuple[float, float, float]) -> Array:
    """Each voxel's distance from the lung's wall within its slice, in mm; 0 outside the lungs."""
    from scipy import ndimage

    def in_slice(values: Array) -> Array:
        tissue = ndimage.gaussian_filter(values, 1) > _AERATED
        parts = ndimage.label(tissue)[0]
        body = parts == np.bincount(parts.ravel(), tissue.ravel()).argmax()
        # The body's hollows include their vessels. Gas in the gut or the windpipe is small, or darker than lung.
        hollows = ndimage.label(~body)[0]
        sizes = np.bincount(hollows.ravel())
        is_lung = np.bincount(hollows.ravel(), values.ravel()) > 0.06 * WATER_PER_MM * sizes
        is_lung &= sizes * voxel_mm[1] * voxel_mm[2] > _LEAST_LUNG_MM2
        is_lung[np.r_[0, hollows[[0, -1]].ravel(), hollows[:, [0, -1]].ravel()]] = False  # the body, and the outside
        lungs, room = is_lung[hollows], np.zeros(values.shape, np.float32)
        for box in ndimage.find_objects(lungs.view(np.uint8)):
            room[box] = ndimage.distance_transform_edt(np.pad(lungs[box], 1), voxel_mm[1:])[1:-1, 1:-1]
        return room

    return np.stack(in_parallel(in_slice, image))


def nodule(axes: list[Array], center: Array, diameter: float, random: np.random.Generator) -> Array:
    """Each voxel's share of a lobed ball with a soft edge. Its middle cut has the area of a disc of that diameter."""
    from scipy.special import ndtr

    z, y, x = (axis - at for axis, at in zip(np.ix_(*axes), center, strict=True))
    sizes, turns, angle = random.uniform(0, [0.15, 0.1, 0.06]), random.uniform(0, 2 * np.pi, 3), np.arctan2(y, x)
    lobes = sum(size * np.cos(count * angle + turn) for count, size, turn in zip((2, 3, 4), sizes, turns, strict=True))
    reach = np.sqrt(z**2 + y**2 + x**2)
    radius = diameter / 2 / np.sqrt(1 + sizes @ sizes / 2) * (1 + lobes * np.hypot(y, x) / np.maximum(reach, 1e-9))
    return ndtr((radius - reach) / _EDGE_MM).astype(np.float32)
