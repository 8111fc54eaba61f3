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

    ```yaml
    - threshold
    - align:
        nominal: bracket.stl
        features:                                    # optional
          seat: {bore_at_mm: [12, 0, 4]}             # a point on the bore's axis
          height: {faces_at_mm: [[0, 0, 0], [0, 0, 8]]}
    - regions: {named: {machined: {depth_mm: [0, 1.5]}}}
    - measure
    - accept:
        rules:
          - {quantity: largest_deviation_mm, max: 0.3}
          - {quantity: thinnest_wall_mm, min: 1.8}
          - {quantity: seat_diameter_mm, min: 9.95, max: 10.05}
    ```

    `pose` is the matrix from the part to the scan, and a defect's place in the scan is `defect_scan_x_mm` and so on.
    Material that is off by more than `tolerance_mm` is a defect of the kind `missing` or `extra`. So is a plug or a
    light filling in a designed gap, whatever the tolerance. These count toward `largest_diameter_mm`, but are no
    porosity.

    - `largest_deviation_mm` is the greatest distance between the part's surface and the nominal's, after the best fit.
    - `thinnest_wall_mm` is the least thickness between two faces that are within 25° of opposite. An edge is no wall.
    - `mismatch_count` counts the places of missing or extra material. Each region has these three values too.
    - `NAME_diameter_mm` is that of a least-squares cylinder, and `NAME_distance_mm` that of two parallel planes.

    The surface is where the image is halfway between its local levels on both sides. It is corrected for what blur does
    to a curved face. If the scan is at hand, it is also corrected for the detector's blur, which makes long faces of a
    dense part seem to recede. The report draws the deviation and the walls from the table `surface`.

    | Doubt | Means |
    |---|---|
    | `poor_fit`, `wrong_part` | Under 80%, or under half, of the nominal's surface was found: see `fit_percent` |
    | `mirrored` | The nominal's mirror image fits better. The slices may be in reverse order |
    | `wrong_unit` | The nominal fits at another size. Give its `unit`, or check the voxel size |
    | `partly_seen` | The part leaves the volume |
    | `blocked` | A designed gap may be closed or filled |
    | `off_nominal` | Material is missing or extra, and no rule limits the deviation or `mismatch_count` |

    In a mesh, loose corners are joined, triangles are turned outward, small holes are closed, and overlapping bodies
    are united. A note tells of any repair. A mesh is refused if it is empty, or has a hole of over 0.2% of its surface
    that is more than a missing facet.

    Of the poses that a symmetry makes equal, the least turned one is taken, so give such a part symmetric regions. In a
    good part that serves as the nominal, closed cavities under 5% of its diagonal are taken for pores, and slits under
    two voxels are not known to be designed.
    """

    name = "align"
    nominal: Path
    """An STL, OBJ or PLY file, or the result folder of a good part."""
    unit: Literal["mm", "cm", "m", "um", "in"] = "mm"
    """The unit of the file's coordinates."""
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
