import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from tomoloom import Access, Grid, InputError, Note, Outputs, Reduce, Scene, Stage, Value, grid_of, unit_of
from tomoloom.formats import affine_of
from tomoloom.materials import Cells
from tomoloom_plugins.align.features import Feature
from tomoloom_plugins.align.reduction import Layer, Reduction

if TYPE_CHECKING:
    from tomoloom.meshes import Mesh, Probes

# All are plain choices.
_LEAST_TOLERANCE = 2  # voxels
_TOLERANCE_SHARE = 0.005  # of the volume's width
_WIDEST_TOLERANCE = 100  # voxels
_MOST_PROBES = 400_000
_FEWEST_ACROSS = 30  # probes along the diagonal of a very small part
_FEWEST_SLICES = 4
_BYTES_PER_PROBE = 250  # an estimate, which benchmarks/nominal_speed.py checks


class Align(Stage):
    """Find how the part as designed lies in the scan, from any orientation, for each part on a tray.

    Later positions and regions are in the part's coordinates. `measure` then takes designed cavities for air, finds
    missing and extra material, and gives `largest_deviation_mm` and `thinnest_wall_mm`.
    """

    name = "align"
    nominal: Path
    """An STL, OBJ or PLY file, or the result folder of a good part."""
    unit: Literal["mm", "cm", "m", "um", "in"] = "mm"
    """Of the file's coordinates."""
    tolerance_mm: PositiveFloat | None = None
    """Material that is missing or extra by more is a defect. By default it is 0.5% of the volume's width, and never
    under two voxels."""
    features: dict[str, Feature] = Field(default_factory=dict, max_length=64)
    """Named bores and pairs of faces. `measure` gives `NAME_diameter_mm` or `NAME_distance_mm` for each."""

    @model_validator(mode="after")
    def _usable_names(self) -> Self:
        for name in self.features:
            if not re.fullmatch(r"[A-Za-z]\w{0,40}", name, re.ASCII) or name.rpartition("_")[2] == "largest":
                raise ValueError(f"`{name}` cannot name a feature: use letters, digits and _, but not `largest`")
        return self

    def files(self) -> list[Path]:
        """A result's summary has the keys of all that is in it."""
        summary = self.nominal / "summary.json"
        return [summary if summary.is_file() else self.nominal]

    def access(self) -> Access:
        return Reduce("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        of_mesh = _BYTES_PER_PROBE * _MOST_PROBES + self._source().working_bytes
        return Reduction.of(scene).working_bytes + of_mesh

    def describe(self, scene: Scene) -> Outputs:
        from tomoloom.meshes import Nominal

        labels = scene["labels"]
        if unit_of(labels) != "mm":
            raise InputError("it needs a pixel size: give geometry.detector.pixel_mm, or the volume's voxel_mm")
        if min(labels.shape) < _FEWEST_SLICES:
            raise InputError(f"it needs a volume, and this one is only {min(labels.shape)} voxels thick")
        grid = grid_of(labels)
        if self._tolerance(grid) > _WIDEST_TOLERANCE * max(grid.voxel_mm):
            raise InputError(f"tolerance_mm is over {_WIDEST_TOLERANCE} voxels: give a smaller one, or bin the scan")
        source = self._source()
        if self.features:
            self._probes_of_features(source.mesh, _probes_on(source.mesh, grid))
        return {**Nominal.described(**self._attributes(grid)), "fit_percent": Value()}

    def run(self, block: slice, scene: Scene) -> list[Layer]:
        return Reduction.of(scene).layers(block)

    def combine(self, parts: list[list[Layer]], scene: Scene) -> Outputs:
        from tomoloom.meshes import Nominal
        from tomoloom_plugins.align.bodies import bodies_in, owners_of
        from tomoloom_plugins.align.placing import Placer, at_scale

        grid = grid_of(scene["labels"])
        source = self._source()
        gray, solid, *_ = Reduction.of(scene).joined(parts)
        bodies = bodies_in(solid, gray.grid, as_one=source.mesh.body_count > 1)
        mesh, findings = at_scale(source.mesh, bodies[0])
        probes = _probes_on(mesh, grid)
        handedness = np.sign(np.linalg.det(affine_of(scene["labels"])))
        walls = probes.walls()
        placements = Placer(mesh, probes, walls, gray, self._tolerance(grid), handedness).place(bodies)
        poses = np.array([placement.pose for placement in placements])
        if findings:  # at the wrong scale, the features' points lie elsewhere
            of_features = np.zeros((len(probes), len(self.features)), np.uint8)
        else:
            of_features = self._probes_of_features(mesh, probes)
        for number, placement in enumerate(placements, 1):
            findings = placement.doubts(f"Part {number}" if len(placements) > 1 else "The part") | findings
        if source.mesh.repairs:
            findings["nominal_mended"] = Note(f"The nominal was mended. {' '.join(source.mesh.repairs)}")
        if "regions" in scene:
            findings["regions_before"] = Note("The regions were named before `align`, in the scan's coordinates.")
        owners = owners_of(probes, poses, Cells.over(grid).grid)
        stored = Nominal.stored(mesh, poses, probes, walls, of_features, owners, **self._attributes(grid))
        return {**stored, "fit_percent": Value(100 * min(placement.fit for placement in placements)), **findings}

    def _source(self) -> Any:
        from tomoloom_plugins.align.sources import Drawing, GoodPart

        return GoodPart.of(self.nominal) if self.nominal.is_dir() else Drawing.of(self.nominal, self.unit)

    def _tolerance(self, grid: Grid) -> float:
        width = np.multiply(grid.shape, grid.voxel_mm)[1:].max()
        return float(max(self.tolerance_mm or _TOLERANCE_SHARE * width, _LEAST_TOLERANCE * max(grid.voxel_mm)))

    def _attributes(self, grid: Grid) -> dict[str, Any]:
        features = [[name, feature.quantity] for name, feature in self.features.items()]
        return {
            "unit": self.unit,
            "tolerance_mm": self._tolerance(grid),
            "is_scanned": int(self.nominal.is_dir()),
            "features": features,
        }

    def _probes_of_features(self, mesh: "Mesh", probes: "Probes") -> np.ndarray:
        columns = np.zeros((len(probes), len(self.features)), np.uint8)
        for column, (name, feature) in enumerate(self.features.items()):
            try:
                columns[:, column] = feature.select(mesh, probes)
            except InputError as cause:
                raise InputError(f"the feature `{name}`: {cause}") from None
        return columns


def _probes_on(mesh: "Mesh", grid: Grid) -> "Probes":
    from tomoloom.meshes import Probes

    return Probes.on(mesh, min(max(grid.voxel_mm), mesh.diagonal / _FEWEST_ACROSS), _MOST_PROBES)
