"""Finds the rays that a scan lacks: at some angles, between its views, or beside its detector."""

from math import ceil
from typing import Any

import numpy as np

from tomoloom.base.types import Array
from tomoloom.inversion.faults.runs import Run
from tomoloom.operators.circular import missing_wedge_deg, source_distance
from tomoloom.operators.coverage import TURN, detector_sides, is_offset_scan, view_shares
from tomoloom.operators.geometry import Beam, Geometry, Grid
from tomoloom.operators.sampling import mean_of_groups
from tomoloom.plugin.facts import Doubt

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_LEAST_ARC_DEG = 175
_LEAST_VIEWS_PER_VOXEL = 1 / 8  # in half a turn, for each voxel across the object; pi / 2 would leave no streak at all
_FEW_VIEWS = 12  # under so many, twice that is needed
_SHADOW = 0.1  # of the darkest column; a darker one is in the object's shadow

# In line integral, at the detector's edge.
_CLEAR_SHADOW = 0.15
_CLEAR_CHANGE = 0.05  # from view to view
_FULL_CONTRAST = 0.6  # for an object whose shadow is fainter than this, both are less in proportion
_EDGE_OVER_NOISE = 4
_FAINT = 0.15  # a material is faint if a path across the whole field gives less than this,
_FAINT_SHARE = 0.25  # and it has less than this share of the densest material's attenuation
_FIXTURE_SHARE = 0.5  # a fixture has less than this share of the part's,
_DENSEST_FIXTURE = 1.5  # and gives less than this across the field, as 65 mm of plastic do

_SLICE_COLUMNS = 96
_SLICE_VIEWS = 200
_RIM = (0.45, 0.49)  # from the axis, in widths of the field
_RIM_PERCENTILE = 98
_WHOLE_SHARE = 0.25  # of the highest line integral at the edge; a row with less there is whole
_HOLLOW_SHARE = 0.98
_BLURRED_ROWS = 3
_THINNEST = 0.03  # of the field's width; a shorter path through the material that is cut off is no shadow
_HULL_VIEWS = 30
_LIT_SHARE = 0.05  # of those


def angle_doubts(runs: list[Run], geometry: Geometry) -> dict[str, Doubt]:
    shares, _, _ = view_shares(geometry.angles, np.pi)
    _, _, arc = view_shares(geometry.angles, TURN)
    covered_deg = np.degrees(min(arc, shares.sum()))
    views_per_half_turn = len(geometry.angles) * np.pi / max(arc, np.pi)
    width = _object_voxels(runs, geometry)
    if covered_deg < _LEAST_ARC_DEG:
        text = f"The views cover only {covered_deg:.0f} degrees, which leaves streaks and low attenuations."
        return {"limited_angle": Doubt(text, "scan")}
    least_views = max(_LEAST_VIEWS_PER_VOXEL * width, min(2 * _LEAST_VIEWS_PER_VOXEL * width, _FEW_VIEWS))
    if views_per_half_turn < least_views:
        text = (
            f"The scan has too few views: {len(geometry.angles)} for an object that is {width:.0f} voxels wide."
            " Streaks can look like defects, and small defects can be lost."
        )
        return {"few_views": Doubt(text, "scan")}
    return {}


def wedge_doubts(runs: list[Run], geometry: Geometry) -> dict[str, Doubt]:
    """Whether the angles have a gap that is narrow, but wide enough to hide a crack."""
    wedge_deg = missing_wedge_deg(geometry.angles, _object_voxels(runs, geometry))
    if not (wedge_deg and geometry.is_circular):
        return {}
    text = f"The views lack a wedge of {wedge_deg:.2g} degrees, which can hide a crack that lies along it."
    return {"limited_angle": Doubt(text, "scan")}


def _object_voxels(runs: list[Run], geometry: Geometry) -> float:
    """The width of its widest shadow."""
    profiles = np.concatenate([run.by_column for run in runs])
    shadows = profiles - np.minimum(profiles.min(), 0)
    columns = np.sum(shadows > _SHADOW * shadows.max(), axis=1).max()
    return float(columns * min(geometry.pixel_at_axis_mm[1] / geometry.grid.voxel_mm[2], 1))


def truncation_doubts(data: Any, runs: list[Run], geometry: Geometry) -> dict[str, Doubt]:
    if not _is_part_cut_off(data, Run.joined(runs), geometry):
        return {}
    text = "The object is wider than the detector. What lies outside is not seen, and attenuations may be offset."
    return {"truncated": Doubt(text, "scan")}


def slices_bytes(geometry: Geometry) -> int:
    """The memory that `truncation_doubts` adds: for the slices and their hull, and for filtering the sinograms."""
    views, _, columns = geometry.shape
    return 8 * 24 * min(columns, _SLICE_COLUMNS) ** 2 + 4 * 32 * min(views, _SLICE_VIEWS) * columns


