"""Brings a scan into the frame that a network was trained in, and the network's images back onto the scan's grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN, view_shares
from tomoloom.operators.geometry import UP, Geometry, Grid
from tomoloom.operators.sampling import along, mean_of_groups, rows_to_slices
from tomoloom.plugin.geometry_spec import DetectorSpec, GeometrySpec, GridSpec


def require_slices(geometry: Geometry) -> None:
    if geometry.beam == "cone" or not geometry.is_circular:
        raise InputError("networks work slice by slice, so it needs an upright, circular parallel or fan beam")


def stacked(geometry: Geometry, count: int) -> Geometry:
    """The same scanner with this many slices, each on a row of its own."""
    grid = geometry.grid
    return replace(
        geometry,
        detector=geometry.detector * [1, 1, 0],
        v=np.tile(UP * grid.voxel_mm[0], (len(geometry.v), 1)),
        rows=count,
        grid=Grid((count, *grid.shape[1:]), grid.voxel_mm, (0.0, *grid.center_mm[1:])),
    )


def sinograms(data: Array, geometry: Geometry) -> Array:
    """(slice, angle, column)."""
    return along(rows_to_slices(geometry), data, axis=1).swapaxes(0, 1)


def spec_of(geometry: Geometry) -> GeometrySpec:
    """One slice of a circular scan, as users write it."""
    grid, pitch = geometry.grid, float(np.linalg.norm(geometry.u[0]))
    to_axis = _distance(geometry) if geometry.beam == "fan" else None
    return GeometrySpec(
        beam=geometry.beam,
        angles_deg=np.degrees(np.unwrap(geometry.angles)).round(9).tolist(),
        detector=DetectorSpec(rows=1, columns=geometry.columns, pixel_mm=round(pitch, 9)),
        center=round(geometry.center, 6),
        source_to_axis_mm=to_axis and round(to_axis, 6),
        source_to_detector_mm=to_axis and round(to_axis * pitch / geometry.pixel_at_axis_mm[1], 6),
        grid=GridSpec(shape=(1, *grid.shape[1:]), voxel_mm=grid.voxel_mm, center_mm=(0, *grid.center_mm[1:])),
    )


@dataclass(frozen=True)
class Placement:
    geometry: Geometry
    """The scan's own rays, sorted, binned, turned and scaled, with the network's grid."""
    order: Array
    binning: int
    turn: float
    zoom: float
    """The scan's lengths over the network's."""

    @classmethod
    def of(cls, scan: Geometry, trained: Geometry, fixed_size: bool) -> Self:
        """Raises if the two scanners are not alike."""
        require_slices(scan)
        if scan.beam != trained.beam:
            raise InputError(f"the weights are for a {trained.beam} beam, and this is a {scan.beam} beam")
        order, turn = _matching_views(scan, trained, fixed_size)
        given, binning = scan.columns, max(1, round(scan.columns / trained.columns))
        scan = stacked(scan, 1).views(order).binned(1, binning)
        if abs(scan.columns / trained.columns - 1) > (0 if fixed_size else 0.06):
            raise InputError(f"the weights are for {trained.columns} columns or a multiple, and the scan has {given}")
        off_center = scan.center - (scan.columns - 1) / 2 - (trained.center - (trained.columns - 1) / 2)
        if abs(off_center) > (0.25 if fixed_size else 0.05 * trained.columns):
            raise InputError(f"the axis is {abs(off_center) * binning:.3g} columns from where the weights expect it")
        zoom = scan.pixel_at_axis_mm[1] / trained.pixel_at_axis_mm[1]
        fans = [_fan_degrees(part) for part in (trained, scan)]
        if abs(fans[1] - fans[0]) > (0.01 if fixed_size else 0.2) * fans[0]:
            raise InputError(f"the weights are for a fan of {fans[0]:.3g} degrees, and the scan's has {fans[1]:.3g}")
        into_frame = _rotation(turn) / [zoom, zoom, 1]
        rays = {name: getattr(scan, name) @ into_frame for name in ("source", "detector", "u")}
        rays["source"] *= zoom if scan.beam == "parallel" else 1
        return cls(stacked(replace(scan, grid=trained.grid, **rays), 1), order, binning, turn, zoom)

    def data(self, sinograms: Array) -> Array:
        return mean_of_groups(sinograms[:, self.order], 1, self.binning)

    def resampled(self, images: Array, grid: Grid, order: int = 3) -> Array:
        """(..., y, x) images of the network, on a grid of the scan's."""
        from scipy.ndimage import affine_transform

        own = self.geometry.grid
        to_indices = _rotation(self.turn)[1::-1, 1::-1].T / self.zoom / np.reshape(own.voxel_mm[1:], (2, 1))
        matrix = to_indices * grid.voxel_mm[1:]
        offset = to_indices @ grid.corners[0, 1::-1] - own.corners[0, 1::-1] / own.voxel_mm[1:]
        if grid.shape[1:] == own.shape[1:] and np.allclose(np.c_[matrix, offset], np.eye(2, 3), atol=1e-4):
            return images
        planes = [
            affine_transform(plane, matrix, offset, grid.shape[1:], order=order, mode="grid-constant")
            for plane in images.reshape(-1, *images.shape[-2:])
        ]
        return np.reshape(planes, (*images.shape[:-2], *grid.shape[1:]))


def _matching_views(scan: Geometry, trained: Geometry, fixed_size: bool) -> tuple[Array, float]:
    """The order that lists the scan's views as the trained ones are, and the angle between the two."""
    (ours, start, arc), (theirs, trained_start, trained_arc) = _along_arc(scan.angles), _along_arc(trained.angles)
    step, views = trained_arc / len(theirs), (len(ours), len(theirs))
    order = np.argsort(ours, kind="stable")
    turn = (start - trained_start + np.pi) % TURN - np.pi
    spare = 0 if fixed_size else 1 + len(theirs) // 100
    if abs(views[0] - views[1]) > spare or abs(arc - trained_arc) > (spare + 0.5) * step:
        words = "{} views over {:.0f} degrees".format
        found, wanted = (words(count, np.degrees(span)) for count, span in zip(views, (arc, trained_arc), strict=True))
        raise InputError(f"the weights are for {wanted}, and the scan has {found}")
    within = theirs.clip(max=ours.max())
    nearest = ours[order][np.interp(within, ours[order], np.arange(len(ours))).round().astype(int)]
    if np.abs(nearest - within).max() > (0.05 if fixed_size else 0.75) * step:
        raise InputError("the scan's views are not spaced as those that the weights were trained for")
    if views[0] == views[1]:
        order = order[np.argsort(np.argsort(theirs, kind="stable"))]
    # With views from all sides no direction is special, and the operator can take the turn without interpolating.
    return order, float(turn) if fixed_size or trained_arc < np.pi - step / 2 else 0.0


def _along_arc(angles: Array) -> tuple[Array, float, float]:
    """Each view's angle from the first, then that first angle, and the arc. A full turn begins at 0."""
    _, start, arc = view_shares(angles, TURN)
    passed = (angles - (start := -1e-6 if arc == TURN else start)) % TURN
    return passed - passed.min(), start + passed.min(), arc


def _rotation(angle: float) -> Array:
    """Row vectors times this turn by minus the angle about z."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _distance(geometry: Geometry) -> float:
    return float(np.hypot(*geometry.source.T[:2]).mean())


def _fan_degrees(geometry: Geometry) -> float:
    half_width = geometry.columns * geometry.pixel_at_axis_mm[1] / 2
    return float(np.degrees(2 * np.arctan(half_width / _distance(geometry)))) if geometry.beam == "fan" else 0.0
