"""How filtered back-projection goes about its work, and the memory that this takes. Asking loads no kernels."""

from math import prod
from typing import Literal

from tomoloom.base.threads import thread_count
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.sampling import rows_to_slices

Method = Literal["auto", "direct", "fourier"]
SAMPLES_PER_TASK = 2**19
_BATCH_VIEWS, _BATCH_BYTES = 16, 2**27


def peak_bytes(geometry: Geometry, method: Method = "auto") -> int:
    """What `analytic.fbp` needs, with the views that it reads and its result."""
    (nz, ny, nx), (views, rows, columns) = geometry.grid.shape, geometry.shape
    if geometry.beam == "cone":
        per_thread = 4 * (20 * nx * (nz + 48) + 2 * min(SAMPLES_PER_TASK, views * rows * columns))
        batch = min(views, views_per_batch(geometry)) * _cone_view_bytes(geometry)
        return batch + 4 * nz * ny * nx + min(thread_count(), 1 + ny // 16) * per_thread
    resampled = 0 if rows_to_slices(geometry) is None else (rows + nz) * columns
    filtered = 0 if is_fourier(geometry, method) else 2 * nz * _width(geometry)
    return 4 * (views * (rows * columns + max(resampled, filtered)) + (nz + 9 * min(nz + 1, 16) // 4 + 2) * ny * nx)


def is_fourier(geometry: Geometry, method: Method) -> bool:
    """`auto` compares measured costs per slice. The number of slices is left out, so all blocks choose alike."""
    views, _, columns = geometry.shape
    voxels = prod(geometry.grid.shape[1:])
    is_faster = geometry.beam == "parallel" and views * voxels > 65 * voxels + 120 * views * columns
    return method == "fourier" or (method == "auto" and is_faster)


def _width(geometry: Geometry) -> int:
    return int(2 * max(geometry.center + 1, geometry.columns - geometry.center))


def _cone_view_bytes(geometry: Geometry) -> int:
    touched = geometry.touched_rows()
    return 4 * (2 * max(touched.stop - touched.start, geometry.rows) + 48) * _width(geometry)


def views_per_batch(geometry: Geometry) -> int:
    """The views that FDK takes at a time: enough to be worth a pass over the image."""
    image_bytes = 4 * prod(geometry.grid.shape)
    room = max(image_bytes // 2, min(4 * image_bytes, _BATCH_BYTES))
    return _BATCH_VIEWS * max(2, room // (_BATCH_VIEWS * _cone_view_bytes(geometry)))
