"""The boundary of the labels, as triangles or as outlines in each slice."""

from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from tomoloom import (
    Array,
    Destination,
    InputError,
    Outputs,
    Scene,
    Stage,
    Value,
    grid_of,
    require_label,
    spans,
    unit_of,
)

if TYPE_CHECKING:
    from tomoloom_plugins.segment.cubes import Plane

_SLAB = 16
_CUBES = 2**16  # at a time
_FACET = np.dtype([("numbers", "V48"), ("attribute", "<u2")])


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

    def check(self, scene: Scene) -> None:
        require_label(scene["labels"], self.label)
        if self.path and self.path.suffix.lower() != (suffix := Path(self.default_name).suffix):
            raise InputError(f"the path `{self.path.name}` must end in {suffix}")

    def threshold(self, scene: Scene) -> float | None:
        """That which cut the image into these labels, if one did."""
        name = "threshold" if scene["labels"].attrs.get("classes") == 2 else f"threshold_{self.label}"
        is_current = scene.came_with(name, "labels") and scene.is_made_from("labels", "image")
        return float(scene[name].value) if is_current else None

    def crossing(self, scene: Scene) -> tuple[float, float]:
        """The level of the planes' values, and the least by which one is taken to differ from it."""
        level = self.threshold(scene)
        return (27 / 2, 27 / 10) if level is None else (level, 1e-3 * abs(level) or 1e-6)

    def planes(self, scene: Scene) -> Iterator["Plane"]:
        """Their values are the image's after `threshold`, and otherwise how many of the 27 voxels around are inside."""
        labels, has_image = scene["labels"].variable, self.threshold(scene) is not None
        for slab in spans(len(labels), _SLAB):
            first = slab.start if has_image else max(slab.start - 1, 0)
            inside = (labels[first : slab.stop + (not has_image)].values >= self.label).view(np.uint8)
            own = slice(slab.start - first, slab.stop - first)
            values = np.asarray(scene["image"].variable[slab], np.float32) if has_image else _around(inside)[own]
            yield from zip(np.pad(inside[own], ((0, 0), (1, 1), (1, 1))), np.ascontiguousarray(values), strict=True)


def _around(inside: Array) -> Array:
    sums = np.pad(inside, 1, "edge")
    sums = sums[:-2] + sums[1:-1] + sums[2:]
    sums = sums[:, :-2] + sums[:, 1:-1] + sums[:, 2:]
    return sums[:, :, :-2] + sums[:, :, 1:-1] + sums[:, :, 2:]


class Mesh(_Boundary):
    """Write the surface of the part, with that of its pores, as a closed mesh in a binary STL file."""

    name = "mesh"
    default_name = "surface.stl"

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 12 * scene["labels"][: _SLAB + 2].size + 600 * min(_CUBES, scene["labels"][0].size)

    def describe(self, scene: Scene) -> Outputs:
        self.check(scene)
        return {"triangle_count": Value(), f"surface_area_{unit_of(scene['labels'])}2": Value()}

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        count, area, unit, (target,) = 0, 0.0, unit_of(scene["labels"]), self.targets(destination.out)
        with destination.writing(target) as draft, draft.open("wb") as file:
            file.write(f"tomoloom surface, in {unit}".encode().ljust(84))
            for triangles, their_area in self._triangles(scene):
                records = np.zeros(len(triangles), _FACET)
                records["numbers"] = triangles.reshape(-1, 12).astype("<f4", copy=False).view("V48")[:, 0]
                file.write(records.data)
                count, area = count + len(records), area + their_area
            file.seek(80)
            file.write(count.to_bytes(4, "little"))
        return {"triangle_count": Value(count), f"surface_area_{unit}2": Value(area)}

    def _triangles(self, scene: Scene) -> Iterator[tuple[Array, float]]:
        from tomoloom_plugins.segment.cubes import facets

        grid, crossing = grid_of(scene["labels"]), self.crossing(scene)
        voxel, (_, ny, nx) = np.array(grid.voxel_mm[::-1], float), grid.shape
        origin, bands = grid.corners[0] - voxel, spans(ny + 1, 1 + _CUBES // nx)
        for z, layer in enumerate(pairwise(_capped(self.planes(scene)))):
            yield from (facets(*layer, z, rows.start, rows.stop, *crossing, origin, voxel) for rows in bands)


def _capped(planes: Iterator["Plane"]) -> Iterator["Plane"]:
    """With a plane of outside at each end."""
    for number, (inside, values) in enumerate(planes):
        if not number:
            yield np.zeros_like(inside), values
        yield inside, values
    yield np.zeros_like(inside), values


class Contours(_Boundary):
    """Write the closed outlines in each slice as a CSV file, with the inside on their left."""

    name = "contours"
    default_name = "contours.csv"
    every: int = Field(1, ge=1)
    """Take only each of this many slices."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 12 * scene["labels"][: _SLAB + 2].size + 100 * scene["labels"][0].size + 200 * _CUBES

    def describe(self, scene: Scene) -> Outputs:
        self.check(scene)
        return {"contour_count": Value()}

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        from tomoloom_plugins.segment.cubes import outlines
        from tomoloom_plugins.segment.digits import csv_lines

        grid, unit, crossing = grid_of(scene["labels"]), unit_of(scene["labels"]), self.crossing(scene)
        decimals = np.r_[0, np.ceil(4 - np.log10(grid.voxel_mm)).clip(0)].astype(int)  # 0.0001 voxels
        count, steps, (target,) = 0, np.array([1, 0, *grid.voxel_mm[1:]]), self.targets(destination.out)
        y, x = grid.corners[0, 1::-1] - steps[2:]
        with destination.writing(target) as draft, draft.open("wb") as file:
            file.write(f"contour,z_{unit},y_{unit},x_{unit}\n".encode())
            for z, plane in islice(zip(grid.axes[0], self.planes(scene), strict=True), 0, None, self.every):
                points = outlines(plane, *crossing)
                for part in spans(len(points), _CUBES):
                    file.write(csv_lines(points[part, [0, 0, 1, 2]] * steps + [count + 1, z, y, x], decimals).data)
                count += int(points[-1, 0]) + 1 if len(points) else 0
        return {"contour_count": Value(count)}
