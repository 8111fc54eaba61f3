"""Filtered back-projection for parallel and fan beams, and Feldkamp's method (FDK) for cone beams."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tomoloom.arrays.device import to_device, to_host
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.base.types import Array
from tomoloom.operators.analytic_plan import SAMPLES_PER_TASK, Method, is_fourier, views_per_batch
from tomoloom.operators.backend import Backend, cone_back_projection
from tomoloom.operators.cpu import gridding, planar
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.gpu_memory import has_room
from tomoloom.operators.ramp import FilterName, Ramp
from tomoloom.operators.sampling import along, rows_to_slices

Views = Callable[[slice], Array]
_SAMPLES_PER_DEVICE_TASK = 2**25


def fbp(
    data: Array | Views,
    geometry: Geometry,
    filter: FilterName = "ramp",
    cutoff: float = 1.0,
    method: Method = "auto",
    backend: Backend = "cpu",
) -> Array:
    """The image whose line integrals are `data`. It is zero outside the field of view.

    `data` may be a function that reads some views. A cone's are then never all in memory.
    """
    geometry.require_circular()
    read = data if callable(data) else np.asarray(data, np.float32).__getitem__
    ramp = Ramp(replace(geometry, whole_cone_slope=geometry.cone_slope), filter, cutoff)
    if geometry.beam == "cone":
        image = _fdk(read, ramp, backend)
    else:
        data = along(rows_to_slices(geometry), read(slice(None)), axis=1)
        if is_fourier(geometry, method):
            image = gridding.reconstruct(ramp, data)
        else:
            filtered, detector = _filter(data, ramp)
            image = planar.backward(footprint_of(detector, interpolate=True), filtered)
    _clear_outside(image, geometry, ramp.radius)
    return to_host(image)


def _filter(data: Array, ramp: Ramp, extra_rows: tuple[int, int] = (0, 0), first: int = 0) -> tuple[Array, Geometry]:
    """Filtered views over the whole field of view, with their edge rows repeated, and their geometry.

    `data` are the views from `first` on.
    """
    half = min(int(ramp.radius) + 3, ramp.length // 2)
    columns = slice(ramp.length // 2 - half, ramp.length // 2 + half)
    views, rows, _ = data.shape
    below, above = extra_rows
    filtered = np.empty((views, below + rows + above, 2 * half), np.float32, like=data)

    def filter_views(part: slice) -> None:
        result = ramp.filtered(data[part], slice(first + part.start, first + part.stop))[:, :, columns]
        filtered[part, below : below + rows] = result
        filtered[part, :below], filtered[part, below + rows :] = result[:, :1], result[:, -1:]

    if isinstance(data, np.ndarray):
        in_parallel(filter_views, shares(views, at_most=1 + SAMPLES_PER_TASK // (rows * ramp.length)))
    else:
        for part in spans(views, 1 + _SAMPLES_PER_DEVICE_TASK // (rows * ramp.length)):
            filter_views(part)
    geometry = ramp.padded_geometry.views(slice(first, first + views))
    return filtered, geometry.window(slice(-below, ramp.geometry.rows + above), columns)


def _fdk(read: Views, ramp: Ramp, backend: Backend) -> Array:
    geometry = ramp.geometry
    # Where a long object leaves the cone, its last row is a better guess than air.
    touched = geometry.touched_rows()
    extra = max(0, -touched.start), max(0, touched.stop - geometry.rows)
    first, *others = spans(geometry.shape[0], views_per_batch(geometry))
    on_device = backend == "astra" and has_room(geometry.views(first), volumes=3, scans=6)

    def filtered(views: slice) -> tuple[Array, Geometry]:
        return _filter(to_device(read(views)) if on_device else read(views), ramp, extra, views.start)

    image = cone_back_projection(*filtered(first), backend)
    for views in others:
        cone_back_projection(*filtered(views), backend, image)
    row = geometry.rows_of_slices()
    image[np.asarray((row < -0.51) | (row > geometry.rows - 0.49), like=image)] = 0
    return image


def _clear_outside(image: Array, geometry: Geometry, radius_in_columns: float) -> None:
    radius = radius_in_columns * geometry.pixel_at_axis_mm[1]
    if geometry.beam != "parallel":
        radius /= np.hypot(1, radius / np.hypot(*geometry.source[0, :2]))
    _, y, x = geometry.grid.axes
    image *= np.asarray(y[:, None] ** 2 + x**2 <= radius**2, np.float32, like=image)
