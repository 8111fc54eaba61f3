from dataclasses import dataclass
from math import ceil, hypot
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat, PositiveFloat

from tomoloom import (
    Access,
    Array,
    Geometry,
    Grid,
    InputError,
    Note,
    Outputs,
    Reduce,
    Scene,
    Stage,
    Value,
    grid_of,
    require_label,
    template,
    unit_of,
)
from tomoloom.operators import TURN, view_shares
from tomoloom_plugins.measure.contrast import CELLS, SLAB, Contrast, Mark, Phase, Survey, dimensions_of
from tomoloom_plugins.measure.restore import restoration

if TYPE_CHECKING:
    from tomoloom_plugins.measure.defects import Defects
    from tomoloom_plugins.measure.pores import Pieces, Pores

_LENGTHS = [f"{name}_{{}}" for name in ("equivalent_diameter", "largest_diameter", "z", "y", "x", "depth", "gap")]
_COLUMNS = ["volume_{}3", "volume_margin_{}3", *_LENGTHS, "sphericity", "open", "faint", "region"]
_PER_REGION = [
    "porosity_percent",
    "local_porosity_percent",
    "defect_count",
    "largest_diameter_{}",
    "largest_volume_{}3",
    "smallest_gap_{}",
    "smallest_depth_{}",
    "part_volume_{}3",
]
_MOST_CELLS = 2**22
_BYTES_PER_EDGE = 200
_MOST_EDGES = 500_000  # that stand for the surface


class Measure(Stage):
    """Measure the pores, the regions of class 0 that the material encloses, with 90% intervals.

    A void that reaches the volume's border is outside the part. Without a pixel size, names end in `px`.
    """

    name = "measure"
    label: int = Field(0, ge=0, le=255)
    """The class of the defects. With a higher one than 0, they are inclusions or lesions."""
    ignore_below_mm: NonNegativeFloat = 0
    """Pores with a smaller equivalent diameter count as material."""
    window_mm: PositiveFloat | None = None
    """The side of the cube for `local_porosity_percent`; by default, a quarter of the volume's width."""
    subvoxel: bool = True
    """Take volumes from the image's gray values, and seek pores too faint for the labels. Otherwise count voxels."""

    def phases(self, scene: Scene) -> list[Stage]:
        has_image = self.subvoxel and (scene.is_made_from("labels", "image") or scene.came_with("labels", "image"))
        source = "image" if has_image and scene["image"].shape == scene["labels"].shape else None
        restoring = restoration(scene) if source else []
        shared: dict[str, Any] = {"label": self.label, "source": "restored" if restoring else source}
        return [*restoring, Survey(**shared), Mark(**shared), _Gather(**shared, measure=self)]


@dataclass(frozen=True)
class _Block:
    found: tuple["Pores", "Pieces"]
    marks: Array
    """How many voxels have each mark."""
    regions: Array
    """How many of the material lie in each region."""
    cells: tuple[int, Array]
    """The first layer of cells that the block touches, and the material's voxels in each cell from there."""


