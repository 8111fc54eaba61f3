"""Averages flats and darks, leaving out frames that were filed under the wrong kind."""

import numpy as np

from tomoloom import Array, InputError, Note, Outputs, Value, spans
from tomoloom.formats import Frames

# Plain choices. The last two are shares of the way from the dark level to the open beam's.
_LEAST_CONTRAST = 1.1
_DIMMEST_FLAT = 0.7
_BRIGHTEST_DARK = 0.05
_FRAMES_AT_ONCE = 4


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


def mean_frames(stacks: dict[str, Frames], rows: slice, flat_scale: float = 1) -> Outputs:
    """`flat` and `dark`, from the stacks with those names. The flat's signal is multiplied by `flat_scale`."""
    levels = {name: _levels(stack, rows) for name, stack in stacks.items()}
    bright = levels["flat"].max() if "flat" in levels else np.inf
    dim = levels["dark"].min() if "dark" in levels else 0
    if not bright > _LEAST_CONTRAST * dim:
        raise InputError("the flats are no brighter than the darks: the beam was off, or the two are mixed up")

    means = {}
    facts: Outputs = {}
    for name, stack in stacks.items():
        signals = levels[name] - dim
        if name == "flat":
            usual = np.median(signals[signals > (bright - dim) / 2])
            is_right = signals > _DIMMEST_FLAT * usual
        else:
            is_right = signals <= _BRIGHTEST_DARK * (bright - dim)
        means[name] = _mean(stack.pick(np.flatnonzero(is_right)), rows)
        facts[f"{name}_frames"] = Value(int(is_right.sum()))
        if not is_right.all():
            numbers = ", ".join(map(str, np.flatnonzero(~is_right)))
            fault = "dark" if name == "flat" else "bright"
            note = f"Frame {numbers} of the {name}s is too {fault} to be one, and is not used."
            facts[f"{name}_rejected"] = Note(note)
    if "flat" in means and flat_scale != 1:
        dark = means.get("dark", 0)
        means["flat"] = dark + np.float32(flat_scale) * (means["flat"] - dark)
    return {**means, **facts}


def _mean(stack: Frames, rows: slice) -> Array:
    total = sum(stack.read(part, rows).sum(axis=0, dtype=float) for part in spans(len(stack), _FRAMES_AT_ONCE))
    return np.asarray(total / len(stack), np.float32)


def _levels(stack: Frames, rows: slice) -> Array:
    """The mean of each frame."""
    parts = (stack.read(part, rows) for part in spans(len(stack), _FRAMES_AT_ONCE))
    return np.concatenate([np.where(np.isfinite(part), part, 0).mean(axis=(1, 2), dtype=float) for part in parts])
