"""Where a volume lies in the world, and which way its axes point.

A volume's x, y and z are those of its own axes that come nearest to the x, y and z of its file's world. Nothing is
resampled, so an oblique volume stays oblique, and its coordinates are measured along its own axes.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np

from tomoloom import Array, Grid, InputError, Volume

RAS = np.eye(4)
"""The world of NIfTI and 3D Slicer: x, y and z point to the right, the front and the head."""
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""The world of DICOM and ITK, as its map to RAS: x and y point to the left and the back."""
_MOST_SHEAR = 1e-3  # the cosine between two axes; a plain choice, well above the rounding in any header


def placed(volume: Volume, steps: Array, first: Array, world: Array) -> Volume:
    """`first` is the first voxel's (x, y, z) in mm, and `steps` the way to the next along each axis of the frames."""
    sizes = np.linalg.norm(steps, axis=1)
    if not (np.isfinite([*steps.flat, *first]).all() and sizes.all()):
        raise InputError("its voxel size or its position is zero or not a number")
    directions = steps / sizes[:, None]
    shear = np.abs(directions @ directions.T - np.eye(3)).max()
    if shear > _MOST_SHEAR:
        degrees = np.degrees(np.arcsin(min(shear, 1)))
        raise InputError(f"its affine is sheared by {degrees:.2g} degrees, as by a tilted gantry: resample it first")

    order = _nearest_order(directions) if len(volume.frames) > 1 else [0, 1, 2]  # a single slice stays one
    frames = volume.frames.transposed(order)
    directions = directions[order]
    sizes = sizes[order]
    signs = np.sign(directions[range(3), np.abs(directions).argmax(axis=1)])
    if np.linalg.det((directions * signs[:, None])[::-1]) < 0:  # the volume must not be mirrored
        signs[0] = -signs[0]
    is_reversed = signs < 0
    lengths = (np.array(frames.shape) - 1) * sizes
    first = first + (lengths * is_reversed) @ directions

    rotation = np.eye(4)
    rotation[:3, :3] = (directions * signs[:, None])[::-1].T
    x, y, z = np.linalg.solve(rotation[:3, :3], first).tolist()
    frames = frames.flipped(*is_reversed.tolist())
    return replace(volume, frames=frames, voxel_mm=tuple(sizes.tolist()), start_mm=(z, y, x), to_ras=world @ rotation)


def _nearest_order(directions: Array) -> list[int]:
    """The axes that come nearest to z, y and x."""
    return list(max(permutations(range(3)), key=lambda order: np.abs(directions[order, (2, 1, 0)]).sum()))


def to_ras(volume: Volume, in_file: Grid, grid: Grid) -> Array:
    """The map from the coordinates of `grid`, which the user may have moved, to where a viewer shows the file.

    ITK and 3D Slicer put the first voxel of a file that states no place at their origin.
    """
    shift = np.eye(4)
    shift[:3, 3] = -grid.corners[0]
    if volume.to_ras is None:
        return LPS @ shift
    shift[:3, 3] += in_file.corners[0]
    return volume.to_ras @ shift
