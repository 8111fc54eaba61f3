"""The phase that finds the part, and makes the maps of it."""

from itertools import pairwise
from typing import Any

import numpy as np

from tomoloom import Array, Doubt, Note, Outputs, Scene
from tomoloom.materials import Materials, Overview, eroded, grown, spread
from tomoloom.meshes import Nominal
from tomoloom_plugins.measure.prepare.designed import DesignedCells
from tomoloom_plugins.measure.prepare.maps import ENCLOSED, INSIDE, SEED, UNSEEN, Maps
from tomoloom_plugins.measure.prepare.overview import OverviewPhase, Parts
from tomoloom_plugins.measure.prepare.restore import is_corrected

# These were set on seeds under 3000 of benchmarks/lot. Levels are shares of the step from the air to the part.
_EDGE_VOXELS = 2.5  # how far a sharp edge's blur reaches,
_WIDEST_EDGE_VOXELS = 8  # and that of a very blurred one
_STILL_FALLING = 0.008  # from one voxel to the next
_FEWEST_IN_LAYER = 1000  # cells of air, to tell that
_DENSE_FROM = 1.5
_CLIPPED_FROM = 1.05
_FEWEST_CLIPPED = 3  # cells
_LOWEST_GROUND = 0.06
_GROUND_SPREADS = 4
_NEAREST_SOURCE = 3  # widths of the volume from its axis
_HIGHEST_GROUND = 0.7
_SMOOTHED_FROM_NOISE = 0.1
_WIDTH_PER_NOISE = 5  # cells of smoothing
_WIDEST_SMOOTHING = 1.5
_SETTLING_FIT = 90  # percent
_ROUNDS_DOWN = 0.3  # cells, since an edge's own cell already holds part of its blur


