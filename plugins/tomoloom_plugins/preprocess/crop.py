"""Stages that keep less of the detector. The geometry follows, so nothing moves in mm."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveInt

from tomoloom import Access, Array, Blocks, Geometry, Grid, InputError, Outputs, Scene, Stage, data_template, template
from tomoloom.formats import THICKNESS
from tomoloom.operators import full_field, mean_of_groups

_BLOCK_PIXELS = 2**22  # of the input; a block then stays in the cache


class _Shrink(Stage):
    """Changes the geometry and the flat and dark, then has `_Views` change the data."""

    def geometry_after(self, geometry: Geometry) -> Geometry:
        raise NotImplementedError

    def images_after(self, images: Any) -> Any:
        raise NotImplementedError

    def kept_views(self, count: int) -> range:
        return range(count)

    def phases(self, scene: Scene) -> list[Stage]:
        _, rows, columns = scene["geometry"].shape
        return [self, _Views(change=self, thickness=THICKNESS * (1 + _BLOCK_PIXELS // (THICKNESS * rows * columns)))]

    def describe(self, scene: Scene) -> Outputs:
        geometry = _with_default_grid(self.geometry_after(scene["geometry"]))
        image = template({"row": geometry.rows, "column": geometry.columns})
        raw = ("flat", "dark") if scene.projections().attrs["quantity"] == "counts" else ()
        return {"geometry": geometry, **{name: image for name in raw if name in scene}}

    def run(self, scene: Scene) -> Outputs:
        return {
            name: item if name == "geometry" else self.images_after(scene[name].values)
            for name, item in self.describe(scene).items()
        }


class Crop(_Shrink):
    """Keep part of the scan. Each range runs from its first number to before its second."""

    name = "crop"
    rows: tuple[int, int] | None = None
    """Of the detector, counted along the axis."""
    columns: tuple[int, int] | None = None
    """Of the detector. Later column numbers, such as `center`, count from the first that is kept."""
    views: tuple[int, int] | None = None
    """In the order in which they were read."""
    every: PositiveInt = 1
    """Keep only one view in so many."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"rows": None})

    def geometry_after(self, geometry: Geometry) -> Geometry:
        for name, size in zip(("views", "rows", "columns"), geometry.shape, strict=True):
            start, stop = getattr(self, name) or (0, size)
            if not 0 <= start < stop <= size:
                raise InputError(f"{name} must rise and lie within 0 to {size}, not {start} to {stop}")
        rows, columns = (ends and slice(*ends) for ends in (self.rows, self.columns))
        return geometry.views(np.array(self.kept_views(geometry.shape[0]))).window(rows, columns)

    def kept_views(self, count: int) -> range:
        return range(*self.views or (0, count), self.every)

    def images_after(self, images: Any) -> Any:
        return images[..., slice(*self.rows or (None,)), slice(*self.columns or (None,))]


class Bin(_Shrink):
    """Average pixels in groups. What is left over at the last rows and columns is dropped."""

    name = "bin"
    factor: PositiveInt | tuple[PositiveInt, PositiveInt] = 2
    """One for both, or [rows, columns]. Rows are binned only as far as there are any."""

    def geometry_after(self, geometry: Geometry) -> Geometry:
        rows, columns = self._factors(geometry.rows)
        if columns > geometry.columns:
            raise InputError(f"the factor is larger than the {geometry.columns} columns")
        return geometry.binned(rows, columns)

    def images_after(self, images: Any) -> Array:
        return mean_of_groups(np.asarray(images), *self._factors(images.shape[-2]))

    def _factors(self, rows: int) -> tuple[int, int]:
        along_rows, along_columns = np.broadcast_to(self.factor, 2).tolist()
        return min(along_rows, rows), along_columns


class _Views(Stage):
    name = "crop"
    change: _Shrink
    thickness: int

    def access(self) -> Access:
        return Blocks("angle", size=self.thickness)

    def describe(self, scene: Scene) -> Outputs:
        data = scene["data"]
        dtype = data.dtype if isinstance(self.change, Crop) else np.float32
        return {"data": data_template(scene["geometry"], data.attrs["quantity"], dtype).assign_attrs(data.attrs)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes + 8 * thickness * scene["data"][0].size

    def run(self, scene: Scene, block: slice) -> Outputs:
        kept = self.change.kept_views(len(scene["data"]))[block]
        return {
            "data": np.asarray(self.change.images_after(scene["data"].variable[kept.start : kept.stop : kept.step]))
        }


def _with_default_grid(geometry: Geometry) -> Geometry:
    if geometry.grid_known:
        return geometry
    height, width = geometry.pixel_at_axis_mm
    slices, middle = geometry.rows, geometry.height_at_axis((geometry.rows - 1) / 2)
    if geometry.whole_cone_slope:  # a preview's slab, which has more rows than it has whole slices
        slices = max(1, round(geometry.grid.shape[0] * geometry.grid.voxel_mm[0] / height))
        middle = geometry.grid.center_mm[0]
    grid = Grid((slices, geometry.columns, geometry.columns), (height, width, width), (middle, 0, 0))
    return full_field(replace(geometry, grid=grid))
