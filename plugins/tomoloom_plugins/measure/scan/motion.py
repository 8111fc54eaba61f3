"""Names the likeliest cause of views that disagree with each other."""

from dataclasses import replace
from typing import Any

import numpy as np

from tomoloom import Array, Doubt, Geometry
from tomoloom_plugins.measure.scan.centroid import centroid_stray
from tomoloom_plugins.measure.scan.facing import Facing
from tomoloom_plugins.measure.scan.jumps import Jumps
from tomoloom_plugins.measure.scan.opposite import Disagreement, ends_disagreement, opposite_disagreement
from tomoloom_plugins.measure.scan.rays import Rays, central_sinograms
from tomoloom_plugins.measure.scan.rise import rise_in
from tomoloom_plugins.measure.scan.turning import asymmetry_without_turning, true_half_turn

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
# Lengths are in voxels. A steady drift of 1.5 blurs as much as shaking with a standard deviation of 0.43.
_MOST_DRIFT = 1.1
_MOST_SLIP = 1.35
_MOST_SHAKING = 0.4
_MOST_WANDER = 1  # between opposite views
_MOST_CENTER_ERROR = 0.8
_MOST_UNLIKENESS = 0.1
_MOST_ASYMMETRY = 0.005
_MOST_TURNING_MISMATCH = 0.2
_MOST_ENDS_MISMATCH = 0.05
_SEAM_VIEWS = 4  # on each side

_DRIFT_PER_STRAY = 12  # in half a turn, a steady drift strays from the best sine by a twelfth of its length
_WANDER_PER_STRAY = 2  # opposite views stray in opposite ways, at most

_INCONSISTENT = (
    "Opposite views disagree, so no one object fits the data. The likeliest causes are wrong angles or distances,"
    " a stage that stood still and repeated views, a horizontal or leaning axis, and a part that moved or changed."
)


def disagreement_doubts(data: Any, runs: list[Any], geometry: Geometry) -> dict[str, Doubt]:
    """At most one. `runs` are those of a `ScanSample`."""
    height, width = geometry.pixel_at_axis_mm
    voxels_per_row = min(height / geometry.grid.voxel_mm[0], 1)
    voxels_per_column = min(width / geometry.grid.voxel_mm[2], 1)
    up = _jumps(runs, "by_row")
    across = _jumps(runs, "by_column")
    if sudden := _sudden_motion(up, voxels_per_row) or _sudden_motion(across, voxels_per_column):
        return _motion(sudden)
    if not geometry.is_circular:
        return {}

    rays = Rays(geometry)
    sinograms = central_sinograms(data, geometry)
    # Unlike the runs, these have every view, and in the order of their angles.
    in_plane = Jumps.between(rays.as_measured(sinograms[-1], rays.offsets), rays.angles, rays.views)
    if sudden := _sudden_motion(in_plane, voxels_per_column):
        return _motion(sudden)
    bands = Facing.in_bands(sinograms, rays)
    if asymmetry_without_turning(bands) > _MOST_ASYMMETRY:
        text = "Every view repeats the first, although the object is not round: the stage did not turn."
        return {"repeated_views": Doubt(text, "scan")}
    if half_turn := true_half_turn(bands):
        text = (
            f"The views mirror each other after about {np.degrees(half_turn):.0f} degrees, not after 180."
            " Check the angles, and whether the part can twist in its holder."
        )
        return {"inconsistent": Doubt(text, "scan")}
    stray = centroid_stray(sinograms, rays)
    if rays.is_closed:
        found = opposite_disagreement(bands, geometry.columns)
        # A part that sways can be back in its place for each opposite view.
        found = replace(found, wander=max(found.wander, _WANDER_PER_STRAY * stray))
    else:
        found = replace(ends_disagreement(bands, geometry.columns), drift_along=_DRIFT_PER_STRAY * stray)
    if found.unlikeness > _MOST_UNLIKENESS:
        return {"inconsistent": Doubt(_INCONSISTENT, "scan")}
    sideways = max(abs(found.drift_across), _seam_jump(runs, "by_column", across.usual))
    rise = _seam_jump(runs, "by_row", up.usual) if rays.is_closed else rise_in(runs, geometry)
    drift = np.hypot(voxels_per_column * np.hypot(sideways, found.drift_along), voxels_per_row * rise)
    if drift > _MOST_DRIFT:
        return _motion(f"it drifted by about {drift:.1f} voxels, unless the angles are off")
    return _lesser_doubts(found, voxels_per_column, geometry)


def _lesser_doubts(found: Disagreement, voxels_per_column: float, geometry: Geometry) -> dict[str, Doubt]:
    if voxels_per_column * found.wander > _MOST_WANDER:
        return _motion(f"it wandered by about {voxels_per_column * found.wander:.1f} voxels")
    if voxels_per_column * abs(found.center) > _MOST_CENTER_ERROR:
        text = (
            f"The axis lies near column {geometry.center + found.center:.1f}, not at {geometry.center:.1f}, which blurs"
            " the image. Put `find_center` before the reconstruction, or give the right center."
        )
        return {"wrong_center": Doubt(text, "scan")}
    if found.turning_mismatch > _MOST_TURNING_MISMATCH or found.ends_mismatch > _MOST_ENDS_MISMATCH:
        return {"inconsistent": Doubt(_INCONSISTENT, "scan")}
    return {}


def _motion(how: str) -> dict[str, Doubt]:
    text = f"The part moved during the scan: {how}. That blurs small defects away. Hold it firmly, or let it settle."
    return {"motion": Doubt(text, "scan")}


def _jumps(runs: list[Any], profile: str) -> Jumps:
    return Jumps.joined([Jumps.between(getattr(run, profile), run.angles, run.views) for run in runs])


def _sudden_motion(jumps: Jumps, voxels_per_pixel: float) -> str | None:
    """In words."""
    shaking = voxels_per_pixel * jumps.shaking
    if shaking > _MOST_SHAKING:
        return f"it shook by about {shaking:.1f} voxels from view to view"
    sizes = voxels_per_pixel * jumps.clear(jumps.usual)
    if sizes.max(initial=0) > _MOST_SLIP:
        return f"it slipped by about {sizes.max():.1f} voxels before view {jumps.views[sizes.argmax()]}"
    return None


def _seam_jump(runs: list[Any], profile: str, usual: float) -> float:
    """From the last view on to the first, if the one leads to the other. It is all that the object has drifted."""

    def across_seam(name: str) -> Array:
        return np.concatenate([getattr(runs[-1], name)[-_SEAM_VIEWS:], getattr(runs[0], name)[:_SEAM_VIEWS]])

    jumps = Jumps.between(across_seam(profile), across_seam("angles"), across_seam("views"))
    return float(jumps.clear(usual)[jumps.views == 0].sum())
