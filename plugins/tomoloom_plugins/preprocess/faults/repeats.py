"""Finds the views that do not differ from the one before, although the geometry says that the object turned."""

import numpy as np

from tomoloom import Array
from tomoloom_plugins.preprocess.faults.stretches import runs_of, within

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_USUAL_PERCENTILE = 90
_QUIET_PERCENTILE = 10
_STILL_SHARES = (0, 0.1, 0.2, 0.4)  # of the usual change from view to view; how much noise leaves is not known
_LAG_SHARE = 0.08  # of the views
_NOISE_RATIO = 1.5  # noise changes as much over many views as over one, within this factor
_LEAST_LAG = 4
_ROUGHNESS = 1.1  # of a change from column to column, over the change itself; noise has 1.41, and a shadow little
_BESIDE_RATIO = 5  # the views beside a still run change this many times as much,
_BESIDE_RATIO_LONG = 2.5  # or this many times beside a long run of noise
_LEAST_REPEATS = 3  # in a row,
_LEAST_REPEATED_SHARE = 0.02  # and this share of the views,
_MOST_BY_CHANCE = 0.3  # unless more than this share of the views are repeats,
_MOST_COPIES = 8  # or more than so many are exact copies
_LEAST_REPEATS_AT_RANDOM = 7  # a part that shakes may stay in its place for fewer views, by chance
_STEADY_RATIO = 1.2  # of the change over two views to that over one, which steady turning makes 2
_FEATURELESS = 0.3  # a run is nearer to the median view than this share of the other views' usual distance from it
_MOST_SMOOTH_EXTREMES = 5  # in the profile of a round object without noise


def repeated(profiles: Array, angles: Array, shows_object: Array) -> Array:
    """A mask of the views."""
    steps = np.abs(np.diff(np.unwrap(angles), prepend=angles[0]))
    has_turned = shows_object & np.roll(shows_object, 1) & (steps > np.median(steps) / 2)
    if not has_turned.any():
        return has_turned
    changes = np.diff(profiles, axis=0, prepend=profiles[:1]).std(axis=1)
    is_copy = has_turned & (changes == 0)
    if is_copy.sum() == has_turned.sum() and _has_noise(profiles[0]):
        return is_copy

    usual = np.percentile(changes[has_turned], _USUAL_PERCENTILE)
    sudden = [run for share in _STILL_SHARES for run in runs_of(has_turned & (changes <= share * usual))]
    runs = [run for run in sudden if _stands_still(profiles, run, has_turned, _BESIDE_RATIO)]
    long = _long_runs_of_noise(profiles, changes, has_turned)
    runs += [run for run in long if _stands_still(profiles, run, has_turned, _BESIDE_RATIO_LONG)]
    runs = [run for run in runs if not _shows_nothing_that_turns(profiles, run, has_turned, is_copy)]

    # A view can resemble the next by chance, as when a symmetric part is seen face on.
    if is_copy.sum() <= _MOST_COPIES and within(runs, len(profiles)).mean() <= _MOST_BY_CHANCE:
        least = max(_LEAST_REPEATS, _LEAST_REPEATED_SHARE * len(profiles))
        runs = [run for run in runs if run.stop - run.start >= least]
        if _changes_at_random(profiles, changes):
            runs = [run for run in runs if run.stop - run.start >= _LEAST_REPEATS_AT_RANDOM or is_copy[run].any()]
    return within(runs, len(profiles))


def _changes_at_random(profiles: Array, changes: Array) -> bool:
    """Whether views differ no more from the next but one than from the next, as those of a part that shakes."""
    over_two = (profiles[2:] - profiles[:-2]).std(axis=1)
    return bool(over_two.sum() < _STEADY_RATIO * changes.sum())


def _has_noise(profile: Array) -> bool:
    slopes = np.diff(profile)
    return bool(np.sum(slopes[1:] * slopes[:-1] < 0) > _MOST_SMOOTH_EXTREMES)


def _shows_nothing_that_turns(profiles: Array, run: slice, has_turned: Array, is_copy: Array) -> bool:
    """Whether it shows only the round outline that all views share, as when a part's one feature is off the detector.

    A view that stands still also holds its features, which are elsewhere in most other views.
    """
    if is_copy[run].any() and _has_noise(profiles[run.start]):
        return False
    others = profiles[has_turned & ~within([run], len(profiles))]
    if not len(others):
        return False
    outline = np.median(others, axis=0)
    in_others = np.median(np.ptp(others - outline, axis=1))
    in_run = np.ptp(profiles[run].mean(axis=0) - outline)
    return bool(in_run < _FEATURELESS * in_others)


def _long_runs_of_noise(profiles: Array, changes: Array, has_turned: Array) -> list[slice]:
    """The pores of a round part change one view less than noise does. Over many views, they add up."""
    lag = max(int(_LAG_SHARE * len(profiles)), _LEAST_LAG)
    differences = profiles[lag:] - profiles[:-lag]
    sizes = differences.std(axis=1)
    is_small = sizes < _NOISE_RATIO * np.percentile(changes[has_turned], _QUIET_PERCENTILE)
    is_rough = np.diff(differences, axis=1).std(axis=1) > _ROUGHNESS * sizes
    spans = [slice(start + 1, start + lag + 1) for start in np.flatnonzero(is_small & is_rough)]
    runs = runs_of(has_turned & within(spans, len(profiles)))
    return [run for run in runs if run.stop - run.start >= 2 * lag]


def _stands_still(profiles: Array, run: slice, has_turned: Array, least_ratio: float) -> bool:
    """Whether the whole run changes only by noise, and far less than a quarter as many views beside it."""
    original = run.start - 1
    views = profiles[original : run.stop]
    distances = (views[1:] - views[0]).std(axis=1)
    if distances.mean() > _NOISE_RATIO * np.diff(views, axis=0).std(axis=1).mean():
        return False
    span = 1 + (run.stop - run.start) // 4
    for beside in (slice(max(original - span, 0), original + 1), slice(run.stop - 1, run.stop + span)):
        views = profiles[beside]
        if has_turned[beside][1:].all() and np.std(views[-1] - views[0]) > least_ratio * distances.max():
            return True
    return False
