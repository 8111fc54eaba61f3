import numpy as np
from pydantic import PositiveFloat

from tomoloom import Access, Array, Blocks, Chart, Geometry, InputError, Outputs, Scene, Stage, Value, like
from tomoloom.operators import full_field


class FindCenter(Stage):
    """Find the column that the rotation axis projects to. It takes at least 180 degrees of views."""

    name = "find_center"
    tilt: bool = True
    """Also measure whether the axis leans, and if it does, turn the projections upright."""
    most_tilt_deg: PositiveFloat = 5
    """A larger tilt is refused: wrong angles, or a cone beam taken as parallel, look like one."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Straighten()]

    def describe(self, scene: Scene) -> Outputs:
        scene.line_integrals()
        if not scene["geometry"].is_circular:
            raise InputError("it needs an upright, circular scan: give geometry.center instead")
        return {"geometry": scene["geometry"], "center": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        views, rows, columns = scene["data"].shape
        return 4 * columns * (40 * views + 48 * rows)

    def run(self, scene: Scene, geometry: Geometry) -> Outputs:
        from tomoloom_plugins.preprocess.axis import Axis

        axis = Axis(scene["data"], geometry)
        found = axis.find_center()
        center, slope = axis.find_slope(found.center) if self.tilt else (found.center, 0.0)
        title = "Opposite views, mirrored about each column"
        outputs: Outputs = {
            "geometry": full_field(geometry.with_center(center)),
            "center": Value(center),
            "center_evidence": Chart.line(
                title, "column", "mismatch", found.candidates.tolist(), found.curve.tolist(), [center]
            ),
        }
        if slope or "tilt_deg" in scene:
            height, width = geometry.pixel_at_axis_mm
            outputs["tilt_deg"] = Value(tilt := float(np.degrees(np.arctan(slope * width / height))))
            if abs(tilt) > self.most_tilt_deg:
                raise InputError(
                    f"the axis seems to lean by {abs(tilt):.0f} degrees, so the angles or the beam are probably wrong. "
                    "If it does lean, raise most_tilt_deg"
                )
            for name, end in (("center_first_row", -1), ("center_last_row", 1)):
                outputs[name] = Value(center + end * slope * (geometry.rows - 1) / 2)
        return outputs


class _Straighten(Stage):
    name = "find_center"

    def access(self) -> Access:
        return Blocks("angle")

    def describe(self, scene: Scene) -> Outputs:
        leans = "tilt_deg" in scene and scene["tilt_deg"].value
        return {"data": like(scene["data"], **scene["data"].attrs)} if leans else {}

    def run(self, data: Array, scene: Scene, center_first_row: Value, center_last_row: Value) -> Outputs:
        from tomoloom_plugins.preprocess.tilt import upright

        geometry = scene["geometry"]
        slope = (center_last_row.value - center_first_row.value) / (geometry.rows - 1)
        return {"data": upright(data, 0, slice(0, geometry.rows), geometry, slope)}
