"""The slices of one DICOM series, as a volume."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tomoloom import Array, InputError, Volume, in_parallel, shares
from tomoloom.formats import Frames
from tomoloom_plugins.read.dicom.files import Slice, read_into
from tomoloom_plugins.read.volumes.placement import LPS, placed

_ROUNDING_MM = 0.0101  # positions are often rounded to a hundredth of a mm
# Plain choices. The first two are shares of the distance between slices.
_JITTER = 0.02
_MOST_ROUNDING = 0.4  # a missing slice must still stand out
_SAME_MM = 1e-6
_SAME_HEADER = 1e-3  # for pixel sizes and cosines


def chosen_series(slices: list[Slice], number: str | None) -> list[Slice]:
    """A picture without a place beside a series that has one is a dose report or the like."""
    with_place = {item.series for item in slices if item.position is not None}
    slices = [item for item in slices if item.series in with_place or not with_place]
    if not slices:
        raise InputError("it holds DICOM files, but no slices")
    numbers = ", ".join(sorted({item.series_number or "none" for item in slices}))
    if number is not None:
        slices = [item for item in slices if item.series_number == number]
        if not slices:
            raise InputError(f"it holds no series {number}, only {numbers}")
    if (count := len({item.series for item in slices})) > 1:
        raise InputError(
            f"it holds {count} series, numbered {numbers}: choose one with `dataset`, or give each a folder of its own"
        )
    return slices


def volume_of(slices: list[Slice]) -> Volume:
    _require_alike(slices)
    normal = np.cross(*slices[0].directions)
    positions = [item.position for item in slices if item.position is not None]
    if len(positions) == len(slices):
        slices = [slices[place] for place in np.argsort(np.dot(positions, normal), kind="stable")]
        step = _step(slices, normal) if len(slices) > 1 else slices[0].step_mm or slices[0].thickness_mm
    else:
        slices = _by_number(slices)
        step = slices[0].step_mm
    first = slices[0]
    files = list(dict.fromkeys(item.file.path for item in slices))
    volume = Volume(_frames(slices), files, units="HU" if all(item.is_hu for item in slices) else "")
    if not (first.pixel_mm and step):
        lacks = "SpacingBetweenSlices, nor the positions of several slices" if first.pixel_mm else "PixelSpacing"
        return replace(volume, lacks=f"it states no {lacks}")
    along_rows, along_columns = first.directions
    steps = np.array([step * normal, first.pixel_mm[0] * along_columns, first.pixel_mm[1] * along_rows])
    return placed(volume, steps, np.zeros(3) if first.position is None else first.position, LPS)


def _frames(slices: list[Slice]) -> Frames:
    size = slices[0].size

    def load(numbers: Array, rows: slice) -> Array:
        images = np.empty((len(numbers), *size), np.float32)

        def fill(share: slice) -> None:
            for number, image in zip(numbers[share], images[share], strict=True):
                read_into(image, slices[number])

        in_parallel(fill, shares(len(numbers)))
        return images[:, rows]

    return Frames((len(slices), *size), np.dtype(np.float32), load)


def _require_alike(slices: list[Slice]) -> None:
    size, _ = Counter(item.size for item in slices).most_common(1)[0]
    usual = next(item for item in slices if item.size == size)
    for item in slices:
        if item.size != size:
            raise InputError(
                f"{item.file.label} is {item.size[0]} x {item.size[1]}, but the others are {size[0]} x {size[1]}"
            )
        pixel_error = np.abs(np.subtract(item.pixel_mm or 0, usual.pixel_mm or 0)).max() / max(usual.pixel_mm or [1])
        if max(pixel_error, np.abs(item.directions - usual.directions).max()) > _SAME_HEADER:
            raise InputError(f"{item.file.label} has another pixel size or orientation than {usual.file.label}")


def _by_number(slices: list[Slice]) -> list[Slice]:
    slices = sorted(slices, key=lambda item: item.number or 0)
    for before, after in pairwise(slices):
        if before.number is None or after.number != before.number + 1:
            raise InputError(
                f"its slices have no ImagePositionPatient, and the InstanceNumber of {after.file.label} "
                f"does not follow that of {before.file.label}"
            )
    return slices


def _step(slices: list[Slice], normal: Array) -> float:
    """The distance between slices that lie on an even and straight line."""
    positions = np.array([item.position for item in slices])
    heights = positions @ normal
    steps = np.diff(heights)
    usual = float(np.median(steps))
    worst = int(np.argmax(np.abs(steps - usual))) if steps.min() >= _SAME_MM else int(np.argmin(steps))
    pair = f"{slices[worst].file.label} and {slices[worst + 1].file.label}"
    if steps[worst] < _SAME_MM:
        raise InputError(f"{pair} lie at the same position")

    line = np.polynomial.Polynomial.fit(range(len(heights)), heights, 1).convert()
    step = float(line.coef[1].round(9))
    allowed = min(max(_JITTER * step, _ROUNDING_MM), _MOST_ROUNDING * step)
    if max(np.abs(steps - step).max(), np.abs(heights - line(np.arange(len(heights)))).max()) > allowed:
        raise InputError(
            f"its slices are unevenly spaced: {pair} are {steps[worst]:g} mm apart, and most are {usual:g} mm"
        )
    sideways = positions[-1] - positions[0] - steps.sum() * normal
    if np.linalg.norm(sideways) > max(min(slices[0].pixel_mm or [0]), _ROUNDING_MM):
        raise InputError("its slices are sheared, as by a tilted gantry: resample them first")
    return step
