"""How filtered back-projection goes about its work, and the memory that this takes. Asking loads no kernels."""

from math import prod
from typing import Literal

from tomoloom.base.threads import thread_count
from tomoloom.base.types import FLOAT_BYTES
from tomoloom.operators.coverage import detector_sides
from tomoloom.operators.cpu.sizes import FDK_BLOCK, GRIDDING_BATCH, GRIDDING_OVERSAMPLING, LINE_PADDING
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.sampling import rows_to_slices

Method = Literal["auto", "direct", "fourier"]

SAMPLES_PER_TASK = 2**19
"""The padded samples that a thread filters at once. A plain choice."""

# The measured costs of Fourier gridding, in units of one view's direct back-projection onto one voxel.
_FOURIER_COST_PER_VOXEL = 65
_FOURIER_COST_PER_SAMPLE = 120

# Plain choices for FDK's batches. benchmarks/memory.py measures the resulting peaks and times.
_BATCH_UNIT_VIEWS = 16  # a batch is two or more of these
_BATCH_BYTES = 2**27  # what a batch may take beside a small image


def is_fourier(geometry: Geometry, method: Method) -> bool:
    """Whether to use Fourier gridding. `auto` compares the costs of one slice, so that all blocks choose alike."""
    if method != "auto":
        return method == "fourier"
    views, _, columns = geometry.shape
    voxels = prod(geometry.grid.shape[1:])
    direct_cost = views * voxels
    fourier_cost = _FOURIER_COST_PER_VOXEL * voxels + _FOURIER_COST_PER_SAMPLE * views * columns
    return geometry.beam == "parallel" and fourier_cost < direct_cost


def views_per_batch(geometry: Geometry) -> int:
    """The views that FDK takes at a time: enough to be worth a pass over the image.

    A batch takes about _BATCH_BYTES, held between half of the image's memory and four times it.
    """
    image_bytes = FLOAT_BYTES * prod(geometry.grid.shape)
    room = max(image_bytes // 2, min(_BATCH_BYTES, 4 * image_bytes))
    units = room // (_BATCH_UNIT_VIEWS * FLOAT_BYTES * _values_per_cone_view(geometry))
    return _BATCH_UNIT_VIEWS * max(2, units)


def peak_bytes(geometry: Geometry, method: Method = "auto") -> int:
    """What `analytic.fbp` needs, with the views that it reads and its result."""
    if geometry.beam == "cone":
        return FLOAT_BYTES * _peak_values_of_fdk(geometry)
    return FLOAT_BYTES * _peak_values_of_slices(geometry, method)


def _peak_values_of_fdk(geometry: Geometry) -> int:
    nz, ny, nx = geometry.grid.shape
    views = min(geometry.shape[0], views_per_batch(geometry))
    batch = views * _values_per_cone_view(geometry)
    image = nz * ny * nx

    voxel_rows = (FDK_BLOCK + 4) * nx * (nz + LINE_PADDING)  # a block can be a little wider than FDK_BLOCK
    filter_buffers = 2 * min(SAMPLES_PER_TASK, prod(geometry.shape))
    threads = min(thread_count(), 1 + ny // FDK_BLOCK)
    return batch + image + threads * (voxel_rows + filter_buffers)


def _peak_values_of_slices(geometry: Geometry, method: Method) -> int:
    """For a parallel or a fan beam. The peak comes while the rows are resampled, or while they are filtered."""
    nz, ny, nx = geometry.grid.shape
    views, rows, columns = geometry.shape
    resampled = 0 if rows_to_slices(geometry) is None else (rows + nz) * columns
    filtered = 0 if is_fourier(geometry, method) else 2 * nz * _filtered_columns(geometry)
    per_view = rows * columns + max(resampled, filtered)

    frequency_planes = int(GRIDDING_OVERSAMPLING**2 * min(nz + 1, GRIDDING_BATCH))
    spare_planes = 2  # for factors that apply to every slice
    return views * per_view + (nz + frequency_planes + spare_planes) * ny * nx


def _filtered_columns(geometry: Geometry) -> int:
    """A filtered row spans the whole field of view."""
    _, long_side = detector_sides(geometry.center, geometry.columns)
    return int(2 * long_side + 1)


def _values_per_cone_view(geometry: Geometry) -> int:
    """A filtered view, and its copy in the kernels' layout."""
    touched = geometry.touched_rows()
    rows = max(touched.stop - touched.start, geometry.rows)
    return (2 * rows + LINE_PADDING) * _filtered_columns(geometry)
