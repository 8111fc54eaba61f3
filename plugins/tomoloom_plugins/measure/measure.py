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

    | Kind | Is |
    |---|---|
    | Pore | A void that is not flat |
    | Crack | A thin sheet that is darker than both its sides. It may be a third of a voxel wide |
    | Sponge, powder | A zone that lies 7% or more under the level. Sponge is grainy, and powder is even |
    | Inclusion | A body that is 25% or more denser than the material |

    - A bore, a pocket or a slot is air. A cavity that is 1.7 times as wide as its way in is an open defect. So is a
      large round one that is about 1.3 times as wide.
    - A dense body that is long for the part is an insert if it is a pin or a bushing, reaches the surface, or is one of
      three alike. Where the top of the gray scale cuts off values inside the part, an inclusion could hide, which is
      the doubt `clipped`.
    - Where the part leaves the volume, the face is a cut. Pores that it cuts count, and a bore that runs right through
      does not.
    - Streaks near inserts, and the sheets that a cone beam draws at a shoulder, are no defects. A flaw that could be
      either is `unsure`, as is a speck on the axis, where rings meet. It can send a part to `review`, but cannot fail
      it.
    - In a porous sample, air runs through the material in forty or more places. If closed pores fill over 1% of a
      body, each dent in its surface is such a place too. All voids of a porous sample count, and its envelope
      is what a ball of three times the usual pore cannot enter. A volume that is cut from within a sample is its own
      envelope, and four such places are enough. From sixteen places there is the doubt `maybe_porous`. Outside air at
      one side or in a corner is left out, and where it could be a pore, the porosity's interval holds both readings.

    **Values.** Each has a 90% interval, and each region has them too.

    - `porosity_percent` is the material that the closed defects lack, as a share of the part with its defects.
      `open_porosity_percent` is the same for those that reach the surface, and `total_porosity_percent` for both.
    - `local_porosity_percent` is that of the worst cube of side `window_mm` that the part at least half fills. The cube
      moves in thirds of its side.
    - `defect_count` counts the defects that lack material, and `open_count` the open ones among them.
    - `largest_diameter_mm` is the greatest extent of any of those, and `largest_volume_mm3` the most material that one
      lacks.
    - `largest_inclusion_mm` has a rule of its own, since some parts are meant to hold dense grains.
    - `smallest_gap_mm` is from a defect's edge to the next closed one, and `smallest_depth_mm` to the surface. They are
      infinite, and null in the summary, if there is no such defect. Where no surface is in view, the depth is not a
      number.
    - `part_volume_mm3` is the material with its inserts and its defects.
    - `detection_limit_mm` is the equivalent diameter under which a pore may be missed, at the worst place in the part.

    Bodies that do not touch are measured one by one, and `body_count` counts them. The scan's counts and its volume are
    sums, and its other values are those of the worst body. With one or two slices, diameters are those of discs. With a
    `label` above 0, `porosity` in the names becomes `fraction`, and there is no depth, kind, open porosity or body.

    **The table.** The variables `defect_*` have a row for each defect: first the closed ones, then the open ones and
    the inclusions, each with the largest first.

    - `kind` is 0 to 6: pore, crack, sponge, powder, inclusion, missing or extra. Its attribute `names` has these words.
    - `volume_mm3` is the material that it lacks, or an inclusion's own volume, and `volume_margin_mm3` the 90% margin
      of that. `zone_volume_mm3` is the whole zone that sponge or powder fills.
    - `equivalent_diameter_mm`, `largest_diameter_mm` and `sphericity` give its shape, and `z_mm`, `y_mm`, `x_mm`,
      `depth_mm` and `gap_mm` its place.
    - `open` is 1 if it reaches the surface, `faint` if no voxel of it is half void, and `unsure` if it may be an
      artifact or a designed gap.
    - `body` is the number of its part, and `region` that of the last region that it touches.

    **Method.** If the scan is at hand and circular, `measure` goes back to it and works on the volume `restored`. It
    corrects hardening and scatter there unless an earlier step has. Unless the image is FBP's own, it also adds the FBP
    of the data's misfit, which undoes a prior's bias. What shading is left is fitted to the part's shape, and each
    voxel is compared with the local level and the local noise. The blur of each face is folded back into the part,
    which shows cracks just under it. A defect's volume is the attenuation that is missing around it. Blur does not
    change that sum, and the threshold hardly does. On labels alone, volumes are counts of voxels, and the interval
    moves each edge by a quarter of a voxel.

    The intervals allow for:

    - noise and streaks, from the material around each pore, or from the `draws` of `bayes` if they spread more;
    - the levels of the material and the void, the edge's blur, and shading that could not be corrected;
    - pores near the detection limit, and pores under the skin, where only those that are half void are found;
    - noise over about a third of the contrast, which is also the doubt `too_noisy`;
    - unsure defects, open pores whose wall may be too thin to see, and pores near `ignore_below_mm`, which count at one
      end and not at the other;
    - the share of the half turn that the scan lacks.

    Its memory grows with the pores' surface, which `tomoloom check` cannot know: a foam takes about twice its forecast,
    and pure noise six times. The run sizes its blocks by the surface that it finds, and takes about 1 kB a defect
    beyond them.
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
