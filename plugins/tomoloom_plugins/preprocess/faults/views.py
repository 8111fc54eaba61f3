"""Finds the views that are lost, dark, blank or repeated, and a beam that does not get through, from their records."""

from collections.abc import Callable

import numpy as np

from tomoloom import Array, Doubt
from tomoloom_plugins.preprocess.faults.fields import IN_OBJECT, IN_WIDE_GAPS, NOISY, NOT_FINITE, PEAK, PINNED, PROFILE

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_LARGE_PATCH = 16  # pixels of a view that are not finite
_MOST_NOT_FINITE = 0.02  # of all pixels
_DARKER = 0.3  # in line integral, which is a beam of three quarters
_BRIGHT_PERCENTILE = 10
_FAINT = 0.2  # a blank view has this share of the usual contrast, and repeated ones this share of the change
_BLANK_SHADOW = 0.5  # of the usual mean line integral
_USUAL_PERCENTILE = 90
_LEAST_CONTRAST = 0.02  # in line integral; a view with less shows nothing
_STILL_SHARES = (0, 0.1, 0.2, 0.4)  # of the usual change from view to view; how much noise leaves is not known
_LEAST_REPEATS = 3  # in a row,
_LEAST_REPEATED_SHARE = 0.02  # and this share of the views,
_MOST_BY_CHANCE = 0.3  # unless more than this share of the views are repeats,
_MOST_COPIES = 8  # or more than so many are exact copies
_MOST_STARVED = 0.01  # of the object's shadow
_HIGHEST_MEASURED = 15  # a transmission of 3e-7; larger line integrals are in some other unit
_USUAL_PEAK = 2
_LEAST_VIEWS = 16  # with fewer, a sound view can differ from the next as much as a dark or blank one
_MOST_RUNS_NAMED = 4


def view_doubts(records: Array, angles: Array) -> dict[str, Doubt]:
    """A faulty view is named once, under the first of these causes that fits it."""
    profiles = records[:, PROFILE:]
    not_finite_share = records[:, NOT_FINITE].mean()
    is_lost = records[:, IN_WIDE_GAPS] >= _LARGE_PATCH
    is_comparable = ~is_lost & (len(records) >= _LEAST_VIEWS)
    is_dark = _dark(_in_usual_unit(profiles, records[:, PEAK]), is_comparable)
    is_blank = _blank(profiles, is_comparable & ~is_dark)
    is_sound = ~(is_lost | is_dark | is_blank)
    is_repeated = _repeated(profiles, angles, is_sound)
    starved_share = _starved_share(records[is_sound])

    texts = {}
    if is_lost.any():
        texts["not_finite"] = f"Patches of NaN or infinity, too large to repair, lie in {_named(is_lost)}."
    elif not_finite_share > _MOST_NOT_FINITE:
        texts["not_finite"] = f"{not_finite_share:.0%} of the pixels are NaN or infinite, and were interpolated."
    if is_dark.any():
        texts["dark_views"] = f"The beam was off or dim in {_named(is_dark)}, which are dark."
    if is_blank.any():
        texts["blank_views"] = f"No object shows in {_named(is_blank)}, which are blank. They may be flats."
    if is_repeated.any():
        texts["repeated_views"] = (
            f"The view before is repeated in {_named(is_repeated)}: the stage stood still, or frames were copied."
        )
    if starved_share > _MOST_STARVED:
        texts["starved"] = (
            "The beam is starved: hardly any photons get through the thickest parts, so defects there cannot be seen."
            " Scan with a higher voltage or a longer exposure."
        )
    return {name: Doubt(text, "scan") for name, text in texts.items()}


def _in_usual_unit(profiles: Array, peaks: Array) -> Array:
    """Line integrals in some other unit are scaled to those of a usual scan."""
    peak = np.median(peaks)
    return profiles if peak < _HIGHEST_MEASURED else profiles * _USUAL_PEAK / peak


def _dark(profiles: Array, is_sound: Array) -> Array:
    """Views that are suddenly darker, both on the whole and where they are brightest."""
    if not is_sound.any():
        return is_sound
    levels = np.c_[profiles.mean(axis=1), profiles.min(axis=1)]
    bright = np.percentile(levels[is_sound], _BRIGHT_PERCENTILE, axis=0)
    is_dark = is_sound & (levels > bright + _DARKER).all(axis=1)

    def is_sudden(inside: int, outside: int) -> bool:
        return bool((levels[inside] - levels[outside] > _DARKER / 2).all())

    return _sudden_runs(is_dark, is_sudden)


