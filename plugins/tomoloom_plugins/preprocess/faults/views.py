"""Finds the views that are lost, dark, blank or repeated, and a beam that does not get through, from their records."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tomoloom import Array, Doubt, Geometry
from tomoloom.operators import circles_of
from tomoloom_plugins.preprocess.faults.fields import IN_WIDE_GAPS, NOT_FINITE, PEAK, PROFILE
from tomoloom_plugins.preprocess.faults.repeats import repeated
from tomoloom_plugins.preprocess.faults.starvation import HIGHEST_MEASURED, is_starved
from tomoloom_plugins.preprocess.faults.stretches import named, runs_of, within

# benchmarks/scan_doubts.py measures what these limits find, and how often they doubt an ordinary scan.
_LARGE_PATCH = 16  # pixels of a view that are not finite
_MOST_NOT_FINITE = 0.02  # of all pixels
_DARKER = 0.3  # in line integral, which is a beam of three quarters
_BRIGHT_PERCENTILE = 10
_BEAM_OFF = 3  # darker than the brightest view by this, however many views are so
_FAINT = 0.2  # a blank view has this share of the usual contrast
_BLANK_SHADOW = 0.5  # of the usual mean line integral
_USUAL_PERCENTILE = 90
_LEAST_CONTRAST = 0.02  # in line integral; a view with less shows nothing
_OVER_NOISE = 1.5  # a profile of noise varies less than this many times its change from view to view
_USUAL_PEAK = 2
_LEAST_VIEWS = 16  # with fewer, a sound view can differ from the next as much as a dark or blank one


class Faults(NamedTuple):
    doubts: dict[str, Doubt]
    is_dark: Array
    is_blank: Array


def faulty_views(records: Array, geometry: Geometry) -> Faults:
    """A faulty view is named once, under the first of these causes that fits it."""
    profiles = records[:, PROFILE:]
    not_finite_share = records[:, NOT_FINITE].mean()
    is_lost = records[:, IN_WIDE_GAPS] >= _LARGE_PATCH
    is_comparable = ~is_lost & (len(records) >= _LEAST_VIEWS)
    in_usual_unit = _in_usual_unit(profiles, records[:, PEAK])
    circles = circles_of(geometry)  # those of a stack show other parts of the object
    is_dark = np.concatenate([_dark(in_usual_unit[views], is_comparable[views]) for views in circles])
    is_blank = np.concatenate([_blank(profiles[views], (is_comparable & ~is_dark)[views]) for views in circles])
    is_sound = ~(is_lost | is_dark | is_blank)
    shows_object = is_sound & (np.ptp(profiles, axis=1) > _LEAST_CONTRAST)
    angles = geometry.angles
    is_repeated = np.concatenate([repeated(profiles[views], angles[views], shows_object[views]) for views in circles])

    texts = {}
    if is_lost.any():
        texts["not_finite"] = f"Patches of NaN or infinity, too large to repair, lie in {named(is_lost)}."
    elif not_finite_share > _MOST_NOT_FINITE:
        texts["not_finite"] = f"{not_finite_share:.0%} of the pixels are NaN or infinite, and were interpolated."
    if is_dark.any():
        texts["dark_views"] = f"The beam was off or dim in {named(is_dark)}, which are dark."
    if is_blank.any():
        texts["blank_views"] = f"No object shows in {named(is_blank)}, which are blank. They may be flats."
    elif records[:, PEAK].max() < _BEAM_OFF and _shows_nothing(profiles):
        texts["blank_views"] = "All views are blank: no object is in the beam, or the detector is saturated."
    if is_repeated.any():
        texts["repeated_views"] = (
            f"The view before is repeated in {named(is_repeated)}: the stage stood still, or frames were copied."
        )
    if is_starved(records[is_sound]):
        texts["starved"] = (
            "The beam is starved: hardly any photons get through the thickest parts, so defects there cannot be seen."
            " Scan with a higher voltage or a longer exposure."
        )
    return Faults({name: Doubt(text, "scan") for name, text in texts.items()}, is_dark, is_blank)


def _in_usual_unit(profiles: Array, peaks: Array) -> Array:
    """Line integrals in some other unit are scaled to those of a usual scan."""
    peak = np.median(peaks)
    return profiles if peak < HIGHEST_MEASURED else profiles * _USUAL_PEAK / peak


def _dark(profiles: Array, is_sound: Array) -> Array:
    """Views that are suddenly darker, both on the whole and where they are brightest."""
    if not is_sound.any():
        return is_sound
    levels = np.c_[profiles.mean(axis=1), profiles.min(axis=1)]
    bright = np.percentile(levels[is_sound], _BRIGHT_PERCENTILE, axis=0)
    least_dark = np.minimum(bright + _DARKER, levels[is_sound].min(axis=0) + _BEAM_OFF)
    is_dark = is_sound & (levels > least_dark).all(axis=1)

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
    is_empty = (contrast < _LEAST_CONTRAST) & (shadow < _LEAST_CONTRAST)  # even if most views are

    def is_sudden(inside: int, outside: int) -> bool:
        return bool(contrast[outside] > max(contrast[inside] / _FAINT, _LEAST_CONTRAST))

    return _sudden_runs(is_sound & (is_flat & is_bright | is_empty), is_sudden)


def _shows_nothing(profiles: Array) -> bool:
    """Whether all views hold only noise."""
    if len(profiles) < _LEAST_VIEWS or np.ptp(profiles, axis=1).max() > _LEAST_CONTRAST:
        return False
    noise = np.diff(profiles, axis=0).std(axis=1).mean()
    return bool(profiles.std(axis=1).max() <= _OVER_NOISE * noise)


def _sudden_runs(is_chosen: Array, is_sudden: Callable[[int, int], bool]) -> Array:
    """The runs of chosen views that begin or end suddenly, given a view in the run and its neighbor outside."""
    runs = []
    for run in runs_of(is_chosen):
        begins = run.start > 0 and is_sudden(run.start, run.start - 1)
        ends = run.stop < len(is_chosen) and is_sudden(run.stop - 1, run.stop)
        if begins or ends:
            runs.append(run)
    return within(runs, len(is_chosen))
