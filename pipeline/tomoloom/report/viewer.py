"""What viewer.js is given: the volume whole if it fits, or else an overview, three sharp slices and the defects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from tomoloom.operators.base import Array
from tomoloom.operators.threads import in_parallel
from tomoloom.report.boxes import EXTREMES, MEAN, Box, gather, voxel_of
from tomoloom.report.defects import MOST_LISTED
from tomoloom.report.packing import Scale, class_codes, packed
from tomoloom.report.pictures import CLASS_COLORS, RAMPS, runs_down, window_of

CLASSES = ("labels", "regions")
_WIDEST_PATCH = 2**17


@dataclass(frozen=True)
class Piece:
    box: Box
    layers: dict[str, Array]
    plane: int | None = None
    """The axis across a piece that is a single slice."""

    def halved(self, voxel: Array) -> "Piece":
        inner = Box.whole(self.box.shape.tolist()).within(self.box.size // 2, voxel * self.box.step)
        layers = {
            name: np.concatenate(
                [
                    gather(xr.DataArray(part, dims=[*"zyx"]), [inner], [rule])[0]
                    for part, rule in zip(array, _rules(name), strict=True)
                ]
            )
            for name, array in self.layers.items()
        }
        return Piece(replace(self.box, step=self.box.step * inner.step), layers, self.plane)


def planes_through(volume: xr.DataArray, point: Array, bins: int) -> list[Box]:
    """Across z and, unless it is a flat picture, across y and x."""
    whole, voxel = Box.whole(volume.shape[-3:]), voxel_of(volume)
    return [whole.cut(axis, point[axis]).within(bins // 4, voxel) for axis in range(3 if whole.stop[0] > 2 else 1)]


class Viewer:
    """`volumes` has `image` and perhaps truth, std, labels and regions, all on one grid. Each is read once."""

    def __init__(self, volumes: dict[str, xr.DataArray], point: Array, defects: Array, bins: int) -> None:
        self.volumes, self.point, self.defects = volumes, point, defects
        self.image, self.voxel = volumes["image"], voxel_of(volumes["image"])
        whole, planes = Box.whole(self.image.shape), planes_through(self.image, point, bins)
        overview = whole.within(bins if whole.size <= bins else 0.6 * bins, self.voxel)
        listed = defects[:MOST_LISTED]
        # At 2 bytes a voxel, the patches fit in the page even if nothing compresses.
        room = 0.44 * bins / len(volumes) / (len(listed) or 1)
        boxes = [overview, *planes, *(self._patch(whole, place, min(room, _WIDEST_PATCH)) for place in listed)]
        found = {name: gather(volume, boxes, _rules(name)) for name, volume in volumes.items()}
        pieces = [Piece(box, {name: found[name][number] for name in found}) for number, box in enumerate(boxes)]
        self.overview, self.patches = pieces[0], pieces[1 + len(planes) :]
        self.planes = [replace(piece, plane=axis) for axis, piece in enumerate(pieces[1 : 1 + len(planes)])]

    def _patch(self, whole: Box, place: Array, bins: float) -> Box:
        """As many voxels as there is room for, and binned only if the defect is wider than that."""
        thick = np.count_nonzero(whole.stop > 4)
        side = (bins / whole.stop[whole.stop <= 4].prod()) ** (1 / max(thick, 1)) // 1
        return whole.around(place[:3], np.maximum(max(side, 4), 1.25 * place[3] / self.voxel)).within(bins, self.voxel)

    @cached_property
    def windows(self) -> dict[str, tuple[float, float]]:
        def arrays(name: str) -> list[Array]:
            return [piece.layers[name] for piece in (*self.planes, self.overview)]

        top = 100 if "cut_at" in self.image.attrs else 99.9  # there, a few voxels hold it all
        windows = {"image": window_of(arrays("image"), top)}
        if "truth" in self.volumes:
            with np.errstate(invalid="ignore", over="ignore"):
                errors = [np.abs(piece.layers["image"] - piece.layers["truth"]) for piece in self.planes]
            largest = window_of(errors, 99.5)[1]
            windows |= {"truth": windows["image"], "error": (-largest, largest)}
        if "std" in self.volumes:
            windows["std"] = (0, abs(window_of(arrays("std"), top)[1]) or 1)
        return windows

    def content(self, most_bytes: int) -> dict[str, Any]:
        """Its voxels take no more than `most_bytes`: the largest piece is binned further until they do."""
        pieces = [self.overview, *self.planes, *self.patches]
        scales = {
            name: Scale.of([piece.layers[name] for piece in pieces], self.windows[name])
            for name in self.volumes
            if name not in CLASSES
        }

        def pack(layer: tuple[str, Array]) -> str:
            name, array = layer
            return packed(scales[name].codes(array) if name in scales else class_codes(array))

        texts: dict[Box, list[str]] = {}
        while True:
            kept = [pieces[0], *(piece for piece in pieces[1:] if piece.box.is_finer_than(pieces[0].box))]
            new = [piece for piece in kept if piece.box not in texts]
            done = iter(in_parallel(pack, [layer for piece in new for layer in piece.layers.items()]))
            texts |= {piece.box: [next(done) for _ in piece.layers] for piece in new}
            sizes = {piece.box: sum(map(len, texts[piece.box])) for piece in kept}
            if sum(sizes.values()) <= most_bytes:
                break
            largest = max(range(1 + len(self.planes)), key=lambda number: sizes.get(pieces[number].box, 0))
            pieces[largest] = pieces[largest].halved(self.voxel)

        regions = self.volumes["regions"].attrs.get("names", ()) if "regions" in self.volumes else ()
        return {
            "shape": self.image.shape,
            "voxel": self.voxel.tolist(),
            "origin": [float(self.image[dim][0]) for dim in "zyx"],
            "down": [runs_down(self.image, dim) for dim in "zyx"],
            "unit": self.image.z.attrs["units"][:40],
            "point": self.point.tolist(),
            "defects": self.defects.tolist(),
            "scales": {name: vars(scale) for name, scale in scales.items()},
            "shown": {name: self._shown(name) for name in self.windows},
            "colors": CLASS_COLORS,
            "classes": self.volumes["labels"].attrs.get("classes", 2) if "labels" in self.volumes else 0,
            "regions": [name[:48] for name in regions[:64]],
            "pieces": [
                {
                    **{name: getattr(piece.box, name).tolist() for name in ("start", "stop", "step", "shape")},
                    "plane": piece.plane,
                    "layers": dict(zip(piece.layers, texts[piece.box], strict=True)),
                }
                for piece in kept
            ],
        }

    def _shown(self, name: str) -> dict[str, Any]:
        units = self.volumes.get(name, self.image).attrs.get("units", "")[:40]
        return {"window": self.windows[name], "ramp": RAMPS[ramp_of(name)], "units": units}


def ramp_of(name: str) -> str:
    return {"std": "heat", "error": "signed"}.get(name, "gray")


def _rules(name: str) -> tuple[np.ufunc, ...]:
    return EXTREMES if name in CLASSES else MEAN
