"""A parallel or fan scan as a stack of separate slices, which is how networks see it."""

from dataclasses import replace

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.threads import spans
from tomoloom.base.types import Array
from tomoloom.operators.geometry import UP, Geometry
from tomoloom.operators.grid import Grid
from tomoloom.operators.sampling import along, rows_to_slices
from tomoloom.plugin.geometry_spec import DetectorSpec, GeometrySpec, GridSpec

_SLICES_PER_FBP = 16  # bounds the memory that filtering takes


def require_slices(geometry: Geometry) -> None:
    if geometry.beam == "cone" or not geometry.is_circular:
        raise InputError("networks work slice by slice, so it needs an upright, circular parallel or fan beam")


def stacked(geometry: Geometry, count: int) -> Geometry:
    """The same scanner with this many slices, each on a row of its own. Raises if its rays cross between slices."""
    require_slices(geometry)
    grid = geometry.grid
    return replace(
        geometry,
        detector=geometry.detector * [1, 1, 0],
        v=np.tile(UP * grid.voxel_mm[0], (len(geometry.v), 1)),
        rows=count,
        grid=Grid((count, *grid.shape[1:]), grid.voxel_mm, (0.0, *grid.center_mm[1:])),
    )


def sinograms_of(data: Array, geometry: Geometry) -> Array:
    """From (angle, row, column) to (slice, angle, column), with one sinogram for each slice of the grid."""
    return along(rows_to_slices(geometry), data, axis=1).swapaxes(0, 1)


def back_projected(sinograms: Array, geometry: Geometry) -> Array:
    """The filtered back-projection of each sinogram."""
    from tomoloom.operators.analytic.reconstruction import fbp

    images = []
    for span in spans(len(sinograms), _SLICES_PER_FBP):
        some = sinograms[span]
        images.append(fbp(some.swapaxes(0, 1), stacked(geometry, len(some))))
    return np.concatenate(images)


def source_distance(geometry: Geometry) -> float:
    """From the axis, in mm."""
    return float(np.hypot(*geometry.source.T[:2]).mean())


def spec_of(geometry: Geometry) -> GeometrySpec:
    """One slice of a circular scan, as users write it. Rounding restores the numbers that they typed."""
    require_slices(geometry)
    grid = geometry.grid
    pitch = float(np.linalg.norm(geometry.u[0]))
    to_axis = None
    to_detector = None
    if geometry.beam == "fan":
        distance = source_distance(geometry)
        to_axis = round(distance, 6)
        to_detector = round(distance * pitch / geometry.pixel_at_axis_mm[1], 6)
    return GeometrySpec(
        beam=geometry.beam,
        angles_deg=np.degrees(np.unwrap(geometry.angles)).round(9).tolist(),
        detector=DetectorSpec(rows=1, columns=geometry.columns, pixel_mm=round(pitch, 9)),
        center=round(geometry.center, 6),
        source_to_axis_mm=to_axis,
        source_to_detector_mm=to_detector,
        grid=GridSpec(shape=(1, *grid.shape[1:]), voxel_mm=grid.voxel_mm, center_mm=(0, *grid.center_mm[1:])),
    )
