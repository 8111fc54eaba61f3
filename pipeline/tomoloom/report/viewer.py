"""What viewer.js is given: the volume whole if it fits, or else an overview, three sharp slices and the defects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.base.threads import in_parallel
from tomoloom.base.types import Array
from tomoloom.report.boxes import EXTREMES, MEAN, Box, gather, planes_through, voxel_of
from tomoloom.report.defects import MOST_LISTED
from tomoloom.report.packing import LEVELS, Scale, class_codes, packed
from tomoloom.report.pictures import CLASS_COLORS, RAMPS, runs_down, window_of

CLASSES = ("labels", "regions")
_LARGEST_PATCH = 2**17


@dataclass(frozen=True, eq=False)
class Piece:
    box: Box
    layers: dict[str, Array]
    plane: int | None = None
    """The axis across a piece that is a single slice."""

    def coarser(self, voxel: Array) -> "Piece":
        inner = Box.whole(self.box.shape.tolist()).within(0.6 * self.box.size, voxel * self.box.step)

        def binned(part: Array, rule: np.ufunc) -> Array:
            return gather(xr.DataArray(part, dims=("z", "y", "x")), [inner], [rule])[0][0]

        layers = {name: np.array([*map(binned, array, _rules(name))]) for name, array in self.layers.items()}
        return Piece(replace(self.box, step=self.box.step * inner.step), layers, self.plane)


class Viewer:
    """`volumes` has `image` and perhaps truth, std, labels and regions, all on one grid. Each is read once."""

    def __init__(self, volumes: dict[str, xr.DataArray], point: Array, defects: Array, bins: int) -> None:
        self.volumes, self.point, self.defects = volumes, point, defects
        self.image, self.voxel = volumes["image"], voxel_of(volumes["image"])
        whole, planes = Box.whole(self.image.shape), planes_through(self.image, point, bins // 4)
        overview = whole.within(bins if whole.size <= bins else 0.6 * bins, self.voxel)
        listed = defects[:MOST_LISTED]
        # At 2 bytes a voxel, the patches fit in the page even if nothing compresses.
        room = 0.44 * bins / len(volumes) / (len(listed) or 1)
        boxes = [overview, *planes, *(self._patch(whole, place, min(room, _LARGEST_PATCH)) for place in listed)]
        found = {name: gather(volume, boxes, _rules(name)) for name, volume in volumes.items()}
        pieces = [Piece(box, {name: found[name][number] for name in found}) for number, box in enumerate(boxes)]
        self.overview, self.patches = pieces[0], pieces[1 + len(planes) :]
        self.planes = [replace(piece, plane=axis) for axis, piece in enumerate(pieces[1 : 1 + len(planes)])]

    def _patch(self, whole: Box, place: Array, bins: float) -> Box:
        """As many voxels as there is room for, and binned only if the defect is wider than that."""
        thick = int(np.sum(whole.stop > 4))
        side = (bins / whole.stop[whole.stop <= 4].prod()) ** (1 / max(thick, 1)) // 1
        return whole.around(place[:3], np.maximum(max(side, 4), 1.25 * place[3] / self.voxel)).within(bins, self.voxel)

    @cached_property
    def windows(self) -> dict[str, tuple[float, float]]:
        """The values at the ends of each ramp, as the viewer opens."""

        def arrays(name: str) -> list[Array]:
            return [piece.layers[name] for piece in (*self.planes, self.overview, *self.patches[:1])]

        top = 100 if "cut_at" in self.image.attrs else 99.9  # there, a few voxels hold it all
        windows = {"image": window_of(arrays("image"), top)}
        if "truth" in self.volumes:
            with np.errstate(invalid="ignore", over="ignore"):
                errors = [np.abs(piece.layers["image"] - piece.layers["truth"]) for piece in self.planes]
            # Less would show the rounding of the two to their codes.
            largest = max(window_of(errors, 99.5)[1], 8 * float(np.ptp(windows["image"])) / LEVELS)
            windows |= {"truth": windows["image"], "error": (-largest, largest)}
        if "std" in self.volumes:
            windows["std"] = (0, abs(window_of(arrays("std"), top)[1]) or 1)
        return windows

    @cached_property
    def scales(self) -> dict[str, Scale]:
        pieces, names = [self.overview, *self.planes, *self.patches], self.volumes.keys() - CLASSES
        return {name: Scale.of([piece.layers[name] for piece in pieces], self.windows[name]) for name in sorted(names)}

    def _packed(self, most_bytes: int) -> dict[Piece, list[str]]:
        """The text of each layer. The overview or a slice, whichever is largest, is binned further until all fit."""
        wide, scales, texts = [self.overview, *self.planes], self.scales, dict[Piece, list[str]]()

        def pack(layer: tuple[str, Array]) -> str:
            name, array = layer
            return packed(scales[name].codes(array) if name in scales else class_codes(array))

        while True:
            kept = [wide[0], *(piece for piece in (*wide, *self.patches) if piece.box.is_finer_than(wide[0].box))]
            new = [layer for piece in kept if piece not in texts for layer in piece.layers.items()]
            done = iter(in_parallel(pack, new))
            texts = {piece: texts.get(piece) or [next(done) for _ in piece.layers] for piece in kept}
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
            "unit": self.image.z.attrs["units"][:40],
            "point": self.point.tolist(),
            "defects": self.defects.tolist(),
            "scales": {name: vars(scale) for name, scale in self.scales.items()},
            "shown": {name: self._shown(name) for name in self.windows},
            "colors": CLASS_COLORS,
            "classes": self.volumes["labels"].attrs.get("classes", 2) if "labels" in self.volumes else 0,
            "regions": [name[:48] for name in regions[:64]],
            "pieces": [
                {
                    **{name: getattr(piece.box, name).tolist() for name in ("start", "stop", "step", "shape")},
                    "plane": piece.plane,
                    "layers": dict(zip(piece.layers, texts, strict=True)),
                }
                for piece, texts in self._packed(most_bytes).items()
            ],
        }

    def _shown(self, name: str) -> dict[str, Any]:
        units = self.volumes.get(name, self.image).attrs.get("units", "")[:40]
        return {"window": self.windows[name], "ramp": RAMPS[ramp_of(name)], "units": units}


def ramp_of(name: str) -> str:
    return {"std": "heat", "error": "signed"}.get(name, "gray")


def _rules(name: str) -> tuple[np.ufunc, ...]:
    return EXTREMES if name in CLASSES else MEAN
