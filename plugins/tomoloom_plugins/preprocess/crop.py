"""Stages that keep less of a scan or of a volume. The geometry or the coordinates follow, so nothing moves in mm."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import xarray as xr
from pydantic import PositiveInt, model_validator

from tomoloom import (
    Access,
    Array,
    Blocks,
    Geometry,
    Grid,
    InputError,
    Outputs,
    Scene,
    Stage,
    data_template,
    grid_of,
    template,
    volume_template,
)
from tomoloom.formats import THICKNESS
from tomoloom.operators import full_field, mean_of_groups

_BLOCK_PIXELS = 2**22  # of the input; a block then stays in the cache
_BYTES_PER_INPUT_PIXEL = 8  # as it is read, and as it is summed
Span = tuple[int, int] | None


class _Shrink(Stage):
    """Of a scan, it changes the geometry and the flat and dark, and then has `_Views` change the data."""

    def volume_phase(self, scene: Scene) -> "_Voxels | None":
        """None if it is for the scan."""
        raise NotImplementedError

    def geometry_after(self, geometry: Geometry) -> Geometry:
        raise NotImplementedError

    def images_after(self, images: Any) -> Any:
        raise NotImplementedError

    def kept_views(self, count: int) -> range:
        return range(count)

    def phases(self, scene: Scene) -> list[Stage]:
        if of_volume := self.volume_phase(scene):
            return [of_volume]
        _, rows, columns = scene["geometry"].shape
        chunks = 1 + _BLOCK_PIXELS // (THICKNESS * rows * columns)
        return [self, _Views(change=self, thickness=chunks * THICKNESS)]

    def describe(self, scene: Scene) -> Outputs:
        geometry = _with_default_grid(self.geometry_after(scene["geometry"]))
        image = template({"row": geometry.rows, "column": geometry.columns})
        calibration = ("flat", "dark") if scene.projections().attrs["quantity"] == "counts" else ()
        return {"geometry": geometry, **{name: image for name in calibration if name in scene}}

    def run(self, scene: Scene) -> Outputs:
        outputs = self.describe(scene)
        outputs |= {name: self.images_after(scene[name].values) for name in outputs if name != "geometry"}
        if "flat" in outputs and "flat_sets" in scene:
            sets = scene["flat_sets"]
            kept = self.kept_views(len(scene["data"]))
            places = {"flat_set": (sets.coords["flat_set"].values - kept.start) / kept.step}
            outputs["flat_sets"] = xr.DataArray(self.images_after(sets.values), places, sets.dims, attrs=sets.attrs)
        return outputs


class Crop(_Shrink):
    """Keep part of the scan, or of the image. Each range runs from its first number to before its second.

    The geometry, the flat and the dark follow, so nothing moves in mm.
    """

    name = "crop"
    rows: Span = None
    """The detector rows to keep, counted along the axis."""
    columns: Span = None
    """The detector columns to keep. Later column numbers, such as `center`, count from the first that is kept."""
    views: Span = None
    """The views to keep, in the order in which they were read."""
    every: PositiveInt = 1
    """Keep only one view in so many."""
    z: Span = None
    """The image's voxels to keep along z."""
    y: Span = None
    """The image's voxels to keep along y."""
    x: Span = None
    """The image's voxels to keep along x."""

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self._cuts_scan and self._cuts_volume:
            raise ValueError("give `rows`, `columns`, `views` and `every` for a scan, or `z`, `y` and `x` for a volume")
        return self

    @property
    def _cuts_scan(self) -> bool:
        return bool(self.rows or self.columns or self.views or self.every > 1)

    @property
    def _cuts_volume(self) -> bool:
        return bool(self.z or self.y or self.x)

    def previewed(self) -> Stage:
        return self.model_copy(update={"rows": None, "z": None})

    def volume_phase(self, scene: Scene) -> "_Voxels | None":
        if not (self._cuts_volume or _has_only_volume(scene)):
            return None
        if self._cuts_scan:
            raise InputError("what was read is already reconstructed: crop it with `z`, `y` and `x`")
        spans = [self._span(dim, size) for dim, size in scene["image"].sizes.items()]
        return _Voxels(spans=spans, factors=[1, 1, 1])

    def geometry_after(self, geometry: Geometry) -> Geometry:
        views, rows, columns = geometry.shape
        self._span("views", views)
        kept = geometry.views(np.array(self.kept_views(views)))
        return kept.window(slice(*self._span("rows", rows)), slice(*self._span("columns", columns)))

    def kept_views(self, count: int) -> range:
        return range(*self._span("views", count), self.every)

    def images_after(self, images: Any) -> Any:
        rows, columns = images.shape[-2:]
        return images[..., slice(*self._span("rows", rows)), slice(*self._span("columns", columns))]

    def _span(self, name: str, size: int) -> tuple[int, int]:
        start, stop = getattr(self, name) or (0, size)
        if not 0 <= start < stop <= size:
            raise InputError(f"{name} must rise and lie within 0 to {size}, not {start} to {stop}")
        return start, stop


