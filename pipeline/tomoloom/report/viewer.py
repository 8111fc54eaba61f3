"""What the viewer is given: the volume whole if it fits, or else an overview, three sharp slices and the defects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.threads import in_parallel
from tomoloom.base.types import Array
from tomoloom.report.boxes import EXTREMES, MEAN, Box, gather, planes_through, voxel_of
from tomoloom.report.packing import LEVELS, Scale, class_codes, packed
from tomoloom.report.pictures import CLASS_COLORS, RAMPS, USUAL_TOP_PERCENTILE, Window, runs_down, window_of

_CLASSES = ("labels", "regions")
# Shares of the bins that a page has room for. At 2 bytes a voxel, the patches fit even if nothing compresses.
_OF_OVERVIEW = 0.6
_OF_EACH_PLANE = 0.25
_OF_PATCHES = 0.44
# These are plain choices.
_COARSER = 0.6  # of its bins, each time that a piece is too large for the page
_LARGEST_PATCH = 2**17
_THINNEST_PATCH = 4
_AROUND_DEFECT = 1.25  # times its length
_OVER_PART = 0.5  # of the part's contrast: white lies no higher, so that dense inserts do not make the part dark
_ERROR_PERCENTILE = 99.5
_LEAST_ERROR_CODES = 8  # fewer would show the rounding of the image and the truth to their codes
_MOST_REGIONS = 64
_MOST_CHARACTERS = 48  # of a unit or a region's name


@dataclass(frozen=True, eq=False)
class Piece:
    box: Box
    layers: dict[str, Array]
    plane: int | None = None
    """The axis across a piece that is a single slice."""

    def coarser(self, voxel: Array) -> "Piece":
        inner = Box.whole(self.box.shape.tolist()).within(_COARSER * self.box.size, voxel * self.box.step)

        def binned(part: Array, rule: np.ufunc) -> Array:
            return gather(xr.DataArray(part, dims=("z", "y", "x")), [inner], [rule])[0][0]

        layers = {name: np.array([*map(binned, array, _rules(name))]) for name, array in self.layers.items()}
        return Piece(replace(self.box, step=self.box.step * inner.step), layers, self.plane)


class Viewer:
    """`volumes` has `image` and perhaps truth, std, labels and regions, all on one grid. Each is read once.

    It opens at `point`. Each of the `defects` has its indices and its length. `part_level` is the part's gray value.
    """

    def __init__(
        self, volumes: dict[str, xr.DataArray], point: Array, defects: Array, bins: int, part_level: float | None = None
    ) -> None:
        self.volumes = volumes
        self.point = point
        self.part_level = part_level
        self.image = volumes["image"]
        self.voxel = voxel_of(self.image)

        whole = Box.whole(self.image.shape)
        overview = whole.within(bins if whole.size <= bins else _OF_OVERVIEW * bins, self.voxel)
        planes = planes_through(self.image, point, int(_OF_EACH_PLANE * bins))
        room = min(_OF_PATCHES * bins / len(volumes) / (len(defects) or 1), _LARGEST_PATCH)
        patches = [self._patch(whole, place, room) for place in defects]
        boxes = [overview, *planes, *patches]

        found = {name: gather(volume, boxes, _rules(name)) for name, volume in volumes.items()}
        pieces = [Piece(box, {name: found[name][number] for name in found}) for number, box in enumerate(boxes)]
        self.overview = pieces[0]
        self.planes = [replace(piece, plane=axis) for axis, piece in enumerate(pieces[1 : 1 + len(planes)])]
        self.patches = pieces[1 + len(planes) :]

    def _patch(self, whole: Box, place: Array, bins: float) -> Box:
        """As many voxels as there is room for, and binned only if the defect is wider than that."""
        *center, length = place
        is_thin = whole.stop <= _THINNEST_PATCH
        thick_axes = max(int(np.count_nonzero(~is_thin)), 1)
        side = np.floor((bins / whole.stop[is_thin].prod()) ** (1 / thick_axes))
        sides = np.maximum(max(side, _THINNEST_PATCH), _AROUND_DEFECT * length / self.voxel)
        return whole.around(np.array(center), sides).within(bins, self.voxel)

    @cached_property
    def windows(self) -> dict[str, Window]:
        """The values at the ends of each ramp, as the viewer opens."""

        def arrays(name: str) -> list[Array]:
            return [piece.layers[name] for piece in (*self.planes, self.overview, *self.patches[:1])]

        is_one_peak = "cut_at" in self.image.attrs
        top = 100 if is_one_peak else USUAL_TOP_PERCENTILE
        black, white = window_of(arrays("image"), top)
        if self.part_level is not None and self.part_level > black:
            white = min(white, self.part_level + _OVER_PART * (self.part_level - black))
        windows = {"image": (black, white)}
        if "truth" in self.volumes:
            with np.errstate(invalid="ignore", over="ignore"):
                errors = [np.abs(piece.layers["image"] - piece.layers["truth"]) for piece in self.planes]
            _, largest = window_of(errors, _ERROR_PERCENTILE)
            largest = max(largest, _LEAST_ERROR_CODES * (white - black) / LEVELS)
            windows |= {"truth": (black, white), "error": (-largest, largest)}
        if "std" in self.volumes:
            _, largest = window_of(arrays("std"), top)
            windows["std"] = (0, abs(largest) or 1)
        return windows

    @cached_property
    def scales(self) -> dict[str, Scale]:
        pieces = [self.overview, *self.planes, *self.patches]
        names = sorted(self.volumes.keys() - _CLASSES)
        return {name: Scale.of([piece.layers[name] for piece in pieces], self.windows[name]) for name in names}

    def _packed(self, most_bytes: int) -> dict[Piece, list[str]]:
        """The text of each layer. The overview or a slice, whichever is largest, is binned further until all fit."""
        scales = self.scales

        def pack(layer: tuple[str, Array]) -> str:
            name, array = layer
            return packed(scales[name].codes(array) if name in scales else class_codes(array))

        wide = [self.overview, *self.planes]
        texts: dict[Piece, list[str]] = {}
        while True:
            overview = wide[0]
            kept = [overview, *(piece for piece in (*wide, *self.patches) if piece.box.is_finer_than(overview.box))]
            new_layers = [layer for piece in kept if piece not in texts for layer in piece.layers.items()]
            new_texts = iter(in_parallel(pack, new_layers))
            texts = {piece: texts.get(piece) or [next(new_texts) for _ in piece.layers] for piece in kept}
            sizes = {piece: sum(map(len, layers)) for piece, layers in texts.items()}
            if sum(sizes.values()) <= most_bytes:
                return texts
            largest = int(np.argmax([sizes.get(piece, 0) for piece in wide]))
            wide[largest] = wide[largest].coarser(self.voxel)

    def content(self, most_bytes: int) -> dict[str, Any]:
        """Its voxels take no more than `most_bytes`."""
        regions = self.volumes["regions"].attrs.get("names", ()) if "regions" in self.volumes else ()
        return {
            "shape": self.image.shape,
            "voxel": self.voxel.tolist(),
            "origin": [float(self.image[dim][0]) for dim in "zyx"],
            "down": [runs_down(self.image, dim) for dim in "zyx"],
            "unit": self.image.z.attrs["units"][:_MOST_CHARACTERS],
            "point": self.point.tolist(),
            "scales": {name: vars(scale) for name, scale in self.scales.items()},
            "shown": {name: self._shown(name) for name in self.windows},
            "colors": CLASS_COLORS,
            "classes": self._class_names(),
            "regions": [name[:_MOST_CHARACTERS] for name in regions[:_MOST_REGIONS]],
            "pieces": [_as_json(piece, texts) for piece, texts in self._packed(most_bytes).items()],
        }

    def _class_names(self) -> list[str]:
        """Of as many classes as the labels have, whatever they state."""
        if "labels" not in self.volumes:
            return []
        count = int(self.overview.layers["labels"].max()) + 1
        if count <= 2 and self.part_level is not None:
            return ["void, air or fixture", "the part"]
        return [f"class {number}" for number in range(count)]

    def _shown(self, name: str) -> dict[str, Any]:
        units = self.volumes.get(name, self.image).attrs.get("units", "")[:_MOST_CHARACTERS]
        return {"window": self.windows[name], "ramp": RAMPS[ramp_of(name)], "units": units}


def ramp_of(name: str) -> str:
    return {"std": "heat", "error": "signed"}.get(name, "gray")


def _as_json(piece: Piece, texts: list[str]) -> dict[str, Any]:
    box = {name: getattr(piece.box, name).tolist() for name in ("start", "stop", "step", "shape")}
    return {**box, "plane": piece.plane, "layers": dict(zip(piece.layers, texts, strict=True))}


def _rules(name: str) -> tuple[np.ufunc, ...]:
    return EXTREMES if name in _CLASSES else MEAN
