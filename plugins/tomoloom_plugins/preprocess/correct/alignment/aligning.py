"""From a scene to its aligned views: the center first, then all else that the views show."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tomoloom import Doubt, Geometry, InputError, Outputs, Scene, Value, data_template
from tomoloom.inversion import ScanSample
from tomoloom.operators import full_field, is_whole_turn, source_row
from tomoloom_plugins.preprocess.center.axis import Axis
from tomoloom_plugins.preprocess.correct.alignment.findings import alignment_facts, alignment_pictures
from tomoloom_plugins.preprocess.correct.alignment.matching import Matching
from tomoloom_plugins.preprocess.correct.alignment.search import Fault, aligned, copies_to_fit
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.pose import Pose
from tomoloom_plugins.preprocess.projections import Projections

# Plain choices.
_STATED_CENTER_PIXELS = 0.25  # a stated center that is this near to the one found stays
_CONFIRMING_PIXELS = 0.75  # of the coarse scan, within which two estimates of the center agree


def aligned_scan(scene: Scene, faults: Collection[Fault]) -> tuple[CoarseScan, Outputs]:
    """With no faults to seek, it only finds the center."""
    try:
        found = _centered(scene)
    except InputError as failure:
        return _centered_after_motion(scene, faults, failure)
    scan, outputs = _aligned(scene, found["geometry"], faults)
    return scan, found | outputs


def _centered(scene: Scene) -> dict[str, Any]:
    """The outputs of `find_center`. A stated center stands unless the views agree better with another."""
    stated = scene["geometry"]
    as_stated = {"geometry": stated, "center": Value(stated.center)}
    try:
        found = FindCenter(tilt=False).centered(scene)
    except InputError:
        if not stated.center_known:
            raise
        return as_stated
    return found | as_stated if stated.center_known and not _is_better(found["center"].value, scene) else found


def _centered_after_motion(scene: Scene, faults: Collection[Fault], failure: InputError) -> tuple[CoarseScan, Outputs]:
    """Shaking can hide the center. It is then fitted with the motion, and the corrected views must confirm it."""
    stated = scene["geometry"]
    if "motion" not in faults:
        raise failure
    scan, outputs = _aligned(scene, stated.with_center(_guessed_center(scene)), faults)
    if "view_shifts" not in outputs or any(isinstance(fact, Doubt) for fact in outputs.values()):
        raise failure
    corrected = {"data": data_template(scan.geometry, "line_integrals").copy(data=scan.data), "geometry": scan.geometry}
    try:
        center = FindCenter(tilt=False).centered(Scene().updated(corrected))["center"].value
    except InputError:
        raise failure from None
    if abs(center - scan.geometry.center) > _CONFIRMING_PIXELS:
        raise failure
    return scan, outputs


def _guessed_center(scene: Scene) -> float:
    stated: Geometry = scene["geometry"]
    with suppress(InputError):
        if is_whole_turn(stated.angles):
            return Axis(Projections.of(scene["data"], stated)).center_of_mean_view()
    return stated.center


def _is_better(center: float, scene: Scene) -> bool:
    stated = scene["geometry"]
    if abs(center - stated.center) < _STATED_CENTER_PIXELS:
        return False
    if not is_whole_turn(stated.angles) and ScanSample(scene).is_truncated():  # neither test can then be trusted
        return False
    matching = Matching.of(CoarseScan.of(Projections.of(scene["data"], stated.with_center(center))))
    pose = Pose(np.zeros((len(matching.scan.numbers), 2)))
    as_stated = replace(pose, center=(stated.center - center) * stated.pixel_at_axis_mm[1])
    return matching.compared(pose).mismatch < matching.compared(as_stated).mismatch


def _aligned(scene: Scene, centered: Geometry, faults: Collection[Fault]) -> tuple[CoarseScan, Outputs]:
    stated = scene["geometry"]
    scan = CoarseScan.of(Projections.of(scene["data"], centered))
    copies = copies_to_fit(scan) if faults else []
    if not copies:
        return scan, {}
    alignment, doubts = aligned(copies, faults, ScanSample(scene.updated({"geometry": centered})).is_truncated())
    pose = alignment.pose
    outputs: Outputs = {**doubts, **alignment_pictures(copies[min(1, len(copies) - 1)], pose, stated)}
    if not (pose.center or pose.lean or pose.moves_pixels):
        return scan, outputs

    geometry = full_field(_recentered(pose.applied(scan.whole), scan.factors[1]))
    outputs |= {"geometry": geometry, "center": Value(geometry.center), **alignment_facts(alignment, geometry)}
    if pose.lean and stated.beam == "cone":
        outputs["source_row"] = Value(source_row(geometry))
    return CoarseScan.of(pose.resampled(replace(scan.whole, geometry=geometry))), outputs


def _recentered(corrected: Projections, coarse_columns: int) -> Geometry:
    """In a whole turn, opposite rays give the center more exactly than a fit to a coarse copy does."""
    geometry = corrected.geometry
    if not is_whole_turn(geometry.angles):
        return geometry
    try:
        center = Axis(corrected).find_center().center
    except InputError:
        return geometry
    is_confirmed = abs(center - geometry.center) < _CONFIRMING_PIXELS * coarse_columns
    return geometry.with_center(center) if is_confirmed else geometry
