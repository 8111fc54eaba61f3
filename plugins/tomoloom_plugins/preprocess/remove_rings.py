"""The stage `remove_rings`."""

import numpy as np
from pydantic import Field

from tomoloom import (
    Access,
    Array,
    Geometry,
    InputError,
    Outputs,
    Reduce,
    Scene,
    Stage,
    Streamed,
    Tally,
    Value,
    like,
    template,
)
from tomoloom.formats import THICKNESS
from tomoloom_plugins.preprocess.rings.survey import LEAST_SIZE, USUAL_WIDTH, Rings, survey_bytes


class RemoveRings(Stage):
    """Remove rings, which come from pixels that respond unevenly, stick or flicker.

    For each pair of neighboring columns it takes the usual step over all views. That holds the stripes and hardly any
    of the object, whose edges move with the angle. Stripes are subtracted as far as they are alike all through the
    turn, and nothing is smoothed. Columns that stick, flicker or respond nonlinearly are interpolated, and counted as
    `stuck_pixels`. Over 256 views are first averaged in small groups. The images `stripes` and `stuck` show what was
    found.

    A round wall about the axis is kept if it shows on both sides. So is a cavity on the axis, if it is two pixels wide
    and stands out among the stripes (`rows_kept_on_axis`); a stripe just like it stays too.
    """

    name = "remove_rings"
    width: int = Field(USUAL_WIDTH, ge=1, le=200)
    """The widest ring to remove, in pixels."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [self, _Subtract()]

    def access(self) -> Access:
        return Reduce("row", size=THICKNESS, threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        views, rows, columns = scene.line_integrals().shape
        if min(views, columns) < LEAST_SIZE:
            raise InputError(f"it takes at least {LEAST_SIZE} views and {LEAST_SIZE} columns")
        sizes = {"row": rows, "column": columns}
        return {"stripes": template(sizes), "stuck": template(sizes, bool), "stuck_pixels": Tally()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return survey_bytes(scene["data"].shape, thickness)

    def run(self, scene: Scene, block: slice) -> Rings:
        return Rings.in_rows(scene["data"].variable, block, scene["geometry"].angles, self.width)

    def combine(self, parts: list[Rings], geometry: Geometry) -> Outputs:
        rings = Rings.joined(parts)
        stripes, is_kept = rings.sparing_the_axis(geometry, self.width)
        outputs: Outputs = {"stripes": stripes, "stuck": rings.stuck, "stuck_pixels": Tally(int(rings.stuck.sum()))}
        if is_kept.any():
            outputs["rows_kept_on_axis"] = Value(int(is_kept.sum()))
        return outputs


class _Subtract(Stage):
    name = "remove_rings"

    def access(self) -> Access:
        return Streamed(reports=False)

    def describe(self, scene: Scene) -> Outputs:
        return {"data": like(scene["data"], **scene["data"].attrs)}

    def run(self, data: Array, stripes: Array, stuck: Array) -> Outputs:
        from tomoloom_plugins.preprocess.rings.stripes import remove_stripes

        views = np.require(data, np.float32, ["C_CONTIGUOUS", "WRITEABLE"])
        remove_stripes(views, stripes, stuck)
        return {"data": views}
