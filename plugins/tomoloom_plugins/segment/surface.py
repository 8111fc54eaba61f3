"""The boundary of the labels, as triangles or as outlines in each slice."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from tomoloom import Array, InputError, Outputs, Scene, Stage, Value
from tomoloom.engine.destination import Destination
from tomoloom.engine.scene import grid_of
from tomoloom.operators.threads import spans

_SLAB = 16
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


class _Boundary(Stage):
    default_name: ClassVar[str]
    path: Path | None = None
    """Where to write; by default, into the result folder."""
    label: int = Field(1, ge=1, le=255)
    """The boundary encloses this class and those above it."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"path": None})

    def files(self) -> list[Path]:
        return []

    def targets(self, out: Path) -> list[Path]:
        return [self.path or out / self.default_name]

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 20 * scene["labels"][: _SLAB + 3].size

    def check(self, scene: Scene) -> None:
        classes, suffix = scene["labels"].attrs.get("classes", 256), Path(self.default_name).suffix
        if self.label >= classes:
            raise InputError(f"there is no label {self.label}: the classes are 0 to {classes - 1}")
        if self.path and self.path.suffix.lower() != suffix:
            raise InputError(f"the path `{self.path.name}` must end in {suffix}")

    def field(self, scene: Scene, slices: slice) -> Array:
        """Positive inside, with a margin of outside in y and x. The labels give its sign, and its size places the
        boundary between voxels: by the image where `threshold` cut it, and otherwise by the labels nearby."""
        from scipy.ndimage import uniform_filter

        first = max(slices.start - 1, 0)
        inside = scene["labels"][first : slices.stop + 1].values >= self.label
        own = slice(slices.start - first, slices.stop - first)
        name = "threshold" if scene["labels"].attrs.get("classes") == 2 else f"threshold_{self.label}"
        if "image" in scene and scene.has_current(name) and scene.has_current(name, of="labels"):
            size = np.nan_to_num(scene["image"][slices].values - np.float32(scene[name].value), posinf=0, neginf=0)
            least = np.float32(1e-3 * abs(scene[name].value) or 1e-6)
        else:
            size, least = uniform_filter(inside.astype(np.float32), 3, mode="nearest")[own] - 0.5, np.float32(0.1)
        size = np.maximum(np.abs(size), least, dtype=np.float32)
        field = np.pad(np.where(inside[own], size, -size), ((0, 0), (1, 1), (1, 1)), "edge")
        for margin in (np.s_[:, [0, -1]], np.s_[:, :, [0, -1]]):
            field[margin] = -np.abs(field[margin])
        return field


class Mesh(_Boundary):
    """Write the surface of the part, with that of its pores, as a closed mesh in a binary STL file."""

    name = "mesh"
    default_name = "surface.stl"

    def describe(self, scene: Scene) -> Outputs:
        self.check(scene)
        return dict.fromkeys(_mesh_names(scene), Value())

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        count, area, (target,) = 0, 0.0, self.targets(destination.out)
        with destination.writing(target) as draft, draft.open("wb") as file:
            file.write(f"tomoloom surface, in {scene['labels'].z.attrs['units']}".encode().ljust(84))
            for corners in self._triangles(scene):
                normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
                facets, doubled = np.zeros(len(corners), _FACET), np.linalg.norm(normals, axis=1, keepdims=True)
                facets["corners"], facets["normal"] = corners, normals / np.maximum(doubled, 1e-30)
                facets.tofile(file)
                count, area = count + len(facets), area + float(doubled.sum(dtype=float)) / 2
            file.seek(80)
            file.write(count.to_bytes(4, "little"))
        return dict(zip(_mesh_names(scene), (Value(count), Value(area)), strict=True))

    def _triangles(self, scene: Scene) -> Iterator[Array]:
        """Their corners' x, y and z, counterclockwise from outside."""
        from skimage.measure import marching_cubes

        grid = grid_of(scene["labels"])
        for slab in spans(grid.shape[0], _SLAB):
            field = self.field(scene, slice(slab.start, slab.stop + 1))
            below, above = slab.start == 0, slab.stop == grid.shape[0]
            field = np.concatenate([*[-np.abs(field[:1])] * below, field, *[-np.abs(field[-1:])] * above])
            if field.max() > 0:
                points, faces, *_ = marching_cubes(field, 0)
                points = (points + np.array([slab.start - below, -1, -1])) * grid.voxel_mm
                yield (points[:, ::-1] + grid.corners[0]).astype(np.float32)[faces]


def _mesh_names(scene: Scene) -> list[str]:
    return ["triangle_count", "surface_area_" + ("mm2" if scene["labels"].z.attrs["units"] == "mm" else "px2")]


class Contours(_Boundary):
    """Write the closed outlines in each slice as a CSV file, with the inside on their left."""

    name = "contours"
    default_name = "contours.csv"
    every: int = Field(1, ge=1)
    """Take only each of this many slices."""

    def describe(self, scene: Scene) -> Outputs:
        self.check(scene)
        return {"contour_count": Value()}

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        from skimage.measure import find_contours

        grid, count, (target,) = grid_of(scene["labels"]), 0, self.targets(destination.out)
        unit = "mm" if scene["labels"].z.attrs["units"] == "mm" else "px"
        with destination.writing(target) as draft, draft.open("w", encoding="utf-8") as file:
            file.write(f"contour,z_{unit},y_{unit},x_{unit}\n")
            for slab in spans(grid.shape[0], _SLAB):
                for index, field in list(enumerate(self.field(scene, slab), slab.start))[
                    -slab.start % self.every :: self.every
                ]:
                    for points in find_contours(field, 0):
                        count, z = count + 1, grid.axes[0][index]
                        places = (points - 1) * grid.voxel_mm[1:] + grid.corners[0, 1::-1]
                        file.write(f"{count},{z:.7g},%.7g,%.7g\n" * len(places) % tuple(places.ravel().tolist()))
        return {"contour_count": Value(count)}