def _is_part_cut_off(data: Any, sample: Run, geometry: Geometry) -> bool:
    """What the detector's edges cut may also be a fixture: a faint material, or a lighter one under or over the part.

    To tell, three rows that are cut and one that is whole are reconstructed coarsely, each as a slice of its own.
    """
    from tomoloom.operators.analytic.reconstruction import fbp

    surround = _surround(sample, geometry)
    edges = _outer_edges(sample, geometry) - surround
    highest, change = _at_edges(edges, _darkest(sample))
    is_cut = highest > 0
    if not is_cut.any():
        return False
    if not geometry.is_circular:
        return True
    row_sums = sample.by_row.mean(axis=0)
    is_whole = ~is_cut & (edges.mean(axis=(0, 2)) < _WHOLE_SHARE * highest.max())
    fullest_cut_row = np.where(is_cut, row_sums, -np.inf).argmax()
    fullest_whole_row = np.where(is_whole, row_sums * _clearance(is_cut, geometry), -np.inf).argmax()
    sinograms, planes = _planes(data, [highest.argmax(), change.argmax(), fullest_cut_row, fullest_whole_row], geometry)
    sinograms -= surround
    slices = fbp(sinograms, planes, "hann", method="direct")

    _, y, x = planes.grid.axes
    radii = np.hypot(x, y[:, None])
    is_rim = (radii > _RIM[0]) & (radii < _RIM[1])
    if not is_rim.any():  # the detector has only a few columns
        return True
    cut_off = np.percentile(slices[:-1, is_rim], _RIM_PERCENTILE, axis=1).max()
    if cut_off < min(_FAINT, _FAINT_SHARE * slices.max()):
        return False
    if cut_off > _DENSEST_FIXTURE:
        return True
    is_material = (slices[-1] > cut_off / 2) & _hull(sinograms[:, -1] > _THINNEST * cut_off, planes)
    if not (is_whole.any() and is_material.any()):
        return True
    return bool(cut_off > _FIXTURE_SHARE * np.median(slices[-1][is_material]))


def _surround(sample: Run, geometry: Geometry) -> float:
    """The line integral of a tube about the whole field, or of air that reads low. It is 0 if there is neither.

    In the emptiest row, both are as dark at the detector's edges as between them. A solid body is darker between.
    """
    means = sample.by_row.mean(axis=0) / geometry.columns
    emptiest = means.argmin()
    level = float(means[emptiest])
    is_hollow = sample.edges[:, emptiest].mean() > _HOLLOW_SHARE * level
    return level if is_hollow and 0 < level < _darkest(sample) / 2 else 0


def _clearance(is_cut: Array, geometry: Geometry) -> Array:
    """For each row, from 0 to 1: in a cone, the near side of a fixture shades the rows beside those that it fills."""
    from scipy.ndimage import distance_transform_edt

    shaded_rows = _BLURRED_ROWS + geometry.cone_slope * geometry.columns / 2
    return np.minimum(distance_transform_edt(~is_cut) / shaded_rows, 1) ** 2


def _hull(is_shadow: Array, planes: Geometry) -> Array:
    """The voxels of a slice that lie in the shadow in nearly all views. Beam hardening fills the rest with a haze."""
    _, y, x = planes.grid.axes
    points = np.stack(np.broadcast_arrays(x, y[:, None], 0), axis=-1).reshape(-1, 3)
    views = range(0, len(is_shadow), ceil(len(is_shadow) / _HULL_VIEWS))
    times_lit = np.zeros(len(points))
    for view in views:
        _, (columns,) = planes.views(slice(view, view + 1)).project(points)
        nearest = np.clip(columns.round().astype(int), 0, planes.columns - 1)
        is_seen = np.abs(columns - nearest) < 1
        times_lit += is_seen & ~is_shadow[view, nearest]
    return (times_lit < _LIT_SHARE * len(views)).reshape(len(y), len(x))


def _outer_edges(sample: Run, geometry: Geometry) -> Array:
    """In an offset scan, the edge near the axis is meant to cut the object."""
    if not is_offset_scan(geometry):
        return sample.edges
    return sample.edges[..., :1] if geometry.center > geometry.columns / 2 else sample.edges[..., 1:]


def _at_edges(edges: Array, darkest: float) -> tuple[Array, Array]:
    """For each row, the highest line integral at the detector's edge, and its range. Both are 0 if that is nothing."""
    from scipy.ndimage import uniform_filter

    noise = np.median(np.abs(np.diff(edges, axis=0))) if len(edges) > 1 else 0
    edges = uniform_filter(edges, 3, axes=(0, 1))
    highest = edges.max(axis=(0, 2))
    change = np.ptp(np.maximum(edges, 0), axis=(0, 2))
    contrast = min(darkest / _FULL_CONTRAST, 1)
    margin = _EDGE_OVER_NOISE * noise
    is_cut = (highest > contrast * _CLEAR_SHADOW + margin) | (change > contrast * _CLEAR_CHANGE + margin)
    return np.where(is_cut, highest, 0), np.where(is_cut, change, 0)


def _darkest(sample: Run) -> float:
    """About the highest line integral, were the object's shadow a rectangle."""
    totals = np.maximum(sample.by_row.sum(axis=1), 1e-30)
    by_sums = np.median(sample.by_row.max(axis=1) * sample.by_column.max(axis=1) / totals)
    return float(max(by_sums, _CLEAR_CHANGE))


def _planes(data: Any, rows: list[Any], geometry: Geometry) -> tuple[Array, Geometry]:
    """Coarse sinograms of these rows, and their geometry, in which the field of view is 1 wide."""
    views = slice(None, None, ceil(len(data) / _SLICE_VIEWS))
    by_row = {row: np.asarray(data[views, row], np.float32) for row in set(rows)}
    sinograms = np.nan_to_num(np.stack([by_row[row] for row in rows], axis=1), posinf=0, neginf=0)

    short_side, long_side = detector_sides(geometry.center, geometry.columns)
    pixel = 1 / (2 * long_side if is_offset_scan(geometry) else 2 * max(short_side, 1))
    size = min(geometry.columns, _SLICE_COLUMNS)
    grid = Grid((len(rows), size, size), (pixel, 1 / size, 1 / size))
    beam: Beam = "parallel" if geometry.beam == "parallel" else "fan"
    distance = source_distance(geometry) * pixel  # the detector stands at the axis
    shape = sinograms.shape[1:]
    planes = Geometry.circular(
        beam, geometry.angles[views], shape, (pixel, pixel), geometry.center, distance, distance, grid
    )
    binning = max(round(1 / pixel / size), 1)
    return mean_of_groups(sinograms, 1, binning), planes.binned(1, binning)
