"""Brings a scan into the frame that a network was trained in, and the network's images back onto the scan's grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.learn.card import Card
from tomoloom.learn.folds import is_held_out
from tomoloom.learn.slices import require_slices, sinograms_of, source_distance, stacked
from tomoloom.operators.coverage import TURN, view_shares
from tomoloom.operators.geometry import Geometry
from tomoloom.operators.grid import Grid
from tomoloom.operators.sampling import mean_of_groups

_JUST_BEFORE_ZERO = -1e-6  # radians; a view that rounding puts under 0 is still the first
_SAME_PLACE = 1e-4  # pixels; grids that agree this well need no interpolation


class _Tolerances(NamedTuple):
    """How far a scan may differ from the training's. They are plain choices, listed in docs/stages.md."""

    spare_views: int
    view_steps: float
    """How far a view may be from a trained one, in steps between views."""
    columns_share: float
    center_columns: float
    fan_share: float

    @classmethod
    def of(cls, trained: Geometry, fixed_size: bool) -> Self:
        if fixed_size:
            return cls(spare_views=0, view_steps=0.05, columns_share=0, center_columns=0.25, fan_share=0.01)
        return cls(
            spare_views=1 + len(trained.angles) // 100,
            view_steps=0.75,
            columns_share=0.06,
            center_columns=0.05 * trained.columns,
            fan_share=0.2,
        )


class _Arc(NamedTuple):
    """The stretch of the circle that a scan's views cover, in radians."""

    start: float
    length: float
    offsets: Array
    """Each view's angle from the start."""

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        _, start, length = view_shares(geometry.angles, TURN)
        if length == TURN:
            start = _JUST_BEFORE_ZERO
        offsets = (geometry.angles - start) % TURN
        return cls(start + offsets.min(), length, offsets - offsets.min())

    @property
    def views(self) -> int:
        return len(self.offsets)

    @property
    def step(self) -> float:
        return self.length / self.views

    @property
    def is_limited(self) -> bool:
        return self.length < np.pi - self.step / 2

    def __str__(self) -> str:
        return f"{self.views} views over {np.degrees(self.length):.0f} degrees"


@dataclass(frozen=True)
class Placement:
    """How a scan is sorted, binned, turned and scaled so that it looks like those of the training."""

    geometry: Geometry
    """One slice of the scan's own rays after all that, with the network's grid."""
    order: Array
    binning: int
    turn: float
    zoom: float
    """The scan's lengths over the network's."""

    @classmethod
    def of(cls, scan: Geometry, card: Card) -> Self:
        """Raises if the scanner is unlike the one that the weights are for."""
        assert card.geometry
        trained = card.geometry.build()
        require_slices(scan)
        if scan.beam != trained.beam:
            raise InputError(f"the weights are for a {trained.beam} beam, and this is a {scan.beam} beam")
        fixed_size = any(part.fixed_size for part in card.network.parts())
        tolerances = _Tolerances.of(trained, fixed_size)

        arc = _Arc.of(scan)
        trained_arc = _Arc.of(trained)
        order = _matching_order(arc, trained_arc, tolerances)
        binning = max(1, round(scan.columns / trained.columns))
        binned = stacked(scan, 1).views(order).binned(1, binning)
        if abs(binned.columns / trained.columns - 1) > tolerances.columns_share:
            raise InputError(
                f"the weights are for {trained.columns} columns or a multiple, and the scan has {scan.columns}"
            )
        _require_same_axis_and_fan(binned, trained, binning, tolerances)

        # With views from all sides no direction is special, and the operator can take the turn without interpolating.
        turn = 0.0
        if fixed_size or trained_arc.is_limited:
            turn = float((arc.start - trained_arc.start + np.pi) % TURN - np.pi)
        zoom = binned.pixel_at_axis_mm[1] / trained.pixel_at_axis_mm[1]
        return cls(_in_frame(binned, trained.grid, turn, zoom), order, binning, turn, zoom)

    def sinograms(self, data: Array, geometry: Geometry, hardening: Sequence[float] = ()) -> Array:
        """Some of the scan's slices as (slice, angle, column), as the network's scanner would have measured them.

        `hardening` holds the coefficients of the powers from 2 upward, in a polynomial that corrects the data first.
        """
        sinograms = sinograms_of(data, geometry)
        if not np.isfinite([sinograms.min(), sinograms.max()]).all():
            raise InputError("the data hold NaN or infinity: put normalize before it, which repairs them")
        if hardening:
            sinograms = np.polynomial.polynomial.polyval(sinograms, np.array([0, 1, *hardening], np.float32))
        return mean_of_groups(sinograms[:, self.order], 1, self.binning)

    def views_to_hold_out(self) -> Array:
        """A mask of evenly spread views or, of a limited arc, its last ones: what lies beyond is hard to tell."""
        arc = _Arc.of(self.geometry)
        is_held = is_held_out(arc.views, 0)
        if arc.is_limited:
            return arc.offsets >= np.sort(arc.offsets)[-is_held.sum()]
        return is_held

    def resampled(self, images: Array, grid: Grid, order: int = 3) -> Array:
        """The network's (..., y, x) images on a grid of the scan's, by splines of this order."""
        from scipy.ndimage import affine_transform

        own = self.geometry.grid
        rotation = _rotation(self.turn)[1::-1, 1::-1].T  # of (y, x)
        mm_to_indices = rotation / self.zoom / np.reshape(own.voxel_mm[1:], (2, 1))
        matrix = mm_to_indices * grid.voxel_mm[1:]
        offset = mm_to_indices @ grid.corners[0, 1::-1] - own.corners[0, 1::-1] / own.voxel_mm[1:]
        is_identity = np.allclose(np.c_[matrix, offset], np.eye(2, 3), atol=_SAME_PLACE)
        if is_identity and grid.shape[1:] == own.shape[1:]:
            return images
        planes = [
            affine_transform(plane, matrix, offset, grid.shape[1:], order=order, mode="grid-constant")
            for plane in images.reshape(-1, *images.shape[-2:])
        ]
        return np.reshape(planes, (*images.shape[:-2], *grid.shape[1:]))


