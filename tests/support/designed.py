"""A small part as a mesh, and volumes drawn of it in any pose by code that shares nothing with the mesh."""

import numpy as np
import trimesh
from manifold3d import Manifold
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tomoloom import Grid, Scene, volume_template
from tomoloom.testing import apply
from tomoloom_plugins.align.align import Align
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.threshold import Threshold

SIZE = 56
_FINE = 3
TURNED = Rotation.from_euler("xyz", (40, -65, 110), degrees=True).as_matrix()


def box(center, half, level):
    return "box", np.array(center, float), np.array(half, float), level


def rod(center, radius, half_height, level):
    """Along z."""
    return "rod", np.array(center, float), np.array([radius, radius, half_height], float), level


PART = [
    box((0, 0, 0), (17, 13, 10), 1),
    rod((9, -4, 0), 4.5, 11, 0),  # a bore
    rod((10, 8, 0), 2, 11, 0),  # a narrow channel
    box((-7, -2, 0), (6, 7, 6), 0),  # a closed cavity, with walls of 4
    box((-7, 11, 0), (0.6, 3, 11), 0),  # a slit that would pass for a crack
]


def saved(solids, path, scale=1.0):
    whole = Manifold()
    for form, center, half, level in solids:
        unit = Manifold.cube((2, 2, 2), True) if form == "box" else Manifold.cylinder(2, 1, 1, 96, True)
        placed = unit.scale(half).translate(center)
        whole = whole + placed if level else whole - placed
    mesh = whole.to_mesh64()
    trimesh.Trimesh(scale * mesh.vert_properties, mesh.tri_verts).export(path)
    return path


def image_of(solids, rotation=TURNED, shift=(0.3, -0.6, 0.2), size=SIZE):
    """With voxels of 1 mm. A later solid covers an earlier one."""
    axis = ((np.arange(_FINE * size) + 0.5) / _FINE - size / 2).astype(np.float32)
    fine = np.zeros((len(axis),) * 3, np.float32)
    for form, center, half, level in solids:
        middle = (rotation @ center + shift)[::-1]
        reach = (np.abs(rotation) @ half)[::-1]
        near = tuple(slice(*np.searchsorted(axis, ends)) for ends in zip(middle - reach, middle + reach, strict=True))
        z, y, x = np.ix_(*(axis[side] - np.float32(at) for side, at in zip(near, middle, strict=True)))
        u, v, w = (np.abs(a * x + b * y + c * z) for a, b, c in np.float32(rotation / half).T)
        fine[near][(w < 1) & ((np.maximum(u, v) if form == "box" else u * u + v * v) < 1)] = level
    image = ndimage.gaussian_filter(fine.reshape((size, _FINE) * 3).sum(1).sum(2).sum(3) / _FINE**3, 0.55)
    return image + np.random.default_rng(0).normal(0, 0.015, image.shape).astype(np.float32)


def segmented(image):
    return apply(
        Threshold(), Scene().updated({"image": volume_template(Grid(image.shape, (1, 1, 1))).copy(data=image)})
    )


def aligned(image, nominal, **parameters):
    return apply(Align(nominal=nominal, **parameters), segmented(image))


def compared(image, nominal, **parameters):
    return apply(Measure(), aligned(image, nominal, **parameters))
