from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from tomoloom import (
    Access,
    Array,
    Blocks,
    Chart,
    Curve,
    Note,
    Outputs,
    Reduce,
    Scene,
    Stage,
    Value,
    grid_of,
    like,
)
from tomoloom.arrays import HISTOGRAM_BYTES, Histogram, classify, histogram, otsu
from tomoloom.materials import Cells, Materials, Overview, eroded, find_materials, known_air
from tomoloom_plugins.segment.one_peak import TWO_PEAKS_FROM, one_peak_doubt

_NEAR_HALFWAY = 0.17  # of the step to the part: Otsu's threshold is kept if it lies so near to its middle
_BEYOND_ALL = 0.5  # of the part's contrast: how far over the densest material a class that is not there starts
_SKIN_VOXELS = 2.5  # how thick an edge is
_TOLD_FROM_NOISE = 2  # noises: a fainter part is not found in the overview, so only the histogram counts
_CHART_BINS = 200
_BESIDE_PART = {"fixture": "a fixture", "inserts": "denser inserts or inclusions"}
# These were set on seeds under 3000 of benchmarks/lot.
_PEAK_BINS = 400
_VALLEY = 0.9  # of the lower of its two peaks
_FAR_NOISES = 5  # so far over the part's level, a class needs no peak
_FAR_SHARE = 0.2  # of the part's contrast, likewise
_BEYOND_NOISES = 6


class Threshold(Stage):
    """Split the image into classes by its values, numbered from 0 upward.

    With two classes, 1 is the part with its inserts, and 0 is air, padding and any fixture.

    The gray levels are sorted into five roles, by their size and by how they lie in the volume. The report draws them
    on the histogram, and each is a value, such as `part_level`.

    - Padding is a constant value around the field of view, or values that are not finite. It counts for nothing.
    - Air is the dark peak at the volume's sides, or at the level that the scan or the unit gives.
    - A fixture is a lighter material that touches little of the part, such as foam or a plastic block. Clay may be up
      to 0.8 as dense as the part, if it lies at its top or bottom.
    - The part is the lightest material that is no fixture.
    - Inserts are a denser material that is set into the part, or stands out of a much larger body that has bores. They
      are not searched for defects.

    Where the roles could be the other way round, or an insert has a cavity, there is the doubt `part_unclear`. To
    settle the roles, give a level between the fixture's and the part's. A part that is over a fifth inserts has the
    doubt `mostly_inserts`.
    """

    name = "threshold"
    classes: int = Field(2, ge=2, le=16)
    """How many classes there are. One that the histogram does not show stays empty."""
    levels: float | list[float] | None = None
    """The thresholds to use instead, in the image's units."""
    method: Literal["materials", "otsu"] = "materials"
    """`materials` checks Otsu's thresholds against the materials that the image shows. `otsu` does not."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.levels is None:
            return self
        count = np.size(self.levels)
        if not 1 <= count < 16:
            raise ValueError("give 1 to 15 levels")
        if "classes" in self.model_fields_set and count != self.classes - 1:
            raise ValueError(f"{self.classes} classes need {self.classes - 1} levels, not {count}")
        return self

    def phases(self, scene: Scene) -> list[Stage]:
        return [_FindLevels(classes=self.classes, method=self.method), self] if self.levels is None else [self]

    def access(self) -> Access:
        return Blocks("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes

    def describe(self, scene: Scene) -> Outputs:
        names = _names(self._count)
        return {"labels": like(scene["image"], np.uint8, classes=len(names) + 1), **dict.fromkeys(names, Value())}

    def run(self, image: Array, scene: Scene) -> Outputs:
        if self.levels is None:
            levels = np.array([scene[name].value for name in _names(self._count)])
        else:
            levels = np.sort(self.levels, axis=None)
        return {"labels": classify(image, levels), **_as_values(levels)}

    @property
    def _count(self) -> int:
        return self.classes - 1 if self.levels is None else np.size(self.levels)


def _names(count: int) -> list[str]:
    return ["threshold"] if count == 1 else [f"threshold_{number}" for number in range(1, count + 1)]


def _as_values(levels: Array) -> dict[str, Value]:
    return {name: Value(float(level)) for name, level in zip(_names(len(levels)), levels, strict=True)}


class _FindLevels(Stage):
    name = "threshold"
    classes: int
    method: str

    def access(self) -> Access:
        return Reduce("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes + HISTOGRAM_BYTES + _cells(scene).working_bytes // 2

    def describe(self, scene: Scene) -> Outputs:
        return dict.fromkeys([*_names(self.classes - 1), "air_level", "part_level"], Value())

    def run(self, image: Array, block: slice, scene: Scene) -> tuple[Histogram, Any]:
        return histogram(image), _cells(scene).sums(scene["image"].variable, block, image)

    def combine(self, parts: list[tuple[Histogram, Any]], scene: Scene) -> Outputs:
        histograms, sums = zip(*parts, strict=True)
        otsu(list(histograms), self.classes)  # it refuses an image that has too few values
        overview = Overview.joined(_cells(scene), scene["image"].variable, sums)
        materials = find_materials(overview, known_air(scene), scene["image"].attrs.get("units", ""))
        values, counts = map(np.concatenate, zip(*histograms, strict=True))
        if self.method == "materials" and materials.padding is not None:
            counts = np.where(np.isin(values, histogram(np.array([materials.padding]))[0]), 0, counts)
        values = values[counts > 0]
        counts = counts[counts > 0]
        levels, separation = otsu([(values, counts)], self.classes)

        outputs: Outputs = {f"{role}_level": Value(level) for role, level in materials.levels.items()}
        is_checked = self.method == "materials" and materials.contrast > _TOLD_FROM_NOISE * overview.noise
        if is_checked and self.classes == 2:
            levels = np.array([_under_part(levels[0], materials)])
        elif is_checked:
            levels, real = _real_classes(values, counts, self.classes, materials, overview)
            if real < self.classes:
                outputs["fewer_classes"] = Note(
                    f"The histogram shows {real} classes, not {self.classes}. The rest hold only what is far denser."
                )
        if separation < TWO_PEAKS_FROM and self.classes == 2:
            outputs |= one_peak_doubt(materials, overview)
        if others := [words for role, words in _BESIDE_PART.items() if role in materials.levels]:
            outputs["materials"] = Note(f"Besides the part, the scan shows {', and '.join(others)}.")
        return {**_as_values(levels), **outputs, "histogram": _chart(values, counts, levels, materials, scene)}


def _cells(scene: Scene) -> Cells:
    return Cells.over(grid_of(scene["image"]))


def _under_part(threshold: float, materials: Materials) -> float:
    """Otsu's threshold goes astray where inserts, a fixture or padding outweigh the part."""
    halfway = (materials.ground + materials.part) / 2
    return threshold if abs(threshold - halfway) <= _NEAR_HALFWAY * (materials.part - materials.ground) else halfway


