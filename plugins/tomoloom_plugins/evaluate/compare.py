"""The stage `compare`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from tomoloom import Access, Array, InputError, Outputs, Reduce, Scene, Stage, Value, template
from tomoloom.arrays import HISTOGRAM_BYTES, Histogram, classify, histogram, otsu
from tomoloom_plugins.evaluate import similarity
from tomoloom_plugins.evaluate.references import References
from tomoloom_plugins.evaluate.shells import ShellCorrelation

_HALO = similarity.WINDOW // 2
_REFERENCE_BYTES = 9  # for each voxel: the reference, and the mask as it is read and as it is used
_MOST_CLASSES = 32  # as many as any built-in stage makes


@dataclass(frozen=True)
class _Sums:
    """Over one block, within the mask."""

    squared_error: float
    voxels: int
    similarity: float
    windows: int
    confusion: Array | None
    """Voxels by their true and their found class."""


class Compare(References, Stage):
    """Score `image` against `truth` or a `reference`, and `labels` against that one's classes.

    The image gets `psnr_db`, `ssim` and a resolution by Fourier shell correlation. The labels get `dice` and the
    correlation `matthews`, against as many Otsu classes of the reference as they have. `dice` takes all classes above
    0 together.

    A large volume's shell correlation is sampled in 27 boxes, and gives at best two voxels. Noise that both images
    share makes the resolution look finer than it is. SSIM is scikit-image's, with a window of 7.
    """

    name = "compare"

    def phases(self, scene: Scene) -> list[Stage]:
        options = dict(self)
        return [_FindLevels(**options), self, ShellCorrelation(**options)]

    def access(self) -> Access:
        return Reduce("z", halo=_HALO)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        block = scene["image"][:thickness]
        band = block[:, : similarity.ROWS_AT_ONCE + 2 * _HALO]
        return 2 * block_bytes + _REFERENCE_BYTES * block.size + similarity.BYTES_PER_VOXEL * band.size

    def describe(self, scene: Scene) -> Outputs:
        names = ["psnr_db", "ssim"]
        if "labels" in scene:
            names += ["dice", "matthews"]
        return dict.fromkeys(names, Value())

    def run(self, image: Array, truth_levels: Array, block: slice, scene: Scene, labels: Array | None = None) -> _Sums:
        before = min(block.start, _HALO)
        with_halo = slice(block.start - before, block.start - before + len(image))
        truth = self.reference_in(scene)(with_halo)
        read_mask = self.mask_in(scene)
        mask = read_mask(with_halo) if read_mask else np.broadcast_to(True, image.shape)
        own = slice(before, before + block.stop - block.start)
        window = similarity.window_for(scene["image"].shape)
        # With its halo, a block holds just the windows that are centered on its own slices.
        seen = own if window[0] == 1 else slice(None)
        span = self._span(truth_levels)
        total, windows = similarity.similarity_sum(image[seen], truth[seen], window, span, mask[seen])
        errors = (np.subtract(image[z], truth[z], dtype=float)[mask[z]] for z in range(own.start, own.stop))
        return _Sums(
            squared_error=sum(float(np.square(error).sum()) for error in errors),
            voxels=int(np.count_nonzero(mask[own])),
            similarity=total,
            windows=windows,
            confusion=None if labels is None else _confusion(truth[own], labels[own], mask[own], truth_levels[1:-1]),
        )

    def combine(self, parts: list[_Sums], truth_levels: Array, scene: Scene) -> Outputs:
        windows = sum(part.windows for part in parts)
        if not windows:
            raise InputError(f"the mask is empty, or lies within {_HALO} voxels of the border")
        mean_squared_error = sum(part.squared_error for part in parts) / sum(part.voxels for part in parts)
        with np.errstate(divide="ignore"):  # a perfect image has an infinite PSNR
            psnr = 10 * np.log10(np.square(self._span(truth_levels)) / mean_squared_error)
        outputs: Outputs = {"psnr_db": Value(psnr), "ssim": Value(sum(part.similarity for part in parts) / windows)}
        if "labels" in scene:
            counts = np.sum([part.confusion for part in parts], axis=0)  # type: ignore[arg-type]
            shares = counts / counts.sum()
            outputs |= {"dice": Value(_dice(shares)), "matthews": Value(_matthews(shares))}
        return outputs

    def _span(self, truth_levels: Array) -> float:
        return self.range if isinstance(self.range, float) else float(np.ptp(self.range or truth_levels))


def _confusion(truth: Array, labels: Array, mask: Array, thresholds: Array) -> Array:
    classes = len(thresholds) + 1
    counts = np.zeros(classes**2, np.int64)
    for true_slice, found, inside in zip(truth, labels, mask, strict=True):
        pairs = classes * classify(true_slice, thresholds).astype(np.intp) + found.astype(np.intp)
        counts += np.bincount(pairs[inside], minlength=classes**2)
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


class _FindLevels(References, Stage):
    """Gives `truth_levels`: the reference's minimum, its thresholds and its maximum."""

    name = "compare"

    def access(self) -> Access:
        return Reduce("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 2 * block_bytes + HISTOGRAM_BYTES

    def describe(self, scene: Scene) -> Outputs:
        self.reference_in(scene)
        self.mask_in(scene)
        return {"truth_levels": template({"level": _stated_classes(scene) + 1}, float)}

    def run(self, image: Array, block: slice, scene: Scene, labels: Array | None = None) -> _Survey:
        """The image only sets the blocks."""
        truth = self.reference_in(scene)(block)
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