def _matching_order(scan: _Arc, trained: _Arc, tolerances: _Tolerances) -> Array:
    """The order that lists the scan's views as the trained ones are listed. Raises if they do not match."""
    has_other_count = abs(scan.views - trained.views) > tolerances.spare_views
    has_other_arc = abs(scan.length - trained.length) > (tolerances.spare_views + 0.5) * trained.step
    if has_other_count or has_other_arc:
        raise InputError(f"the weights are for {trained}, and the scan has {scan}")

    order = np.argsort(scan.offsets, kind="stable")
    rising = scan.offsets[order]
    wanted = trained.offsets.clip(max=rising[-1])
    nearest = np.interp(wanted, rising, np.arange(scan.views)).round().astype(int)
    if np.abs(rising[nearest] - wanted).max() > tolerances.view_steps * trained.step:
        raise InputError("the scan's views are not spaced as those that the weights were trained for")

    if scan.views != trained.views:
        return order
    trained_ranks = np.argsort(np.argsort(trained.offsets, kind="stable"))
    return order[trained_ranks]


def _require_same_axis_and_fan(binned: Geometry, trained: Geometry, binning: int, tolerances: _Tolerances) -> None:
    shift = abs(_axis_offset(binned) - _axis_offset(trained))
    if shift > tolerances.center_columns:
        raise InputError(f"the axis is {shift * binning:.3g} columns from where the weights expect it")
    fan = _fan_degrees(binned)
    trained_fan = _fan_degrees(trained)
    if abs(fan - trained_fan) > tolerances.fan_share * trained_fan:
        raise InputError(f"the weights are for a fan of {trained_fan:.3g} degrees, and the scan's has {fan:.3g}")


def _in_frame(scan: Geometry, grid: Grid, turn: float, zoom: float) -> Geometry:
    """The scan's rays, turned back and shrunk by the zoom, about the network's grid."""
    into_frame = _rotation(turn) / [zoom, zoom, 1]
    source = scan.source @ into_frame
    if scan.beam == "parallel":
        source *= zoom  # it is then a direction, which keeps its length
    moved = replace(scan, grid=grid, source=source, detector=scan.detector @ into_frame, u=scan.u @ into_frame)
    return stacked(moved, 1)


def _rotation(angle: float) -> Array:
    """Row vectors times this turn by minus the angle about z."""
    cos = np.cos(angle)
    sin = np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _axis_offset(geometry: Geometry) -> float:
    """From the detector's middle, in columns."""
    return geometry.center - (geometry.columns - 1) / 2


def _fan_degrees(geometry: Geometry) -> float:
    if geometry.beam != "fan":
        return 0.0
    half_width = geometry.columns * geometry.pixel_at_axis_mm[1] / 2
    return float(np.degrees(2 * np.arctan(half_width / source_distance(geometry))))
