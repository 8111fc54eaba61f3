"""Runs of consecutive views, between a mask, slices and words."""

import numpy as np

from tomoloom import Array

_MOST_RUNS_NAMED = 4


def runs_of(is_chosen: Array) -> list[slice]:
    ends = np.flatnonzero(np.diff(is_chosen, prepend=False, append=False))
    return [slice(start, stop) for start, stop in ends.reshape(-1, 2)]


def within(runs: list[slice], count: int) -> Array:
    is_within = np.zeros(count, bool)
    for run in runs:
        is_within[run] = True
    return is_within


def named(is_chosen: Array) -> str:
    """Such as "5 of the 90 views (3, 40 to 43)". They are counted from 0, as `crop` does."""
    runs = runs_of(is_chosen)
    names = [str(run.start) if run.stop == run.start + 1 else f"{run.start} to {run.stop - 1}" for run in runs]
    if len(names) > _MOST_RUNS_NAMED:
        names[_MOST_RUNS_NAMED:] = ["and more"]
    return f"{is_chosen.sum()} of the {len(is_chosen)} views ({', '.join(names)})"
