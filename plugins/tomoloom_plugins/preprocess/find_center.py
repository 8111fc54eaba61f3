"""The stage `find_center`."""

from typing import Any

import numpy as np
from pydantic import PositiveFloat

from tomoloom import Access, Array, Blocks, Chart, Geometry, InputError, Outputs, Scene, Stage, Value, like
from tomoloom.formats import THICKNESS
from tomoloom.inversion import ScanSample, each_circle
from tomoloom.operators import full_field
from tomoloom_plugins.preprocess.pose import Pose
from tomoloom_plugins.preprocess.projections import Projections


class FindCenter(Stage):
    """Find the column that the rotation axis projects to. It takes at least 180 degrees of views.

    In half a turn of a parallel beam, the mirrored sinogram must continue the measured one smoothly (Vo et al. 2014),
    and the axis may lie at 15% to 85% of the width. In any other scan, each ray must equal the one that retraces it,
    and for a full turn the axis may lie at 2% to 98%. It fails with a message when no column fits, when two fit equally
    well, or when the angles of a fan or cone beam have the wrong sign. The report plots the mismatch for every column.

    With 16 rows or more, the center is found in up to four bands. If they agree on a tilt of more than 0.4 pixel, the
    projections are turned upright by cubic interpolation, and `tilt_deg`, `center_first_row` and `center_last_row` are
    reported.
    """

    name = "find_center"
    tilt: bool = True
    """Also measure whether the axis leans, and if it does, turn the projections upright."""
    most_tilt_deg: PositiveFloat = 5
    """A larger tilt is refused: wrong angles, or a cone beam taken as parallel, look like one."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Straighten()]

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        if not each_circle(scene)[0]["geometry"].is_circular:
            raise InputError("it needs an upright, circular scan: give geometry.center instead")
        return {"geometry": scene["geometry"], "center": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        views, rows, columns = scene["data"].shape
        sinogram_bytes = 4 * views * columns
        view_bytes = 4 * rows * columns
        return max(40 * sinogram_bytes + 3 * THICKNESS * view_bytes, ScanSample.memory(scene["geometry"]))

    def run(self, scene: Scene) -> Outputs:
        circles = each_circle(scene)
        circle = circles[len(circles) // 2]  # of a stack, the middle one shows the most
        outputs = self.centered(circle)
        outputs |= ScanSample(circle.updated({"geometry": outputs["geometry"]})).axis_doubts()
        if len(circles) > 1:
            outputs["geometry"] = full_field(scene["geometry"].with_center(outputs["center"].value))
        return outputs

    def centered(self, scene: Scene) -> dict[str, Any]:
        """The geometry with its center, and the values that go with it."""
        from tomoloom_plugins.preprocess.center.symmetry import WrongSense

        try:
            return self._found(scene, scene["geometry"])
        except WrongSense:
            raise
        except InputError as failure:
            sample = ScanSample(scene)
            causes = sample.causes(sample.axis_doubts())
            if not causes:
                raise
            raise InputError(f"cannot tell where the axis is in a faulty scan. {causes}") from failure

    def _found(self, scene: Scene, geometry: Geometry) -> Outputs:
        from tomoloom_plugins.preprocess.center.axis import Axis

        axis = Axis(Projections.of(scene["data"], geometry))
        found = axis.find_center()
        center = found.center
        slope = 0.0
        if self.tilt:
            center, slope = axis.find_slope(center)
        labels = ("Opposite views, mirrored about each column", "column", "mismatch")
        outputs: Outputs = {
            "geometry": full_field(geometry.with_center(center)),
            "center": Value(center),
            "center_evidence": Chart.line(*labels, found.candidates.tolist(), found.curve.tolist(), [center]),
        }
        if slope or "tilt_deg" in scene:  # an earlier step's tilt must not stand
            outputs |= self._tilt(geometry, center, slope)
        return outputs

    def _tilt(self, geometry: Geometry, center: float, slope: float) -> Outputs:
        tilt = float(np.degrees(Pose.of_slope(slope, geometry).roll))
        if abs(tilt) > self.most_tilt_deg:
            raise InputError(
                f"the axis seems to lean by {abs(tilt):.0f} degrees, so the angles or the beam are probably wrong. "
                "If it does lean, raise most_tilt_deg"
            )
        to_end = slope * (geometry.rows - 1) / 2
        return {
            "tilt_deg": Value(tilt),
            "center_first_row": Value(center - to_end),
            "center_last_row": Value(center + to_end),
        }


class _Straighten(Stage):
    name = "find_center"

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        leans = "tilt_deg" in scene and scene["tilt_deg"].value
        return {"data": like(scene["data"], **scene["data"].attrs)} if leans else {}

    def run(self, data: Array, scene: Scene, block: slice, tilt_deg: Value) -> Outputs:
        from tomoloom.operators import warped

        upright = scene["geometry"].views(block)
        pose = Pose(np.zeros((len(data), 2)), roll=np.radians(tilt_deg.value))
        return {"data": warped(np.asarray(data, np.float32), pose.measured(upright), upright)}
