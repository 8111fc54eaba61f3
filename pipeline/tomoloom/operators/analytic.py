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

# Plain choices.
_SAMPLES_PER_DEVICE_TASK = 2**25  # the padded samples that the GPU filters at once
_DEVICE_VOLUMES = 3  # an allowance for the copies of the image that FDK holds on the GPU,
_DEVICE_SCANS = 6  # and for those of a batch of views
_SPARE_COLUMNS = 3  # kept on each side of the field of view, for rounding and interpolation
_EDGE_ROWS = 0.51  # how far the detector reaches past an outer row's center, with room for rounding


def fbp(
    data: Array | Views,
    geometry: Geometry,
    filter: FilterName = "ramp",
    cutoff: float = 1.0,
    method: Method = "auto",
    backend: Backend = "cpu",
) -> Array:
    """The image whose line integrals are `data`. It is zero outside the field of view.

    `data` may be a function that reads some views. A cone beam's views are then never all in memory.
    """
    geometry.require_circular()
    read = data if callable(data) else np.asarray(data, np.float32).__getitem__
    # Every batch of views keeps the whole scan's slope, so that the result does not depend on the batches.
    ramp = Ramp(replace(geometry, whole_cone_slope=geometry.cone_slope), filter, cutoff)
    image = _fdk(read, ramp, backend) if geometry.beam == "cone" else _slice_by_slice(read, ramp, method)
    _clear_outside(image, geometry, ramp.radius)
    return to_host(image)


def _slice_by_slice(read: Views, ramp: Ramp, method: Method) -> Array:
    """For a parallel or a fan beam, whose rays stay within a slice."""
    sinograms = along(rows_to_slices(ramp.geometry), read(slice(None)), axis=1)
    if is_fourier(ramp.geometry, method):
        return gridding.reconstruct(ramp, sinograms)
    filtered, geometry = _filter(sinograms, ramp)
    return planar.backward(footprint_of(geometry, interpolate=True), filtered)


def _fdk(read: Views, ramp: Ramp, backend: Backend) -> Array:
    geometry = ramp.geometry
    first_batch, *later_batches = spans(geometry.shape[0], views_per_batch(geometry))
    on_device = backend == "astra" and has_room(geometry.views(first_batch), _DEVICE_VOLUMES, _DEVICE_SCANS)
    # Where a long object leaves the cone, the detector's outer row is a better guess than air.
    touched = geometry.touched_rows()
    below = max(0, -touched.start)
    above = max(0, touched.stop - geometry.rows)

    def filtered(views: slice) -> tuple[Array, Geometry]:
        data = to_device(read(views)) if on_device else read(views)
        return _filter(data, ramp, views.start, below, above)

    image = cone_back_projection(*filtered(first_batch), backend)
    for views in later_batches:
        cone_back_projection(*filtered(views), backend, onto=image)

    rows = geometry.rows_of_slices()
    is_unseen = (rows < -_EDGE_ROWS) | (rows > geometry.rows - 1 + _EDGE_ROWS)
    image[np.asarray(is_unseen, like=image)] = 0
    return image


def _filter(data: Array, ramp: Ramp, first_view: int = 0, below: int = 0, above: int = 0) -> tuple[Array, Geometry]:
    """The filtered views over the whole field of view, and their geometry.

    `data` are the views from `first_view` on. Their first row is repeated `below` times, and their last `above` times.
    """
    views, rows, _ = data.shape
    middle = ramp.length // 2
    half_width = min(int(ramp.radius) + _SPARE_COLUMNS, middle)
    columns = slice(middle - half_width, middle + half_width)
    filtered = np.empty((views, below + rows + above, 2 * half_width), np.float32, like=data)

    def filter_views(part: slice) -> None:
        in_scan = slice(first_view + part.start, first_view + part.stop)
        result = ramp.filtered(data[part], in_scan)[:, :, columns]
        filtered[part, :below] = result[:, :1]
        filtered[part, below : below + rows] = result
        filtered[part, below + rows :] = result[:, -1:]

    samples_per_view = rows * ramp.length
    if isinstance(data, np.ndarray):
        in_parallel(filter_views, shares(views, at_most=1 + SAMPLES_PER_TASK // samples_per_view))
    else:
        for part in spans(views, 1 + _SAMPLES_PER_DEVICE_TASK // samples_per_view):
            filter_views(part)

    geometry = ramp.padded_geometry.views(slice(first_view, first_view + views))
    return filtered, geometry.window(slice(-below, ramp.geometry.rows + above), columns)


def _clear_outside(image: Array, geometry: Geometry, radius_in_columns: float) -> None:
    """Set the voxels outside the field of view to zero."""
    radius = radius_in_columns * geometry.pixel_at_axis_mm[1]
    if geometry.beam != "parallel":  # the outermost ray slants, so it passes nearer to the axis
        source_to_axis = np.hypot(*geometry.source[0, :2])
        radius /= np.hypot(1, radius / source_to_axis)
    _, y, x = geometry.grid.axes
    is_inside = y[:, None] ** 2 + x**2 <= radius**2
    image *= np.asarray(is_inside, np.float32, like=image)
