"""FBP for parallel and fan beams, Feldkamp's method (FDK) for cones, and Katsevich's for helices."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tomoloom.arrays.device import to_device, to_host
from tomoloom.base.threads import in_parallel, shares, spans
from tomoloom.base.types import Array
from tomoloom.operators.analytic.helix import SPARE_COLUMNS, Helix
from tomoloom.operators.analytic.plan import PIECE_VIEWS, SAMPLES_PER_TASK, Method, Plan
from tomoloom.operators.analytic.stack import blended, circles_of
from tomoloom.operators.backend import Backend, cone_back_projection
from tomoloom.operators.cpu import gridding, planar
from tomoloom.operators.cpu.footprint import footprint_of
from tomoloom.operators.cpu.hierarchical.hierarchy import Hierarchy
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.gpu_memory import has_room
from tomoloom.operators.ramp import FilterName, Ramp
from tomoloom.operators.sampling import along, rows_to_slices

Views = Callable[[slice], Array]

# Plain choices.
_SAMPLES_PER_DEVICE_TASK = 2**25  # the padded samples that the GPU filters at once
_DEVICE_VOLUMES = 3  # an allowance for the copies of the image that FDK holds on the GPU,
_DEVICE_SCANS = 6  # and for those of a batch of views
_EDGE_ROWS = 0.51  # how far the detector reaches past an outer row's center, with room for rounding


def fbp(
    data: Array | Callable[[slice, slice], Array],
    geometry: Geometry,
    filter: FilterName = "ramp",
    cutoff: float = 1.0,
    method: Method = "auto",
    backend: Backend = "cpu",
    slices: slice | None = None,
) -> Array:
    """The image whose line integrals are `data`, or some `slices` of it. It is zero outside the field of view.

    `data` may be a function that reads some views and rows. A cone beam's views are then never all in memory.
    """
    if len(circles_of(geometry)) > 1:

        def of_circle(circle: slice, some: slice) -> Array:
            def own(views: slice, rows: slice) -> Array:
                numbers = range(circle.start, circle.stop)[views]
                in_scan = slice(numbers.start, numbers.stop)
                return data(in_scan, rows) if callable(data) else data[in_scan, rows]

            return fbp(own, geometry.views(circle), filter, cutoff, method, backend, some)

        return blended(geometry, slices or slice(0, geometry.grid.shape[0]), of_circle)
    plan = Plan.of(geometry, method, backend)
    if slices:
        plan = plan.slab(slices)
    read = _reader(data, plan)
    if plan.helix:
        return _helical(read, plan, plan.helix, filter, cutoff)
    ramp = Ramp(plan.geometry, filter, cutoff)
    image = to_host(_fdk(read, plan, ramp, backend)) if geometry.beam == "cone" else _slice_by_slice(read, plan, ramp)
    _clear_outside(image, plan.geometry, ramp.radius)
    return image


def _reader(data: Array | Callable[[slice, slice], Array], plan: Plan) -> Views:
    """A function that gives some views of the plan's geometry."""
    rows = plan.measured_rows

    def measured(views: slice) -> Array:
        return np.asarray(data(views, rows) if callable(data) else data[views, rows], np.float32)

    def upright(views: slice) -> Array:
        from tomoloom.operators.cpu.warp import warped

        return warped(measured(views), plan.scan.views(views).window(rows), plan.geometry.views(views))

    return measured if plan.upright is plan.scan else upright


def _slice_by_slice(read: Views, plan: Plan, ramp: Ramp) -> Array:
    """For a parallel or a fan beam, whose rays stay within a slice."""
    to_slices = rows_to_slices(ramp.geometry)

    def sinograms(views: slice) -> Array:
        return along(to_slices, read(views), axis=1)

    if plan.is_fourier:
        return gridding.reconstruct(ramp, sinograms)
    filtered = _filter(sinograms(slice(None)), ramp)
    return planar.backward(footprint_of(_filtered_geometry(ramp), interpolate=True), filtered)


def _fdk(read: Views, plan: Plan, ramp: Ramp, backend: Backend) -> Array:
    geometry = plan.geometry
    first_batch, *later_batches = (views for views, _ in plan.batches())
    may_use_device = backend == "astra" and not plan.hierarchy
    on_device = may_use_device and has_room(geometry.views(first_batch), _DEVICE_VOLUMES, _DEVICE_SCANS)
    # Where a long object leaves the cone, the detector's outer row is a better guess than air.
    touched = geometry.touched_rows(plan.spare_slices)
    below = max(0, -touched.start)
    above = max(0, touched.stop - geometry.rows)
    padded = _filtered_geometry(ramp).window(slice(-below, geometry.rows + above))

    def filtered(views: slice) -> Array:
        data = to_device(read(views)) if on_device else read(views)
        return _filter(data, ramp, views.start, below, above)

    if plan.hierarchy:
        image = _hierarchically(filtered, padded, plan, plan.hierarchy, ramp.radius)
    else:
        image = cone_back_projection(filtered(first_batch), padded.views(first_batch), backend)
        for views in later_batches:
            cone_back_projection(filtered(views), padded.views(views), backend, onto=image)

    rows = geometry.rows_of_slices()
    is_unseen = (rows < -_EDGE_ROWS) | (rows > geometry.rows - 1 + _EDGE_ROWS)
    image[np.asarray(is_unseen, like=image)] = 0
    return image