def _blank(profiles: Array, is_sound: Array) -> Array:
    """Views that suddenly have neither contrast nor shadow."""
    if not is_sound.any():
        return is_sound
    contrast = np.ptp(profiles, axis=1)
    shadow = profiles.mean(axis=1)
    is_flat = contrast < _FAINT * np.percentile(contrast[is_sound], _USUAL_PERCENTILE)
    is_bright = shadow < _BLANK_SHADOW * np.percentile(shadow[is_sound], _USUAL_PERCENTILE)

    def is_sudden(inside: int, outside: int) -> bool:
        return bool(contrast[outside] > max(contrast[inside] / _FAINT, _LEAST_CONTRAST))

    return _sudden_runs(is_sound & is_flat & is_bright, is_sudden)


def _repeated(profiles: Array, angles: Array, is_sound: Array) -> Array:
    """Views that suddenly do not differ from the one before, although the geometry says that the object turned."""
    steps = np.abs(np.diff(np.unwrap(angles), prepend=angles[0]))
    changes = np.diff(profiles, axis=0, prepend=profiles[:1]).std(axis=1)
    shows_object = is_sound & (np.ptp(profiles, axis=1) > _LEAST_CONTRAST)
    has_turned = shows_object & np.roll(shows_object, 1) & (steps > np.median(steps) / 2)
    if not has_turned.any():
        return has_turned
    usual = np.percentile(changes[has_turned], _USUAL_PERCENTILE)
    candidates = [run for share in _STILL_SHARES for run in _runs(has_turned & (changes <= share * usual))]
    runs = [run for run in candidates if _stands_still(profiles, run, has_turned)]

    # A view can resemble the next by chance, as when a symmetric part is seen face on.
    copies = np.sum(has_turned & (changes == 0))
    if copies <= _MOST_COPIES and _within(runs, len(profiles)).mean() <= _MOST_BY_CHANCE:
        least = max(_LEAST_REPEATS, _LEAST_REPEATED_SHARE * len(profiles))
        runs = [run for run in runs if run.stop - run.start >= least]
    return _within(runs, len(profiles))


def _stands_still(profiles: Array, run: slice, has_turned: Array) -> bool:
    """Whether the whole run changes far less than a quarter as many views beside it. Slow changes would add up."""
    original = run.start - 1
    span = 1 + (run.stop - run.start) // 4
    within = (profiles[run] - profiles[original]).std(axis=1).max()
    for beside in (slice(max(original - span, 0), original + 1), slice(run.stop - 1, run.stop + span)):
        views = profiles[beside]
        if has_turned[beside][1:].all() and within < _FAINT * np.std(views[-1] - views[0]):
            return True
    return False


def _sudden_runs(is_chosen: Array, is_sudden: Callable[[int, int], bool]) -> Array:
    """The runs of chosen views that begin or end suddenly, given a view in the run and its neighbor outside."""
    runs = []
    for run in _runs(is_chosen):
        begins = run.start > 0 and is_sudden(run.start, run.start - 1)
        ends = run.stop < len(is_chosen) and is_sudden(run.stop - 1, run.stop)
        if begins or ends:
            runs.append(run)
    return _within(runs, len(is_chosen))


def _within(runs: list[slice], count: int) -> Array:
    is_within = np.zeros(count, bool)
    for run in runs:
        is_within[run] = True
    return is_within


def _starved_share(records: Array) -> float:
    """Of the object's shadow: where the line integrals end at one highest value, or drown in noise."""
    if not records[:, IN_OBJECT].any():
        return 0
    peak = records[:, PEAK].max()
    starved = records[records[:, PEAK] == peak, PINNED].sum()
    if peak < _HIGHEST_MEASURED:
        starved += records[:, NOISY].sum()
    return float(starved / records[:, IN_OBJECT].sum())


def _runs(is_chosen: Array) -> list[slice]:
    ends = np.flatnonzero(np.diff(is_chosen, prepend=False, append=False))
    return [slice(start, stop) for start, stop in ends.reshape(-1, 2)]


def _named(is_chosen: Array) -> str:
    """Such as "5 of the 90 views (3, 40 to 43)". They are counted from 0, as `crop` does."""
    runs = _runs(is_chosen)
    names = [str(run.start) if run.stop == run.start + 1 else f"{run.start} to {run.stop - 1}" for run in runs]
    if len(names) > _MOST_RUNS_NAMED:
        names[_MOST_RUNS_NAMED:] = ["and more"]
    return f"{is_chosen.sum()} of the {len(is_chosen)} views ({', '.join(names)})"