class Bin(_Shrink):
    """Average the scan's pixels, or a volume's voxels, in groups. What is left over at the far edges is dropped."""

    name = "bin"
    factor: PositiveInt | tuple[PositiveInt, PositiveInt] | tuple[PositiveInt, PositiveInt, PositiveInt] = 2
    """The size of a group: one number for all axes, [rows, columns] or [z, y, x].
    Where there is a scan, only the last form bins the image.
    Rows and slices are binned only as far as there are any."""

    def volume_phase(self, scene: Scene) -> "_Voxels | None":
        count = np.size(self.factor)
        if count != 3 and not _has_only_volume(scene):
            return None
        if count == 2:
            raise InputError("what was read is already reconstructed: give one factor, or three for z, y and x")
        shape = scene["image"].shape
        along_z, along_y, along_x = np.broadcast_to(self.factor, 3).tolist()
        if along_y > shape[1] or along_x > shape[2]:
            raise InputError(f"the factor is larger than the {shape[1]} x {shape[2]} voxels of a slice")
        factors = [min(along_z, shape[0]), along_y, along_x]
        spans = [(0, size - size % factor) for size, factor in zip(shape, factors, strict=True)]
        return _Voxels(spans=spans, factors=factors)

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
        return block_bytes + _BYTES_PER_INPUT_PIXEL * thickness * scene["data"][0].size

    def run(self, scene: Scene, block: slice) -> Outputs:
        data = scene["data"]
        kept = self.change.kept_views(len(data))[block]
        views = data.variable[kept.start : kept.stop : kept.step]
        return {"data": np.asarray(self.change.images_after(views))}


class _Voxels(Stage):
    """The means of groups of voxels within a box of the image."""

    name = "crop"
    spans: list[tuple[int, int]]
    factors: list[int]

    def access(self) -> Access:
        return Blocks("z")

    def describe(self, scene: Scene) -> Outputs:
        image = scene["image"]
        box = grid_of(image[*(slice(*span) for span in self.spans)])
        shape = tuple(np.floor_divide(box.shape, self.factors).tolist())
        voxel_mm = tuple(np.multiply(box.voxel_mm, self.factors).tolist())
        grid = Grid(shape, voxel_mm, box.center_mm)
        result = volume_template(grid, image.z.attrs["units"], units=image.attrs.get("units", ""))
        result["z"].attrs = image.z.attrs | result.z.attrs  # with the volume's place in the world
        return {"image": result}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes + _BYTES_PER_INPUT_PIXEL * thickness * self.factors[0] * scene["image"][0].size

    def run(self, scene: Scene, block: slice) -> Outputs:
        (first, _), y, x = self.spans
        along_z, along_y, along_x = self.factors
        z = slice(first + block.start * along_z, first + block.stop * along_z)
        values = mean_of_groups(scene["image"].variable[z, slice(*y), slice(*x)].values, along_y, along_x)
        if along_z > 1:
            values = values.reshape(-1, along_z, *values.shape[1:]).mean(axis=1)
        return {"image": values}


def _has_only_volume(scene: Scene) -> bool:
    return "image" in scene and "data" not in scene


def _with_default_grid(geometry: Geometry) -> Geometry:
    if geometry.grid_known:
        return geometry
    height, width = geometry.pixel_at_axis_mm
    if geometry.whole_cone_slope:  # a preview's slab, which has more rows than it has whole slices
        slices = max(1, round(geometry.grid.shape[0] * geometry.grid.voxel_mm[0] / height))
        middle = geometry.grid.center_mm[0]
    else:
        slices = geometry.rows + round(np.ptp(geometry.source[:, 2]) / height)  # a stack of circles is higher
        middle = geometry.height_at_axis((geometry.rows - 1) / 2)
    grid = Grid((slices, geometry.columns, geometry.columns), (height, width, width), (middle, 0, 0))
    return full_field(replace(geometry, grid=grid))
