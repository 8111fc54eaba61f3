"""The phase that gives the drawing's values for each body and region."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import Access, Array, Doubt, InputError, Outputs, Reduce, Scene, Stage, Value, grid_of, unit_of
from tomoloom_plugins.measure.drawing.settings import Drawing
from tomoloom_plugins.measure.drawing.walls import FindWalls, InscribeInPart, MarkAir
from tomoloom_plugins.measure.phase import SLAB, dimensions_of, side_of
from tomoloom_plugins.measure.sizes.gather import region_bits

if TYPE_CHECKING:
    from tomoloom_plugins.measure.drawing.voids import Voids


def drawing_phases(drawing: Drawing, ignore_below_mm: float, scene: Scene, with_air: dict[str, Any]) -> list[Stage]:
    """They follow the phase that makes the table. `with_air` has the parameters of that which finds the air."""
    if with_air["label"]:
        raise InputError("`drawing` is about voids: leave out `label`")
    if unit_of(scene["labels"]) != "mm":
        raise InputError("`drawing` needs a pixel size: give geometry.detector.pixel_mm")
    if dimensions_of(scene["labels"].shape) < 3:
        raise InputError("`drawing` needs a volume of three slices or more")
    if "area" in _regions(scene):
        raise InputError("`drawing` gives `area_porosity_percent`, so no region can be named `area`")
    for name, (least, _) in drawing.classes.items():
        if least < ignore_below_mm:
            raise InputError(f"the size class `{name}` starts under `ignore_below_mm`, so it would not be counted")
    return [MarkAir(**with_air), InscribeInPart(), FindWalls(), _Judge(drawing=drawing, least=ignore_below_mm)]


class _Judge(Stage):
    name = "measure"
    drawing: Drawing
    least: float

    def access(self) -> Access:
        return Reduce("z", size=6 * SLAB)

    def describe(self, scene: Scene) -> Outputs:
        prefixes = ["", *(f"{region}_" for region in _regions(scene))]
        return {prefix + name: Value() for prefix in prefixes for name in self.drawing.value_names}

    def run(self, block: slice, scene: Scene) -> Array:
        """How many voxels each defect has in each region."""
        from tomoloom_plugins.measure.sizes.counting import count_bits

        counts = np.zeros((len(scene["void_bounds"]), len(_regions(scene))), np.int64)
        if counts.size:
            voids = _voids(scene)
            own = (voids.runs[:, 0] >= block.start) & (voids.runs[:, 0] < block.stop)
            count_bits(region_bits(scene, block), voids.runs[own], block.start, np.int32(voids.owners[own]), counts)
        return counts

    def combine(self, parts: list[Array], scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.drawing.values import Judged
        from tomoloom_plugins.measure.drawing.voids import Bounded

        voids = _voids(scene)
        limit = scene["detection_limit_mm"].value
        walls = scene["void_walls"]
        unseen = limit if limit >= self.least else 0
        near_least = self.least + side_of(grid_of(scene["labels"])) if self.least else 0
        judged = Judged(self.drawing, voids, Bounded(*walls.values.T), walls.usual, unseen, max(limit, near_least))

        bodies = []
        for number, body in enumerate(scene["bodies"].bodies):
            values = judged.values(voids.body == number, _uncounted(body.values["defect_count"]))
            bodies.append(replace(body, values=body.values | values))
        outputs: Outputs = {name: _worst([body.values[name] for body in bodies]) for name in self.drawing.value_names}
        for region, voxels in zip(_regions(scene), np.sum(parts, axis=0).T, strict=True):
            uncounted = _uncounted(scene[f"{region}_defect_count"])
            each = [judged.values((voxels > 0) & (voids.body == number), uncounted) for number in range(len(bodies))]
            outputs |= {f"{region}_{name}": _worst([values[name] for values in each]) for name in each[0]}
        return outputs | {"bodies": replace(scene["bodies"], bodies=bodies)} | self._doubts(limit)

    def _doubts(self, limit: float) -> Outputs:
        too_fine = [f"`{name}`" for name, (least, _) in self.drawing.classes.items() if least < limit]
        if not too_fine:
            return {}
        text = (
            f"Pores under {limit:.2g} mm may be missed, so {' and '.join(too_fine)} of the size classes may hold more"
            " than were counted. Scan with finer voxels or more photons."
        )
        return {"class_too_fine": Doubt(text)}


def _voids(scene: Scene) -> "Voids":
    from tomoloom_plugins.measure.drawing.voids import Voids

    return Voids.of(scene)


def _regions(scene: Scene) -> list[str]:
    return scene["regions"].attrs["names"] if "regions" in scene else []


def _uncounted(count: Value) -> int:
    return int(count.ends[1] - count.value)


def _worst(of_bodies: list[Value]) -> Value:
    """A drawing speaks of one part, so counts do not add up over a tray."""
    return Value(*np.max([(value.value, *value.ends) for value in of_bodies], axis=0).tolist())
