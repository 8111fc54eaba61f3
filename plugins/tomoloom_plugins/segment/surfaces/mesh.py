"""The stage `mesh`, which writes a binary STL file."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tomoloom import Array, Destination, Outputs, Scene, Value, grid_of, spans, unit_of
from tomoloom_plugins.segment.surfaces.boundary import CELLS_AT_ONCE, Boundary, Plane

# A binary STL file is a header, the number of facets, and the facets.
_HEADER_BYTES = 80
_COUNT_BYTES = 4
_FACET = np.dtype([("numbers", "V48"), ("attribute", "<u2")])  # twelve float32: the normal and three corners
_BYTES_PER_CUBE = 600  # it has up to five facets, which are held as numbers and as records


class Mesh(Boundary):
    """Write the surface of the part, with that of its pores, as a closed mesh in a binary STL file.

    The file is `surface.stl` by default, with normals that point out of the material. The values are `triangle_count`
    and `surface_area_mm2`.
    """

    name = "mesh"
    default_name = "surface.stl"

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        cubes = min(CELLS_AT_ONCE, scene["labels"][0].size)
        return super().memory(scene, block_bytes, thickness) + _BYTES_PER_CUBE * cubes

    def describe(self, scene: Scene) -> Outputs:
        unit = unit_of(scene["labels"])
        return super().describe(scene) | {"triangle_count": Value(), f"surface_area_{unit}2": Value()}

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        unit = unit_of(scene["labels"])
        (target,) = self.targets(destination.out)
        count = 0
        total_area = 0.0
        with destination.writing(target) as draft, draft.open("wb") as file:
            file.write(f"tomoloom surface, in {unit}".encode().ljust(_HEADER_BYTES + _COUNT_BYTES))
            for facets, area in self._facets(scene):
                file.write(_records(facets).data)
                count += len(facets)
                total_area += area
            file.seek(_HEADER_BYTES)
            file.write(count.to_bytes(_COUNT_BYTES, "little"))
        return {"triangle_count": Value(count), f"surface_area_{unit}2": Value(total_area)}

    def _facets(self, scene: Scene) -> Iterator[tuple[Array, float]]:
        """Those of a few rows of cubes at a time, with their area."""
        from tomoloom_plugins.segment.surfaces.cubes import march_cubes

        grid = grid_of(scene["labels"])
        _, height, width = grid.shape
        crossing = self.crossing(scene)
        voxel = np.array(grid.voxel_mm[::-1], float)
        origin = grid.corners[0] - voxel  # of the border
        bands = spans(height + 1, 1 + CELLS_AT_ONCE // width)
        for z, (below, above) in enumerate(pairwise(_capped(self.planes(scene)))):
            for rows in bands:
                yield march_cubes(below, above, z, rows.start, rows.stop, crossing, origin, voxel)


def _capped(planes: Iterator[Plane]) -> Iterator[Plane]:
    """With a plane of outside at each end, so that the surface closes."""
    plane = next(planes)
    outside = np.zeros_like(plane.inside)
    yield Plane(outside, plane.values)
    yield plane
    for plane in planes:
        yield plane
    yield Plane(outside, plane.values)


def _records(facets: Array) -> Array:
    records = np.zeros(len(facets), _FACET)
    records["numbers"] = facets.reshape(-1, 12).astype("<f4", copy=False).view("V48")[:, 0]
    return records
