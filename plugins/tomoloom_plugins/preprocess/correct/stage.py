"""The base of the stages that fit corrections on a coarse copy of a scan, and then stream the corrected views."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import PrivateAttr

from tomoloom import Access, Geometry, Note, Outputs, Scene, Stage, Streamed, Value, like
from tomoloom.formats import THICKNESS
from tomoloom.inversion import ScanSample
from tomoloom.operators import circles_of, view_shares
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan, coarse_bytes
from tomoloom_plugins.preprocess.correct.correction import Correction
from tomoloom_plugins.preprocess.correct.rings import rings_found, without_rings
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.pose import Pose
from tomoloom_plugins.preprocess.projections import Projections
from tomoloom_plugins.preprocess.rings.survey import survey_bytes

_LEAST_ARC_RAD = np.radians(175)  # under it, a scan has the doubt `limited_angle`
_COARSE_COPIES = 10  # that a fit may hold
_BLOCK_COPIES = 9  # while a block of views is corrected


class Correcting(Stage):
    aligns: ClassVar[tuple[Literal["axis", "motion"], ...]] = ()
    """What it seeks in the geometry, before any other correction. With either, it finds the center too."""
    removes_rings: ClassVar[bool] = False
    """If the scan has any."""

    def corrections(self) -> list[type[Correction]]:
        """In the order in which they are fitted and applied."""
        return []

    def phases(self, scene: Scene) -> list[Stage]:
        scene.line_integrals()
        if self.aligns and len(circles_of(scene["geometry"])) > 1:
            return [*FindCenter().phases(scene), _LeaveAlone()]
        if not scene["geometry"].is_circular:
            return [_LeaveAlone()]
        return [self, _Apply(of=self)]

    def describe(self, scene: Scene) -> Outputs:
        of_axis: Outputs = {"geometry": scene["geometry"], "center": Value()} if self.aligns else {}
        return {**of_axis, "reprojection_residual_percent": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        for_center = FindCenter().memory(scene, block_bytes, thickness) if self.aligns else 0
        for_rings = survey_bytes(scene["data"].shape, THICKNESS) if self.removes_rings else 0
        return max(_COARSE_COPIES * coarse_bytes(scene["geometry"]), for_center, for_rings)

    def run(self, scene: Scene, geometry: Geometry) -> Outputs:
        from tomoloom_plugins.preprocess.correct.alignment.aligning import aligned_scan

        can_be_fitted = _can_be_fitted(scene)
        outputs: Outputs = {}
        if self.aligns:
            scan, outputs = aligned_scan(scene, self.aligns if can_be_fitted else ())
        else:
            scan = CoarseScan.of(Projections.of(scene["data"], geometry))
        if self.removes_rings and can_be_fitted:  # only the center tells a ring from a pin on the axis
            outputs |= rings_found(Projections.of(scene["data"], scan.whole.geometry))
        for kind in self.corrections() if can_be_fitted else []:
            correction = kind.fitted(scan)
            if correction is None:
                continue
            corrected = correction.on_coarse(scan)
            if correction.improves(scan, corrected):
                outputs |= correction.stored() | correction.findings()
                outputs[f"{kind.name}_pictures"] = correction.pictures(scan, corrected)
                scan = corrected
        return outputs | {"reprojection_residual_percent": Value(100 * scan.disagreement)}


def _can_be_fitted(scene: Scene) -> bool:
    """A fit would take views that are spoiled, or the streaks of missing ones, for the faults that it seeks."""
    shares, _, _ = view_shares(scene["geometry"].angles, np.pi)
    return shares.sum() > _LEAST_ARC_RAD and not ScanSample(scene).explains_disagreement({})


class _Apply(Stage):
    """It reads the views by itself, since only the fit tells which rows each corrected one is made from."""

    name = "correct"
    of: Correcting
    _corrected: Projections | None = PrivateAttr(None)

    def access(self) -> Access:
        return Streamed(reports=False)

    def describe(self, scene: Scene) -> Outputs:
        changes = self._kept(scene) or any(_is_own(name, scene) for name in ("stripes", "roll_deg", "view_shifts"))
        return {"data": like(scene["data"], **scene["data"].attrs)} if changes else {}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BLOCK_COPIES * block_bytes

    def run(self, scene: Scene, block: slice, rows: slice) -> Outputs:
        if self._corrected is None:
            whole = Projections.of(scene["data"], scene["geometry"])
            if _is_own("stripes", scene):
                whole = without_rings(whole, scene)
            whole = _stored_pose(scene).resampled(whole)
            for kind in self._kept(scene):
                whole = kind.restored(scene).on_whole(whole)
            self._corrected = whole
        return {"data": self._corrected[block, rows]}

    def __getstate__(self) -> dict[str, object]:
        """Each worker loads the corrections for itself."""
        return {**super().__getstate__(), "__pydantic_private__": {"_corrected": None}}

    def _kept(self, scene: Scene) -> list[type[Correction]]:
        return [kind for kind in self.of.corrections() if _is_own(kind.stored_names()[0], scene)]


def _is_own(name: str, scene: Scene) -> bool:
    """Whether this step gave it, and not an earlier one."""
    return scene.came_with(name, "reprojection_residual_percent")


def _stored_pose(scene: Scene) -> Pose:
    """What of it moves pixels. The rest is in the geometry."""
    geometry = scene["geometry"]
    shifts = scene["view_shifts"].values if _is_own("view_shifts", scene) else np.zeros((geometry.shape[0], 2))
    roll_deg = scene["roll_deg"].value if _is_own("roll_deg", scene) else 0
    return Pose(shifts * geometry.pixel_at_axis_mm, roll=np.radians(roll_deg))


class _LeaveAlone(Stage):
    name = "correct"

    def describe(self, scene: Scene) -> Outputs:
        return {"not_corrected": Note("")}

    def run(self) -> Outputs:
        return {
            "not_corrected": Note("Only a scan of one circle can be corrected, so no faults were sought in this one.")
        }
