"""The image over its local level: 1 in sound material, and 0 in air."""

import numpy as np

from tomoloom import Array, in_parallel, inlined, kernel, shares
from tomoloom_plugins.measure.prepare.maps import Maps


def flattened(image: Array, first_slice: int, maps: Maps, offset: float = 0, scale: float = 1) -> Array:
    """Of some slices; then less `offset`, and times `scale`. What is not finite becomes 0."""
    flat = interpolated(maps.level, image.shape, first_slice, maps.factors)
    image = np.ascontiguousarray(image, np.float32)
    in_parallel(lambda part: _divide(image[part].ravel(), maps.air, offset, scale, flat[part].ravel()), _slabs(flat))
    return flat


def _slabs(volume: Array) -> list[slice]:
    """One for each thread, since a tight limit on memory leaves room for only one block."""
    return shares(len(volume), nanoseconds=volume.size)


def interpolated(values: Array, shape: tuple[int, ...], first_slice: int, factors: Array) -> Array:
    """A map's values at the voxels of some slices, linearly between the centers of its cells."""
    result = np.empty(shape, np.float32)
    starts = (first_slice, 0, 0)
    z, y, x = (_between(*axis) for axis in zip(starts, shape, factors, values.shape, strict=True))
    values = np.ascontiguousarray(values, np.float32)
    in_parallel(lambda part: _interpolate(values, *(of_z[part] for of_z in z), *y, *x, result[part]), _slabs(result))
    return result


def _between(start: int, count: int, factor: int, cells: int) -> tuple[Array, Array, Array]:
    """For each voxel along an axis, the cells on its two sides and the weight of the second."""
    places = np.clip((np.arange(start, start + count) + 0.5) / factor - 0.5, 0, cells - 1)
    lower = places.astype(np.uint32)
    return lower, np.minimum(lower + 1, np.uint32(cells - 1)), (places - lower).astype(np.float32)


@kernel
def _interpolate(
    values: Array,
    below: Array,
    above: Array,
    z_weights: Array,
    back: Array,
    front: Array,
    y_weights: Array,
    left: Array,
    right: Array,
    x_weights: Array,
    result: Array,
) -> None:
    nz, ny, nx = result.shape
    rows = np.empty((values.shape[1], nx), np.float32)
    line = np.empty(values.shape[2], np.float32)
    for z in range(nz):
        for band in range(len(rows)):
            for cell in range(len(line)):
                lower = values[below[z], band, cell]
                line[cell] = lower + z_weights[z] * (values[above[z], band, cell] - lower)
            for x in range(nx):
                rows[band, x] = line[left[x]] + x_weights[x] * (line[right[x]] - line[left[x]])
        for y in range(ny):
            first = rows[back[y]]
            second = rows[front[y]]
            weight = y_weights[y]
            out = result[z, y]
            for x in range(nx):
                out[x] = first[x] + weight * (second[x] - first[x])


@kernel
def _divide(image: Array, air: float, offset: float, scale: float, levels: Array) -> None:
    """The result takes the place of the levels."""
    for index in range(len(image)):
        value = ((image[index] - np.float32(air)) / levels[index] - np.float32(offset)) * np.float32(scale)
        levels[index] = value if abs(value) < np.inf else np.float32(0)


def smoothed(image: Array) -> Array:
    """Under the weights 1, 2, 1 along each axis."""
    result = np.empty_like(image)
    in_parallel(lambda part: _smooth(image, part.start, part.stop, result), _slabs(image))
    return result


@kernel
def _smooth(image: Array, first: int, end: int, result: Array) -> None:
    nz, ny, nx = image.shape
    plane = np.empty_like(image[0])
    line = np.empty(nx + 2, np.float32)
    middle = line[1:]
    right = line[2:]
    for z in range(first, end):
        for y in range(ny):
            _weigh(image[max(z - 1, 0), y], image[z, y], image[min(z + 1, nz - 1), y], plane[y], nx)
        for y in range(ny):
            _weigh(plane[max(y - 1, 0)], plane[y], plane[min(y + 1, ny - 1)], middle, nx)
            line[0] = line[1]
            line[nx + 1] = line[nx]
            _weigh(line, middle, right, result[z, y], nx)


@inlined
def _weigh(before: Array, own: Array, after: Array, out: Array, count: int) -> None:
    for x in range(count):
        out[x] = ((before[x] + after[x]) + (own[x] + own[x])) * np.float32(1 / 4)
