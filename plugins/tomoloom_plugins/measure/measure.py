from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from tomoloom import Scene, Stage, grid_of
from tomoloom.meshes import Nominal
from tomoloom_plugins.measure.drawing.judging import drawing_phases
from tomoloom_plugins.measure.drawing.settings import Drawing
from tomoloom_plugins.measure.nominal.compare import Compare
from tomoloom_plugins.measure.nominal.edge_loss import EdgeLoss
from tomoloom_plugins.measure.nominal.frame import IntoPartCoordinates
from tomoloom_plugins.measure.prepare.contrast import Survey
from tomoloom_plugins.measure.prepare.mapping import Mapping
from tomoloom_plugins.measure.prepare.restore import restoration
from tomoloom_plugins.measure.scan import scan_checks
from tomoloom_plugins.measure.search.air import FindAir
from tomoloom_plugins.measure.search.marking import Mark
from tomoloom_plugins.measure.sizes.gather import Gather
from tomoloom_plugins.measure.sizes.numbering import Numbering


class Measure(Stage):
    """Find the part and its defects, and measure them with 90% intervals.

    Defects are pores, cracks, sponge, trapped powder and inclusions. Without a pixel size, names end in `px`.
    """

    name = "measure"
    label: int = Field(0, ge=0, le=255)
    """The class of the defects. With a higher one than 0, that class alone is measured, such as lesions."""
    ignore_below_mm: NonNegativeFloat = 0
    """Pores and inclusions with a smaller equivalent diameter count as material, and so do shorter cracks."""
    window_mm: PositiveFloat | None = None
    """The side of the cube for `local_porosity_percent`; by default, a quarter of the volume's width."""
    subvoxel: bool = True
    """Take volumes from the image's gray values, and seek defects too faint for the labels. Otherwise count voxels."""
    narrowest_gap_mm: PositiveFloat | None = None
    """A narrower gap in the surface is a crack, and a wider one is designed. By default it is 1% of the volume's
    width, and never under 2.5 voxels."""
    porous: bool | None = None
    """Whether it is a porous sample, all of whose voids count, however wide. By default its shape tells."""
    number_volume: bool = False
    """Also give the volume `defect_number`: each defect's row of the table, from 1, in its voxels."""
    drawing: Drawing | None = None
    """Also give porosity by area, sizes against the wall, nests and counts by size. `{}` takes the defaults."""

    def phases(self, scene: Scene) -> list[Stage]:
        is_gray = self.subvoxel and _labels_are_of_image(scene)
        shared: dict[str, Any] = {"label": self.label, "is_gray": is_gray, "labels_are": _standing_of_labels(scene)}
        with_air = {**shared, "narrowest_gap_mm": self.narrowest_gap_mm}
        options = {name: getattr(self, name) for name in ("ignore_below_mm", "window_mm")}
        options["number_volume"] = self.number_volume or self.drawing is not None
        phases = scan_checks(scene)
        restoring = restoration(scene, **shared) if is_gray else []
        phases += restoring
        phases += [Mapping(**shared, porous=self.porous), Survey(**shared), Mark(**with_air), FindAir(**with_air)]
        is_aligned = Nominal.of(scene) is not None
        if is_aligned and restoring:
            phases.append(EdgeLoss(**shared, beam=scene["geometry"].beam))
        gather = Compare if is_aligned and not self.label else Gather
        phases.append(gather(**with_air, **options))
        if self.drawing:
            phases += drawing_phases(self.drawing, self.ignore_below_mm, scene, with_air)
        if self.number_volume:
            phases.append(Numbering())
        if is_aligned:
            phases.append(IntoPartCoordinates())
        return phases


def _labels_are_of_image(scene: Scene) -> bool:
    is_related = scene.is_made_from("labels", "image") or scene.came_with("labels", "image")
    return is_related and grid_of(scene["image"]) == grid_of(scene["labels"])


def _standing_of_labels(scene: Scene) -> str:
    origin = scene.origins.get("labels")
    if origin and "labels" in origin.sources:  # they were edited
        return "final"
    is_automatic = scene.came_with("part_level", "labels") and scene["labels"].attrs.get("classes") == 2
    return "automatic" if is_automatic else "chosen"
