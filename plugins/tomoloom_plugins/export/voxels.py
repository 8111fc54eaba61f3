"""A volume's values as they are to be written, a slab at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import xarray as xr

from tomoloom import Array, InputError, in_parallel, spans
from tomoloom.formats import THICKNESS

T = TypeVar("T")
LANES = 2  # one reads while the other writes


@dataclass(frozen=True)
class Voxels:
    volume: xr.DataArray
    dtype: np.dtype
    scale: tuple[float, float] | None = None
    """The slope and the intercept that turn the written gray levels back into values."""

    @classmethod
    def of(cls, volume: xr.DataArray, bits: int | None = None, window: tuple[float, float] | None = None) -> Self:
        """Whole numbers always keep their values."""
        as_it_is = cls(volume, np.dtype(np.uint8) if volume.dtype == bool else volume.dtype.newbyteorder("<"))
        if bits is None:
            return as_it_is
        narrow = replace(as_it_is, dtype=np.dtype(f"<u{bits // 8}"))
        white = np.iinfo(narrow.dtype).max
        low, high = window or as_it_is.extremes()
        if volume.dtype.kind != "f":
            if low < 0 or high > white:
                raise InputError(f"`{volume.name}` runs from {low:,.0f} to {high:,.0f}, which {bits} bits cannot hold")
            return narrow
        if not np.isfinite(high - low):
            raise InputError(f"`{volume.name}` holds NaN or infinity, which whole numbers cannot: leave out `bits`")
        return replace(narrow, scale=((high - low) / white or 1.0, low))

    @property
    def units(self) -> str:
        return self.volume.attrs.get("units", "") if self.volume.dtype.kind == "f" else ""

    @property
    def is_in_mm(self) -> bool:
        return self.volume.z.attrs["units"] == "mm"

    @property
    def attributes(self) -> dict[str, Any]:
        """By the CF conventions, which xarray applies."""
        attributes: dict[str, Any] = {"units": self.units} if self.units else {}
        if self.scale:
            attributes["scale_factor"], attributes["add_offset"] = self.scale
        return attributes

    def converted(self, values: Array) -> Array:
        if not self.scale:
            return np.ascontiguousarray(values, self.dtype)
        slope, intercept = self.scale
        gray = np.empty(values.shape, self.dtype)
        for target, image in zip(gray, values, strict=True):  # an image stays in the cache, and a slab does not
            levels = (image - intercept) / slope
            if np.isnan(levels.min()):
                raise InputError(f"`{self.volume.name}` holds NaN, which whole numbers cannot: leave out `bits`")
            target[...] = np.rint(levels.clip(0, np.iinfo(self.dtype).max, out=levels), out=levels)
        return gray

    def slab(self, slices: slice) -> Array:
        return self.converted(self.volume.variable[slices].values)

    def each_slab(self, action: Callable[[slice, Array], T]) -> list[T]:
        """In no fixed order."""
        slabs = spans(len(self.volume), THICKNESS)
        lanes = [slabs[lane::LANES] for lane in range(LANES)]
        results = in_parallel(lambda lane: [action(slices, self.slab(slices)) for slices in lane], lanes)
        return [result for of_lane in results for result in of_lane]

    def extremes(self) -> tuple[float, float]:
        return outermost(self.each_slab(lambda _, values: (values.min(), values.max())))

    def fill(self, path: Path, start: int, look: Callable[[Array], Any] = len) -> list[Any]:
        """Write the voxels into a file, from this byte on. Gives what `look` makes of each slab."""
        slice_bytes = self.volume[0].size * self.dtype.itemsize
        end = start + len(self.volume) * slice_bytes
        with path.open("ab") as file:  # writing is slower while the file grows
            file.truncate(max(file.tell(), end))

        def write(slices: slice, values: Array) -> Any:
            with path.open("r+b") as file:
                file.seek(start + slices.start * slice_bytes)
                file.write(values.data)
            return look(values)

        return self.each_slab(write)


def outermost(ranges: list[tuple[Any, Any]]) -> tuple[float, float]:
    """The one range that spans them all."""
    return float(np.min(ranges)), float(np.max(ranges))