def _helical(read: Views, plan: Plan, helix: Helix, filter: FilterName, cutoff: float) -> Array:
    """On the CPU alone, since ASTRA weighs views by the magnification squared."""
    from tomoloom.operators.analytic.katsevich import Katsevich
    from tomoloom.operators.cpu.feldkamp import back_project

    katsevich = Katsevich(helix, filter, cutoff)
    padded = plan.geometry.window(columns=slice(-SPARE_COLUMNS, plan.geometry.columns + SPARE_COLUMNS))

    def filtered(views: slice) -> Array:
        return katsevich.filtered(read(katsevich.with_neighbors(views)), views)

    if plan.hierarchy:
        image = _hierarchically(filtered, padded, plan, plan.hierarchy, helix.field_columns)
    else:
        image = np.zeros(padded.grid.shape, np.float32)
        for views, slices in plan.batches():
            back_project(filtered(views), _part(padded, views, slices), image[slices], is_squared=False)
    image[~helix.is_covered(padded.grid.axes[0])] = 0
    _clear_outside(image, plan.geometry, helix.field_columns)
    return image


def _hierarchically(filtered: Views, padded: Geometry, plan: Plan, hierarchy: Hierarchy, field_columns: float) -> Array:
    """Back-project the `filtered` views, whose geometry is `padded`."""
    from tomoloom.operators.cpu.hierarchical.tiles import Batch

    image = np.zeros(padded.grid.shape, np.float32)
    radius = _field_radius(plan.geometry, field_columns)
    for number, (views, slices) in enumerate(plan.batches()):
        angles = hierarchy.orbit.angles[views]
        batch = Batch(hierarchy, _part(padded, views, slices), angles, radius, is_squared=not plan.helix)
        for piece in spans(len(angles), PIECE_VIEWS):
            batch.set(piece, filtered(slice(views.start + piece.start, views.start + piece.stop)))
        batch.add_to(image[slices], is_empty=number == 0)
        del batch  # before the next one takes its memory
    return image


def _part(geometry: Geometry, views: slice, slices: slice) -> Geometry:
    return replace(geometry.views(views), grid=geometry.grid.slab(slices))


def _field_columns(ramp: Ramp) -> slice:
    """The part of a padded row that the field of view needs."""
    middle = ramp.length // 2
    half_width = min(int(ramp.radius) + SPARE_COLUMNS, middle)
    return slice(middle - half_width, middle + half_width)


def _filtered_geometry(ramp: Ramp) -> Geometry:
    return ramp.padded_geometry.window(columns=_field_columns(ramp))


def _filter(data: Array, ramp: Ramp, first_view: int = 0, below: int = 0, above: int = 0) -> Array:
    """The filtered views over the whole field of view.

    `data` are the views from `first_view` on. Their first row is repeated `below` times, and their last `above` times.
    """
    views, rows, _ = data.shape
    columns = _field_columns(ramp)
    filtered = np.empty((views, below + rows + above, columns.stop - columns.start), np.float32, like=data)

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
    return filtered


def _field_radius(geometry: Geometry, field_columns: float) -> float:
    """In mm."""
    radius = field_columns * geometry.pixel_at_axis_mm[1]
    if geometry.beam != "parallel":  # the outermost ray slants, so it passes nearer to the axis
        source_to_axis = np.hypot(*geometry.source[0, :2])
        radius /= np.hypot(1, radius / source_to_axis)
    return radius


def _clear_outside(image: Array, geometry: Geometry, field_columns: float) -> None:
    """Set the voxels outside the field of view to zero."""
    _, y, x = geometry.grid.axes
    is_outside = x**2 > _field_radius(geometry, field_columns) ** 2 - y[:, None] ** 2
    firsts = is_outside.argmin(axis=1)
    stops = firsts + np.count_nonzero(~is_outside, axis=1)
    for row in np.flatnonzero(stops - firsts < len(x)):
        image[:, row, : firsts[row]] = 0
        image[:, row, stops[row] :] = 0
