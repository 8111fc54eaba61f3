"""Filtered back-projection for parallel and fan beams, and Feldkamp's method (FDK) for cone beams."""

from typing import Literal

import numpy as np

from tomoloom.operators.backend import Backend, cone_back_projection
from tomoloom.operators.base import Array
from tomoloom.operators.cpu import gridding, planar
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.device import has_room, to_device, to_host
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.ramp import FilterName, Ramp
from tomoloom.operators.sampling import along, rows_to_slices
from tomoloom.operators.threads import in_parallel, shares, spans

Method = Literal["auto", "direct", "fourier"]
_SAMPLES_PER_TASK, _SAMPLES_PER_DEVICE_TASK = 2**19, 2**25


def fbp(
    data: Array,
    geometry: Geometry,
    filter: FilterName = "ramp",
    cutoff: float = 1.0,
    method: Method = "auto",
    backend: Backend = "cpu",
) -> Array:
    """The image whose line integrals are `data`. It is zero outside the field of view."""
    geometry.require_circular()
    data = np.asarray(data, np.float32)
    ramp = Ramp(geometry, filter, cutoff)
    if geometry.beam == "cone":
        data = to_device(data) if backend == "astra" and has_room(geometry, volumes=2, scans=6) else data
        image = _fdk(data, ramp, backend)
    else:
        data = along(rows_to_slices(geometry), data, axis=1)
        if method == "fourier" or (method == "auto" and fourier_is_faster(geometry)):
            image = gridding.reconstruct(ramp, data)
        else:
            filtered, detector = _filter(data, ramp)
            image = planar.backward(footprint_of(detector, interpolate=True), filtered)
    _clear_outside(image, geometry, ramp.radius)
    return to_host(image)


def fourier_is_faster(geometry: Geometry) -> bool:
    """Compare measured costs per slice. The number of slices is left out, so all blocks choose alike."""
    views, _, columns = geometry.shape
    voxels = geometry.grid.shape[1] * geometry.grid.shape[2]
    return geometry.beam == "parallel" and views * voxels > 65 * voxels + 120 * views * columns


def _filter(data: Array, ramp: Ramp, extra_rows: tuple[int, int] = (0, 0)) -> tuple[Array, Geometry]:
    """Filtered views over the whole field of view, with their edge rows repeated, and their geometry."""
    half = min(int(ramp.radius) + 3, ramp.length // 2)
    columns = slice(ramp.length // 2 - half, ramp.length // 2 + half)
    views, rows, _ = data.shape
    below, above = extra_rows
    filtered = np.empty((views, below + rows + above, 2 * half), np.float32, like=data)

    def filter_views(part: slice) -> None:
        result = ramp.filtered(data[part], part)[:, :, columns]
        filtered[part, below : below + rows] = result
        filtered[part, :below], filtered[part, below + rows :] = result[:, :1], result[:, -1:]

    if isinstance(data, np.ndarray):
        in_parallel(filter_views, shares(views, at_most=1 + _SAMPLES_PER_TASK // (rows * ramp.length)))
    else:
        for part in spans(views, 1 + _SAMPLES_PER_DEVICE_TASK // (rows * ramp.length)):
            filter_views(part)
    return filtered, ramp.padded_geometry.window(slice(-below, ramp.geometry.rows + above), columns)


def _fdk(data: Array, ramp: Ramp, backend: Backend) -> Array:
    geometry = ramp.geometry
    # Where a long object leaves the cone, its last row is a better guess than air.
    touched = geometry.touched_rows()
    extra = max(0, -touched.start), max(0, touched.stop - geometry.rows)
    image = cone_back_projection(*_filter(data, ramp, extra), backend)
    row = geometry.rows_of_slices()
    image[np.asarray((row < -0.51) | (row > geometry.rows - 0.49), like=image)] = 0
    return image


def _clear_outside(image: Array, geometry: Geometry, radius_in_columns: float) -> None:
    radius = radius_in_columns * geometry.pixel_at_axis_mm[1]
    if geometry.beam != "parallel":
        radius /= np.hypot(1, radius / np.hypot(*geometry.source[0, :2]))
    _, y, x = geometry.grid.axes
    image *= np.asarray(y[:, None] ** 2 + x**2 <= radius**2, np.float32, like=image)