class Mapping(OverviewPhase):
    porous: bool | None

    def describe(self, scene: Scene) -> Outputs:
        return {"maps": Maps.template(self.cells(scene))}

    def combine(self, parts: Parts, scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.prepare.layout import Layout
        from tomoloom_plugins.measure.prepare.putty import LIGHTEST, putty

        if self.label:
            return {"maps": Maps.plain(self.cells(scene)).stored()}
        overview = self.overview(parts, scene)
        materials = self.materials(overview, scene)
        means = (overview.means - np.float32(materials.air)) / np.float32(materials.contrast)
        samples = (overview.samples - np.float32(materials.air)) / np.float32(materials.contrast)
        halfway = (1 + min((materials.ground - materials.air) / materials.contrast, LIGHTEST)) / 2
        brightest = _denoised(np.maximum(means, samples), overview.noise / materials.contrast)
        solid = overview.seen & (brightest > halfway)
        if self.finds_part:
            solid &= ~putty(means, overview.seen)
        nominal = Nominal.of(scene)
        designed = DesignedCells.of(nominal, overview.cells.grid) if nominal else None
        porous = bool(self.porous) if designed else self.porous  # a nominal says which holes are designed
        layout = Layout.of(solid, overview.seen, porous, designed.air if designed else None)

        place = np.select([~overview.seen, layout.seeds, layout.enclosed], [UNSEEN, SEED, ENCLOSED], INSIDE)
        known: dict[str, Any] = {
            "centers": designed.centers if designed else layout.centers(overview.cells.grid),
            "place": place,
            "body": designed.bodies if designed else layout.bodies,
            "is_porous": layout.is_porous,
            "envelope_margins": layout.envelope_margins,
        }
        if self.finds_part:
            known |= {
                "air": materials.air,
                "padding": overview.padding or 0.0,
                "level": np.full(means.shape, materials.contrast),
            }
        if self.finds_part and not layout.is_porous:
            drawn = designed.material if designed else np.ones_like(solid)
            known |= self._gray_maps(means, samples, solid, layout.outside, drawn, overview, materials, scene)
        outputs: Outputs = {"maps": Maps.plain(overview.cells, **known).stored()}
        if "sound" in known and _is_clipped(overview, means, known["sound"]):
            outputs["clipped"] = Doubt(
                "Gray values inside the part are cut off at the image's highest one, which may hide an inclusion."
                " Save the volume with a wider range."
            )
        if layout.is_porous and porous is None:
            outputs["porous_sample"] = Note(
                "The air enters the material in many places, so it was measured as a porous sample."
                " If those are designed holes, give `measure: {porous: false}`."
            )
        if layout.may_be_porous and porous is None:
            outputs["maybe_porous"] = Doubt(
                f"The air enters the material in {layout.openings} places, which were taken for designed holes."
                " Say whether it is a porous sample, with `measure: {porous: true}` or `false`."
            )
        return outputs | _findings(overview, materials, scene)

    def _gray_maps(
        self,
        means: Array,
        samples: Array,
        solid: Array,
        outside: Array,
        drawn: Array,
        overview: Overview,
        materials: Materials,
        scene: Scene,
    ) -> dict[str, Array | float]:
        """`drawn` are the cells that no designed slit or channel dims."""
        from tomoloom_plugins.measure.prepare.artifacts import cone_map, level_face_map, streak_maps
        from tomoloom_plugins.measure.prepare.shading import Shading
        from tomoloom_plugins.measure.prepare.zones import faint_zones

        voxels_per_cell = float(np.mean(overview.cells.factors[1:]))
        edge = _edge_cells(means, solid, outside, voxels_per_cell)
        dense = means > _DENSE_FROM
        unclear = grown(dense, edge + 1) | grown(~overview.seen)
        goes_on_unseen = ~overview.seen & grown(solid, 2)
        mass = np.where(dense, means, solid | goes_on_unseen).astype(np.float32)
        sound = eroded(solid, edge) & drawn & ~unclear
        shading = Shading.of(means, samples, mass, sound)
        within = ~grown(outside, edge) & drawn
        flat = means / shading.level
        angles = _cone_angles(overview, scene)
        seen_means = np.where(overview.seen, means, 0)
        streaks = streak_maps(flat, sound, dense, is_corrected(scene), angles)
        dark_bands = streaks["overlooked" if is_corrected(scene) else "tolerance"]
        return {
            "level": shading.level * materials.contrast,
            "ground": _ground(flat, outside, solid, edge),
            "noise": shading.noise,
            "sound": sound,
            **streaks,
            "cone": cone_map(seen_means, solid, voxels_per_cell, angles),
            "level_face": level_face_map(seen_means, solid, voxels_per_cell, angles),
            "zones": faint_zones(flat, within, unclear, shading.scatter, dark_bands, voxels_per_cell),
            "unevenness": shading.unevenness,
        }


def _edge_cells(means: Array, solid: Array, outside: Array, voxels_per_cell: float) -> int:
    """How far the blur of an edge reaches: until the air around the part stops getting darker."""
    edge = max(round(_EDGE_VOXELS / voxels_per_cell - _ROUNDS_DOWN), 1)
    while (edge + 1) * voxels_per_cell <= _WIDEST_EDGE_VOXELS:
        within = [grown(solid, edge + more) for more in range(3)]
        near, far = (means[outside & outer & ~inner] for inner, outer in pairwise(within))
        if min(near.size, far.size) < _FEWEST_IN_LAYER:
            break
        fall = np.median(near) - np.median(far)  # most faces, since a cone beam smears the level ones
        if fall < _STILL_FALLING * voxels_per_cell:
            break
        edge += 1
    return edge


def _denoised(values: Array, noise: float) -> Array:
    """Specks of noise would look like the handles of a porous sample."""
    from tomoloom.operators import smoothed

    if noise <= _SMOOTHED_FROM_NOISE:
        return values
    return smoothed(values, min(_WIDTH_PER_NOISE * noise, _WIDEST_SMOOTHING))


def _is_clipped(overview: Overview, means: Array, sound: Array) -> bool:
    """In a noisy image, no two cells have the same mean unless all their voxels were cut off."""
    is_brightest = overview.means == overview.means.max()
    is_even = overview.noise == 0 or np.median(means[is_brightest]) < _CLIPPED_FROM
    return bool(not is_even and np.count_nonzero(is_brightest & sound) >= _FEWEST_CLIPPED)


def _cone_angles(overview: Overview, scene: Scene) -> Array:
    """How steep the rays through each layer of cells are. Without the scan, a wide cone is assumed."""
    grid = overview.cells.grid
    heights = grid.axes[0]
    if "geometry" not in scene or not scene.is_made_from("image", "data"):
        return np.abs(heights - heights.mean()) / (_NEAREST_SOURCE * grid.shape[2] * grid.voxel_mm[2])
    geometry = scene["geometry"]
    if geometry.beam != "cone":
        return np.zeros_like(heights)
    x, y, z = geometry.source.T
    return np.abs(heights - z.mean()) / np.hypot(x, y).mean()


def _ground(flat: Array, outside: Array, solid: Array, edge: int) -> Array:
    """The level of the fixture or the haze in each cell outside the part, continued a little way into it."""
    from tomoloom.operators import smoothed

    clear = (outside & ~grown(solid, edge)).astype(np.float32)
    level = clear * smoothed(flat * clear, 1) / np.maximum(smoothed(clear, 1), 1e-3)
    lowest = max(_LOWEST_GROUND, _GROUND_SPREADS * spread(level[clear > 0]))
    level = grown(level, edge + 2) * grown(outside, edge)
    return np.where(level > min(lowest, 2 * _LOWEST_GROUND), np.minimum(level, _HIGHEST_GROUND), 0)


def _findings(overview: Overview, materials: Materials, scene: Scene) -> Outputs:
    findings: Outputs = {}
    # A nominal that fits tells the part from its fixture, but says nothing of the inserts.
    is_settled = Nominal.of(scene) and scene["fit_percent"].value > _SETTLING_FIT and materials.inserts is None
    if materials.doubt and not is_settled:
        findings["part_unclear"] = Doubt(
            f"{materials.doubt}. The levels were taken as {materials}. To say which is the part, give `threshold` a"
            " level under the part's and over its fixture's.",
            "scan",
        )
    if overview.not_finite:
        findings["not_finite"] = Doubt(
            f"{overview.not_finite:,} voxels of the image are NaN or infinite, and may hide a defect.", "scan"
        )
    return findings
