"""Averages flats and darks, leaving out frames that were filed under the wrong kind, and pixels that were struck."""

import numpy as np
import xarray as xr

from tomoloom import Array, InputError, Note, Outputs, Value, spans
from tomoloom.formats import Frames

# Plain choices. The last two are shares of the way from the dark level to the open beam's.
_LEAST_CONTRAST = 1.1
_DIMMEST_FLAT = 0.7
_BRIGHTEST_DARK = 0.05
_FRAMES_AT_ONCE = 4
_MOST_SETS = 16  # of flats; more are merged with their neighbors in time
_REFERENCE_FRAMES = 3  # the darkest of so many hardly ever holds a hit
_HIT_OVER_NOISE = 8  # in standard deviations over that darkest one, which is about one under the mean
_LEAST_HIT = 0.03  # of the frames' level
_SAMPLED_PIXELS = 2**14
_UPPER_QUARTILE = 1.15  # of a normal variable's absolute value, in standard deviations


def fitted_to(projections: Frames, stack: Frames, kind: str) -> Frames:
    """Flats or darks with the size of the projections. One bare image arrives looking like a sinogram."""
    height, width = projections.shape[1:]
    if stack.shape[1:] == (height, width):
        return stack
    if stack.shape[1] == 1 < height:
        stack = stack.transposed((1, 0, 2))
    if stack.shape[1:] != (height, width):
        raise InputError(
            f"the {kind} are {stack.shape[1]} x {stack.shape[2]}, but the projections are {height} x {width}"
        )
    return stack


def sets_of(times: Array | None) -> list[Array]:
    """The numbers of the flats that were taken together, in the order of time. There are none if all were."""
    if times is None or len(np.unique(times)) < 2:
        return []
    distinct = np.unique(times)
    return [np.flatnonzero(np.isin(times, some)) for some in np.array_split(distinct, min(len(distinct), _MOST_SETS))]


def mean_frames(stacks: dict[str, Frames], rows: slice, flat_scale: float = 1, times: Array | None = None) -> Outputs:
    """`flat` and `dark`, from the stacks with those names. The flat's signal is multiplied by `flat_scale`.

    If the flats were taken at several `times`, `flat_sets` has the mean of each set, by its place among the views.
    """
    levels = {name: _levels(stack, rows) for name, stack in stacks.items()}
    bright = levels["flat"].max() if "flat" in levels else np.inf
    dim = levels["dark"].min() if "dark" in levels else 0
    if not bright > _LEAST_CONTRAST * dim:
        raise InputError("the flats are no brighter than the darks: the beam was off, or the two are mixed up")

    outputs: Outputs = {}
    numbers = {}
    for name in stacks:
        signals = levels[name] - dim
        if name == "flat":
            usual = np.median(signals[signals > (bright - dim) / 2])
            is_right = signals > _DIMMEST_FLAT * usual
        else:
            is_right = signals <= _BRIGHTEST_DARK * (bright - dim)
        numbers[name] = np.flatnonzero(is_right)
        outputs[f"{name}_frames"] = Value(int(is_right.sum()))
        if not is_right.all():
            listed = ", ".join(map(str, np.flatnonzero(~is_right)))
            fault = "dark" if name == "flat" else "bright"
            outputs[f"{name}_rejected"] = Note(
                f"Frame {listed} of the {name}s is too {fault} to be a {name}, and is not used."
            )

    dark: Array = np.zeros((), np.float32)
    if "dark" in stacks:
        outputs["dark"] = dark = _mean(stacks["dark"].pick(numbers["dark"]), rows)
    if "flat" in stacks:
        right_times = None if times is None else times[numbers["flat"]]
        outputs |= _flats(stacks["flat"].pick(numbers["flat"]), rows, dark, flat_scale, right_times)
    return outputs


def _flats(stack: Frames, rows: slice, dark: Array, scale: float, times: Array | None) -> Outputs:
    def mean_of(frames: Frames) -> Array:
        mean = _mean(frames, rows)
        return mean if scale == 1 else dark + np.float32(scale) * (mean - dark)

    sets = sets_of(times)
    if times is None or not sets:
        return {"flat": mean_of(stack)}
    means = np.stack([mean_of(stack.pick(numbers)) for numbers in sets])
    counts = [len(numbers) for numbers in sets]
    places = [times[numbers].mean() - 0.5 for numbers in sets]  # between two views
    total = np.einsum("s,src->rc", counts, means, dtype=float)
    return {
        "flat": (total / len(stack)).astype(np.float32),
        "flat_sets": xr.DataArray(means, {"flat_set": places}, ("flat_set", "row", "column"), attrs={"frames": counts}),
    }


def _mean(stack: Frames, rows: slice) -> Array:
    """Each pixel's, over the frames in which no stray photon struck it."""
    chosen = np.unique(np.linspace(0, len(stack) - 1, _REFERENCE_FRAMES).astype(int))
    darkest = stack.load(chosen, rows).min(axis=0).astype(np.float32)
    total = np.zeros(darkest.shape)
    counts = np.full(darkest.shape, len(stack), np.int32)
    for part in spans(len(stack), _FRAMES_AT_ONCE):
        for frame in stack.read(part, rows):
            total += frame
            hits = _hits(frame, darkest)
            total.flat[hits] -= frame.flat[hits]
            counts.flat[hits] -= 1
    return np.divide(total, counts, out=darkest, where=counts > 0, casting="same_kind")


def _hits(frame: Array, darkest: Array) -> Array:
    """The flat indices of the pixels that are far brighter than in the darkest frame, beside any change of the beam."""
    step = 1 + frame.size // _SAMPLED_PIXELS // 2 * 2  # odd, so that it seldom keeps to one column
    sample = frame.flat[::step].astype(float)
    reference = darkest.flat[::step]
    is_lit = np.isfinite(sample) & (reference > 0) & (reference >= np.nanmedian(reference) / 2)
    if not is_lit.any():
        return np.zeros(0, int)
    scale = np.median(sample[is_lit] / reference[is_lit])
    excess = sample[is_lit] - scale * reference[is_lit]
    # The upper quartile, since a frame is itself the darkest in up to half of its pixels.
    noise = np.percentile(np.abs(excess), 75) / _UPPER_QUARTILE
    margin = max(_HIT_OVER_NOISE * noise, _LEAST_HIT * np.median(reference[is_lit]))
    return np.flatnonzero(frame > darkest * np.float32(scale) + np.float32(margin))


def _levels(stack: Frames, rows: slice) -> Array:
    """The mean of each frame."""
    parts = (stack.read(part, rows) for part in spans(len(stack), _FRAMES_AT_ONCE))
    finite = (np.nan_to_num(part, posinf=0, neginf=0) if part.dtype.kind == "f" else part for part in parts)
    return np.concatenate([part.mean(axis=(1, 2), dtype=float) for part in finite])
