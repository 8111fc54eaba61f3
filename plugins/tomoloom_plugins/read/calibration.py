"""Averages flats and darks, leaving out frames that were filed under the wrong kind."""

import numpy as np

from tomoloom import Array, InputError, Note, Outputs, Value, spans
from tomoloom.formats import Frames


def mean_frames(stacks: dict[str, Frames], rows: slice) -> Outputs:
    """`flat` and `dark`, from the stacks with those names."""
    levels = {name: _levels(stack, rows) for name, stack in stacks.items()}
    bright, dim = (
        levels["flat"].max() if "flat" in levels else np.inf,
        levels["dark"].min() if "dark" in levels else 0,
    )
    if not bright > 1.1 * dim:
        raise InputError("the flats are no brighter than the darks: the beam was off, or the two are mixed up")
    outputs: Outputs = {}
    for name, stack in stacks.items():
        if name == "flat":
            usual = np.median(levels[name][levels[name] > (bright + dim) / 2])
            right = levels[name] - dim > 0.7 * (usual - dim)
        else:
            right = levels[name] - dim <= 0.05 * (bright - dim)
        kept = stack.pick(np.flatnonzero(right))
        total = sum(kept.read(part, rows).sum(axis=0, dtype=float) for part in spans(len(kept), 4))
        outputs |= {name: np.asarray(total / len(kept), np.float32), f"{name}_frames": Value(len(kept))}
        if not right.all():
            numbers, fault = (", ".join(map(str, np.flatnonzero(~right))), "dark" if name == "flat" else "bright")
            outputs[f"{name}_rejected"] = Note(
                f"Frame {numbers} of the {name}s is too {fault} to be one, and is not used."
            )
    return outputs


def _levels(stack: Frames, rows: slice) -> Array:
    def level(frames: Array) -> Array:
        return np.where(np.isfinite(frames), frames, 0).mean(axis=(1, 2), dtype=float)

    return np.concatenate([level(stack.read(part, rows)) for part in spans(len(stack), 4)])
