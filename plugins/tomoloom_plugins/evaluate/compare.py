from math import prod
from typing import Any

import numpy as np

from tomoloom import Access, Array, InputError, Outputs, Reduce, Scene, Stage, Value, grid_of, template
from tomoloom.arrays import Histogram, classify, histogram, otsu

_WINDOW = 7


class Compare(Stage):
    """Score `image` against `truth` by PSNR and SSIM, and `labels` by Dice and the Matthews correlation.

    The range is the truth's. The true labels are the truth's own Otsu classes; Dice is for all above class 0.
    """

    name = "compare"

    def phases(self, scene: Scene) -> list[Stage]:
        return [_SurveyTruth(), self]

    def access(self) -> Access:
        return Reduce("z", halo=_WINDOW // 2)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 2 * block_bytes

    def describe(self, scene: Scene) -> Outputs:
        image, truth = grid_of(scene["image"]), grid_of(scene["truth"])
        if image.shape != truth.shape or not np.allclose(image.corners, truth.corners, atol=0.01 * min(truth.voxel_mm)):
            raise InputError(f"the image and the truth are on different grids: {image} and {truth}")
        return dict.fromkeys(["psnr_db", "ssim", *(["dice", "matthews"] if "labels" in scene else [])], Value())

    def run(
        self, image: Array, truth: Array, truth_levels: Array, block: slice, scene: Scene, labels: Array | None = None
    ) -> dict[str, Any]:
        from tomoloom.arrays import tally
        from tomoloom_plugins.evaluate.similarity import similarity_sum

        before, window = min(block.start, _WINDOW // 2), _window(scene)
        own = slice(before, before + block.stop - block.start)
        seen = own if window[0] == 1 else slice(None)
        a, b = (np.ascontiguousarray(volume[seen], np.float32) for volume in (image, truth))
        sums: dict[str, Any] = {
            "error": sum(np.square(p - q).sum().item() for p, q in zip(image[own], truth[own], strict=True)),
            "similarity": similarity_sum(a, b, window, truth_levels[0], np.ptp(truth_levels)),
        }
        if labels is not None:
            pairs = np.uint16(256) * classify(truth[own], truth_levels[1:-1])
            pairs += labels[own].astype(np.uint8, copy=False)
            sums["confusion"] = tally(pairs.ravel(), 0, np.zeros(256**2, np.int64)).reshape(256, 256)
        return sums

    def combine(self, parts: list[dict[str, Any]], truth_levels: Array, scene: Scene) -> Outputs:
        total: dict[str, Any] = {name: sum(part[name] for part in parts) for name in parts[0]}
        with np.errstate(divide="ignore"):
            scores = {"psnr_db": 10 * np.log10(np.ptp(truth_levels) ** 2 * scene["truth"].size / total["error"])}
        scores["ssim"] = total["similarity"] / prod(np.subtract(scene["truth"].shape, _window(scene)) + 1)
        if "confusion" in total:
            confusion = total["confusion"] / total["confusion"].sum()
            true, found = confusion.sum(axis=1), confusion.sum(axis=0)
            scores["dice"] = 2 * confusion[1:, 1:].sum() / (true[1:].sum() + found[1:].sum())
            spread = np.sqrt((1 - true @ true) * (1 - found @ found))
            scores["matthews"] = (np.trace(confusion) - true @ found) / spread if spread else 0
        return {name: Value(float(score)) for name, score in scores.items()}


def _window(scene: Scene) -> tuple[int, ...]:
    return tuple(_WINDOW if size >= _WINDOW else 1 for size in scene["truth"].shape)


class _SurveyTruth(Stage):
    """`truth_levels`: its minimum, its thresholds and its maximum."""

    name = "compare"

    def access(self) -> Access:
        return Reduce("z")

    def describe(self, scene: Scene) -> Outputs:
        classes = scene["labels"].attrs.get("classes", 2) if "labels" in scene else 2
        return {"truth_levels": template({"level": classes + 1}, float)}

    def run(self, truth: Array) -> tuple[Histogram, float, float]:
        return histogram(truth), truth.min(), truth.max()

    def combine(self, parts: list[tuple[Histogram, float, float]], scene: Scene) -> Outputs:
        histograms, lows, highs = zip(*parts, strict=True)
        classes = np.size(self.describe(scene)["truth_levels"]) - 1  # type: ignore[arg-type]
        return {"truth_levels": np.r_[min(lows), otsu(list(histograms), classes)[0], max(highs)]}