def _real_classes(
    values: Array, counts: Array, classes: int, materials: Materials, overview: Overview
) -> tuple[Array, int]:
    """Otsu's thresholds for as many classes as have a peak, and that number. Any others start over all materials."""
    for real in range(classes, 1, -1):
        levels, _ = otsu([(values, counts)], real)
        is_separated = _separates_peaks(levels, values, counts, materials, overview.noise)
        if is_separated and not _has_class_of_edges(levels, values, counts, overview):
            break
    densest = materials.part
    if real == 2:
        levels = np.array([_under_part(levels[0], materials)])
    else:
        in_last = values > levels[-1]
        densest = max(densest, np.average(values[in_last], weights=counts[in_last]))
    gap = max(_BEYOND_ALL * materials.contrast, _BEYOND_NOISES * overview.noise)
    return np.r_[levels, densest + gap * np.arange(1, classes - real + 1)], real


def _separates_peaks(levels: Array, values: Array, counts: Array, materials: Materials, noise: float) -> bool:
    """A threshold within a peak, or at the foot of a slope that is only edges, separates no two materials."""
    from scipy.ndimage import gaussian_filter1d

    lowest = 2 * materials.air - levels[0]
    highest = 2 * levels[-1] - levels[0] + materials.contrast
    edges, step = np.linspace(lowest, highest, _PEAK_BINS, retstep=True)
    density, _ = np.histogram(values.clip(lowest, highest), edges, weights=counts)
    density = gaussian_filter1d(density.astype(float), max(noise / step / 2, 2))
    cuts = np.searchsorted(edges, levels).clip(1, len(density) - 1)
    peaks = [part.max(initial=0) for part in np.split(density, cuts)]
    is_valley = [density[cut] < _VALLEY * min(sides) for cut, sides in zip(cuts, pairwise(peaks), strict=True)]
    is_far = levels[-1] > materials.part + max(_FAR_NOISES * noise, _FAR_SHARE * materials.contrast)
    return all(is_valley[:-1]) and bool(is_valley[-1] or is_far)


def _has_class_of_edges(levels: Array, values: Array, counts: Array, overview: Overview) -> bool:
    """Whether a middle class is only the gray skin of a denser one. A flat face gives that a peak of its own."""
    for low, high in pairwise(levels):
        is_denser = overview.samples > high
        cell_faces = sum(np.count_nonzero(np.diff(is_denser, axis=axis)) for axis in range(3))
        voxel_faces = cell_faces * np.prod(overview.cells.factors) ** (2 / 3)
        is_thin = counts[(values > low) & (values <= high)].sum() < _SKIN_VOXELS * voxel_faces
        if is_thin and not eroded((overview.samples > low) & ~is_denser).any():
            return True
    return False


def _chart(values: Array, counts: Array, levels: Array, materials: Materials, scene: Scene) -> Chart:
    """The histogram, with an upright stroke for each material and a line at each threshold."""
    known = [*materials.levels.values(), *levels]
    margin = materials.contrast / 2
    lowest = min(known) - margin
    highest = max(known) + margin
    width = (highest - lowest) / _CHART_BINS
    if (values == values.round()).all():  # whole numbers would fall unevenly into the bins
        width = np.ceil(width)
    density, edges = np.histogram(values, np.arange(lowest, highest + width, width), weights=counts)
    heights = np.log10(1 + density)
    curves = [Curve("voxels", ((edges[:-1] + edges[1:]) / 2).tolist(), heights.tolist())]
    curves += [Curve(role, [level, level], [0, float(heights.max())]) for role, level in materials.levels.items()]
    unit = scene["image"].attrs.get("units") or "gray value"
    return Chart("What was taken for what", unit, "log10 of the voxels", curves, marks=levels.tolist())
