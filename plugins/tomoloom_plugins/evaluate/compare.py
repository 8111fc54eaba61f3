"""The stage `compare`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from tomoloom import Access, Array, InputError, Outputs, Reduce, Scene, Stage, Value, grid_of, template
from tomoloom.arrays import HISTOGRAM_BYTES, Histogram, classify, histogram, otsu
from tomoloom_plugins.evaluate import similarity

_HALO = similarity.WINDOW // 2
_SAME_PLACE = 0.01  # voxels, within which two grids count as one
_MOST_CLASSES = 32  # as many as any built-in stage makes


@dataclass(frozen=True)
class _Sums:
    """Over one block."""

    squared_error: float
    similarity: float
    confusion: Array | None
    """Voxels by their true and their found class."""


class Compare(Stage):
    """Score `image` against `truth` by PSNR and SSIM, and `labels` by Dice and the Matthews correlation.

    PSNR and SSIM take the truth's range. The true labels are as many Otsu classes of the truth as `labels` has. Dice is
    for all classes above 0 together.
    """

    name = "compare"

    def phases(self, scene: Scene) -> list[Stage]:
        return [_FindLevels(), self]

    def access(self) -> Access:
        return Reduce("z", halo=_HALO)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        band = scene["truth"][:thickness, : similarity.ROWS_AT_ONCE + 2 * _HALO]
        return 2 * block_bytes + similarity.BYTES_PER_VOXEL * band.size

    def describe(self, scene: Scene) -> Outputs:
        image = grid_of(scene["image"])
        truth = grid_of(scene["truth"])
        tolerance = _SAME_PLACE * min(truth.voxel_mm)
        if image.shape != truth.shape or not np.allclose(image.corners, truth.corners, atol=tolerance):
            raise InputError(f"the image and the truth are on different grids: {image} and {truth}")
        names = ["psnr_db", "ssim"]
        if "labels" in scene:
            names += ["dice", "matthews"]
        return dict.fromkeys(names, Value())

    def run(
        self, image: Array, truth: Array, truth_levels: Array, block: slice, scene: Scene, labels: Array | None = None
    ) -> _Sums:
        before = min(block.start, _HALO)
        own = slice(before, before + block.stop - block.start)
        window = similarity.window_for(scene["truth"].shape)
        # With its halo, a block holds just the windows that are centered on its own slices.
        seen = own if window[0] == 1 else slice(None)
        errors = (np.subtract(found, true, dtype=float) for found, true in zip(image[own], truth[own], strict=True))
        return _Sums(
            squared_error=sum(float(np.square(error).sum()) for error in errors),
            similarity=similarity.similarity_sum(image[seen], truth[seen], window, np.ptp(truth_levels)),
            confusion=None if labels is None else _confusion(truth[own], labels[own], truth_levels[1:-1]),
        )

    def combine(self, parts: list[_Sums], truth_levels: Array, scene: Scene) -> Outputs:
        shape = scene["truth"].shape
        mean_squared_error = sum(part.squared_error for part in parts) / scene["truth"].size
        with np.errstate(divide="ignore"):  # a perfect image has an infinite PSNR
            psnr = 10 * np.log10(np.ptp(truth_levels) ** 2 / mean_squared_error)
        windows = similarity.window_count(shape, similarity.window_for(shape))
        outputs: Outputs = {"psnr_db": Value(psnr), "ssim": Value(sum(part.similarity for part in parts) / windows)}
        if "labels" in scene:
            counts = np.sum([part.confusion for part in parts], axis=0)  # type: ignore[arg-type]
            shares = counts / counts.sum()
            outputs |= {"dice": Value(_dice(shares)), "matthews": Value(_matthews(shares))}
        return outputs


def _confusion(truth: Array, labels: Array, thresholds: Array) -> Array:
    classes = len(thresholds) + 1
    counts = np.zeros(classes**2, np.int64)
    for true_slice, found in zip(truth, labels, strict=True):
        pairs = classes * classify(true_slice, thresholds).astype(np.intp) + found.astype(np.intp)
        counts += np.bincount(pairs.ravel(), minlength=classes**2)
    return counts.reshape(classes, classes)


def _dice(confusion: Array) -> float:
    return 2 * confusion[1:, 1:].sum() / (confusion[1:].sum() + confusion[:, 1:].sum())


def _matthews(confusion: Array) -> float:
    """For any number of classes (Gorodkin 2004), from shares that add up to 1."""
    true = confusion.sum(axis=1)
    found = confusion.sum(axis=0)
    spread = np.sqrt((1 - true @ true) * (1 - found @ found))
    return (np.trace(confusion) - true @ found) / spread if spread else 0


class _Survey(NamedTuple):
    """Of one block."""

    histogram: Histogram
    truth_range: tuple[float, float]
    label_range: tuple[int, int]


class _FindLevels(Stage):
    """Gives `truth_levels`: the truth's minimum, its thresholds and its maximum."""

    name = "compare"

    def access(self) -> Access:
        return Reduce("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes + HISTOGRAM_BYTES

    def describe(self, scene: Scene) -> Outputs:
        return {"truth_levels": template({"level": _stated_classes(scene) + 1}, float)}

    def run(self, truth: Array, labels: Array | None = None) -> _Survey:
        label_range = (0, 0) if labels is None else (int(labels.min()), int(labels.max()))
        return _Survey(histogram(truth), (truth.min(), truth.max()), label_range)

    def combine(self, parts: list[_Survey], scene: Scene) -> Outputs:
        labels = [label for part in parts for label in part.label_range]
        if min(labels) < 0 or max(labels) >= _MOST_CLASSES:
            raise InputError(
                f"the labels go from {min(labels)} to {max(labels)}, "
                f"but it takes up to {_MOST_CLASSES} classes that are numbered 0, 1, 2 and so on"
            )
        classes = max(_stated_classes(scene), max(labels) + 1)
        thresholds, _ = otsu([part.histogram for part in parts], classes)
        ends = [end for part in parts for end in part.truth_range]
        return {"truth_levels": xr.DataArray(np.r_[min(ends), thresholds, max(ends)], dims="level")}


def _stated_classes(scene: Scene) -> int:
    """The least that there are. Labels from another plugin may not state theirs, and then their highest tells."""
    return scene["labels"].attrs.get("classes", 2) if "labels" in scene else 2
