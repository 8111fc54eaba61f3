"""What the report says and shows of an alignment."""

from dataclasses import replace

import numpy as np
import xarray as xr

from tomoloom import Array, Chart, Curve, Geometry, Outputs, Pictures, Value
from tomoloom_plugins.preprocess.correct.alignment.choice import Alignment
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.correct.pictures import close_up, close_up_grid
from tomoloom_plugins.preprocess.pose import ACROSS, UP, Pose
from tomoloom_plugins.preprocess.projections import Projections

# Plain choices.
_LEAST_SHOWN_PIXELS = 0.25  # a center that moves less gets no pictures
_DRIFT_OVER_CHANCE = 4.5  # jitter alone has a slow part of about 3 times its size, over the root of the views' number


def alignment_facts(alignment: Alignment, corrected: Geometry) -> Outputs:
    pose = alignment.pose
    outputs: Outputs = {}
    if pose.roll:
        outputs["roll_deg"] = Value(np.degrees(pose.roll))
    if pose.lean:
        outputs["lean_deg"] = Value(np.degrees(pose.lean))
    if pose.shifts.any():
        outputs |= _motion_facts(pose.shifts / corrected.pixel_at_axis_mm, alignment.drift / corrected.pixel_at_axis_mm)
    return outputs


def _motion_facts(shifts: Array, drift: Array) -> Outputs:
    """Both are in pixels."""
    views = list(range(len(shifts)))
    curves = [Curve(name, views, shifts[:, column].tolist()) for name, column in (("up", UP), ("across", ACROSS))]
    outputs: Outputs = {
        "view_shifts": xr.DataArray(shifts, dims=("angle", "up_and_across"), attrs={"units": "pixel"}),
        "motion_chart": Chart("How the shadow moved", "view", "pixels", curves),
    }
    if jitter := (shifts - drift).std(axis=0).max():
        outputs["jitter_pixels"] = Value(jitter)
    if drift.std(axis=0).max() > _DRIFT_OVER_CHANCE * jitter / np.sqrt(len(shifts)):
        outputs["drift_pixels"] = Value(np.hypot(*np.ptp(drift, axis=0)))
    return outputs


def alignment_pictures(scan: CoarseScan, pose: Pose, stated: Geometry) -> dict[str, Pictures]:
    """For each correction, the scan with all the others, and with it too. `scan` is the one that was fitted."""
    stated_center = (stated.center - scan.whole.geometry.center) * stated.pixel_at_axis_mm[1]
    withouts = {}
    if abs(pose.center - stated_center) > _LEAST_SHOWN_PIXELS * stated.pixel_at_axis_mm[1]:
        withouts["center", "The center"] = replace(pose, center=stated_center)
    if pose.roll:
        withouts["roll", "The detector's roll"] = replace(pose, roll=0)
    if pose.lean:
        withouts["lean", "The axis' lean, or the detector's height"] = replace(pose, lean=0)
    if pose.shifts.any():
        withouts["motion", "Motion"] = replace(pose, shifts=np.zeros_like(pose.shifts))
    if not withouts:
        return {}

    def coarse_image(pose: Pose) -> Array:
        some = replace(pose, shifts=pose.shifts[scan.numbers])
        posed = some.applied(Projections(scan.geometry, lambda views, rows: scan.data[views, rows]))
        return replace(scan, data=posed[:, :], geometry=posed.geometry).image

    image = coarse_image(pose)
    changes = (np.abs(coarse_image(without) - image) for without in withouts.values())
    change = np.sum([item / (item.mean() + 1e-30) for item in changes], axis=0)
    grid = close_up_grid(change, scan.geometry.grid, scan.whole.geometry)
    after = close_up(pose.applied(scan.whole), grid)
    return {
        f"{name}_pictures": Pictures.of(title, {"Before": close_up(without.applied(scan.whole), grid), "After": after})
        for (name, title), without in withouts.items()
    }