class _Gather(Phase):
    measure: Measure

    def access(self) -> Access:
        return Reduce("z", size=96)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        """Before the run the edges are taken to be none."""
        labels, edges = scene["labels"], np.convolve(scene["marks_edges"].values[:, 0], np.ones(thickness + 8)).max()
        return 6 * labels[: thickness + 24].size + 4 * labels[:SLAB].size + int(_BYTES_PER_EDGE * edges)

    def describe(self, scene: Scene) -> Outputs:
        labels, unit = scene["labels"], unit_of(scene["labels"])
        for name in ("ignore_below_mm", "window_mm"):
            if getattr(self.measure, name) and unit != "mm":
                raise InputError(f"{name} needs a pixel size: give geometry.detector.pixel_mm")
        require_label(labels, self.label)
        if np.prod(labels.shape / self._cell(scene)) > _MOST_CELLS:
            raise InputError("window_mm is too small for this volume: it takes over a million windows")
        names = [prefix + name for prefix in _prefixes(scene) for name in _PER_REGION]
        values = dict.fromkeys([*names, "open_count", "detection_limit_{}"], Value())
        columns = {f"defect_{name}": template({"defect": 0}, float) for name in _COLUMNS}
        return self._named(values | columns, unit)

    def run(self, block: slice, scene: Scene) -> _Block:
        from tomoloom_plugins.measure import apertures, kernels, pores

        contrast, grid = Contrast(*scene["contrast"].values), grid_of(scene["labels"])
        first = max(block.start - apertures.halo(contrast), 0)
        marks = scene["marks"][first : block.stop + apertures.halo(contrast)].values
        own = marks[block.start - first : block.stop - first]
        runs = pores.runs_of(own, block.start, grid.shape)
        material = scene["labels"][block].values > 0 if self.label else own < kernels.FAINT
        in_regions = np.zeros(len(_prefixes(scene)), int)
        if len(in_regions) > 1:
            regions = scene["regions"][block].values
            runs["region"] = regions[runs["z"] - block.start, runs["y"], (runs["start"] + runs["stop"]) // 2]
            in_regions[1:] = [np.count_nonzero(material & (regions == number)) for number in range(1, len(in_regions))]
        cell = self._cell(scene)
        cells = block.start // cell[0], kernels.count_in_cells(material, block.start % cell[0], cell)
        del material
        spots = np.array([np.count_nonzero(own == mark) for mark in range(kernels.FOREIGN)])
        images = self._images(scene) if contrast.is_gray else []
        pieces = apertures.summed(marks, first, runs, images, contrast, _stride(scene))
        return _Block(pores.in_block(pieces, block, grid), spots, in_regions, cells)

    def combine(self, parts: list[_Block], scene: Scene) -> Outputs:
        from tomoloom_plugins.measure import apertures, kernels, pores
        from tomoloom_plugins.measure.defects import defects, equivalent_diameter, volumes
        from tomoloom_plugins.measure.quantities import Census

        contrast, grid, cell = Contrast(*scene["contrast"].values), grid_of(scene["labels"]), self._cell(scene)
        material = np.zeros(-(-np.array(grid.shape) // cell))
        for first, counts in (part.cells for part in parts):
            material[first : first + len(counts)] += counts
        if not material.any() and not self.label:
            raise InputError("there is no material: every voxel has the label 0")
        found, spots = pores.joined([part.found for part in parts], grid), np.sum([part.marks for part in parts], 0)
        restored = self.source == "restored" and bool(contrast.is_gray)
        volume = volumes(found.table["sums"], contrast, grid.shape[0], restored, _missing_views(scene))
        limit = contrast.detection_limit(dimensions_of(grid.shape))
        table = defects(found, volume, spots[kernels.BRIGHT_SPOT], limit, self.measure.ignore_below_mm, grid)
        blind = 2 / 3 * found.outside[apertures.FACES].sum() * (1 + 2.5 * contrast.blur) / max(material.sum(), 1)
        least = self.measure.ignore_below_mm
        census = Census(table, grid, least, contrast, spots[kernels.DIM_SPOT], spots[kernels.PALE_SPOT], blind)

        # The outside's edge is measured like a pore's, and what that changes is shared among the regions.
        outside = volumes(found.outside[None], contrast, grid.shape[0], restored)
        closed = table.volume.value * ~table.columns["open"] * (not self.label)  # inclusions are material already
        hollow = outside.value[0] + table.part_of_outside + table.volume.value.sum()
        gain = 1 if self.label else max(np.prod(grid.shape) - hollow, material.sum() / 2) / material.sum()
        doubt = hypot(outside.margin[0] / max(material.sum(), 1), (gain - 1) / 2)
        solid = gain * np.r_[material.sum(), np.sum([part.regions for part in parts], 0)[1:]]
        chosen = np.array([(table.columns["region"] == number) | (number == 0) for number in range(len(solid))])
        outputs: dict[str, Any] = {}
        local = census.local_porosity(gain * material, closed, cell, chosen)
        for prefix, some, size, worst in zip(_prefixes(scene), chosen, solid + chosen @ closed, local, strict=True):
            values = census.values(
                some, Value(size, size * max(1 - doubt, 0), size * (1 + doubt)), size / max(solid[0] + closed.sum(), 1)
            )
            outputs |= {prefix + name: {**values, "local_porosity_percent": worst}[name] for name in _PER_REGION}

        outputs |= _listed(table, least, grid)
        count = int(outputs["defect_open"].sum())
        outputs["open_count"] = Value(count, 0 if contrast.is_gray else count, count)
        outputs["detection_limit_{}"] = Value(float(equivalent_diameter(limit, grid)))
        return self._named(outputs | self._notes(contrast), unit_of(scene["labels"]))

    def _notes(self, contrast: Contrast) -> dict[str, Note]:
        notes = {}
        if contrast.shading > 0.01 and not self.label:
            notes["shading"] = Note(
                f"The material's level varies by {contrast.shading:.0%} across the part, which widens the intervals."
                " If the part is of one material, put beam_hardening before the reconstruction."
            )
        if contrast.fog:
            notes["too_noisy"] = Note(
                f"The noise is {contrast.noise:.0%} of the contrast, so small defects cannot be told from it, which"
                " widens the intervals. Scan with more photons or views, or put bin before the reconstruction."
            )
        return notes

    def _named(self, outputs: dict[str, Any], unit: str) -> Outputs:
        share = "fraction" if self.label else "porosity"
        return {
            name.replace("{}", unit).replace("porosity", share): item
            for name, item in outputs.items()
            if not (self.label and "depth" in name)
        }

    def _images(self, scene: Scene) -> list[xr.DataArray]:
        images = [scene["restored"], scene["image"]] if self.source == "restored" else [scene["image"]]
        return [*images, *(scene["draws"] if "draws" in scene else ())]

    def _cell(self, scene: Scene) -> Array:
        grid = grid_of(scene["labels"])
        window = self.measure.window_mm or np.multiply(grid.shape, grid.voxel_mm)[1:].max() / 4
        return np.maximum(np.rint(window / CELLS / np.array(grid.voxel_mm)), 1).astype(int)


def _listed(table: "Defects", least: float, grid: Grid) -> dict[str, xr.DataArray]:
    listed, voxel = table.columns["equivalent_diameter"] >= least, np.prod(grid.voxel_mm)
    columns = {
        "volume_{}3": table.volume.value * voxel,
        "volume_margin_{}3": table.volume.margin * voxel,
        **{name: table.columns[name.removesuffix("_{}")] for name in [*_LENGTHS, "sphericity"]},
        **{name: table.columns[name].astype(np.uint8) for name in ("open", "faint", "region")},
    }
    return {f"defect_{name}": xr.DataArray(column[listed], dims="defect") for name, column in columns.items()}


def _stride(scene: Scene) -> int:
    """Of the lattice on which the surface is kept: a foam has far more of it than its size suggests."""
    return ceil(max(np.cbrt(scene["marks"].size) / 200, np.sqrt(scene["marks_edges"].values.sum() / _MOST_EDGES)))


def _prefixes(scene: Scene) -> list[str]:
    """Of the whole part, then of each region."""
    if "regions" not in scene:
        return [""]
    if grid_of(scene["regions"]) != grid_of(scene["labels"]):
        raise InputError("the regions and the labels are on different grids: put regions after the reconstruction")
    return ["", *(f"{name}_" for name in scene["regions"].attrs["names"])]


def _missing_views(scene: Scene) -> float:
    """The share of a half turn that the scan lacks."""
    geometry = scene.facts.get("geometry")
    return max(1 - view_shares(geometry.angles, TURN)[2] / np.pi, 0) if isinstance(geometry, Geometry) else 0
