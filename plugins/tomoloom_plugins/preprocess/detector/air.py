"""The level of the air beside the object, which settles a difference of exposure or scale from the flat.

An object that overhangs the detector also darkens its edges. Air is told from it in three ways: nothing is brighter,
it is level, and it ends where the object begins, while an overhanging object darkens steadily toward the middle.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from tomoloom import Array, Doubt, Facts, Note, Value
from tomoloom_plugins.preprocess.detector.drift import Band

# Plain choices, most of them shares of the air. The tests hold them against scans of both kinds.
_SAMPLED_VIEWS = 64
_STRIPS = 64  # the detector is averaged in about so many strips,
_LEAST_STRIP_COLUMNS = 2  # and none narrower than this
_LEVEL = 0.005  # how far a strip may differ from the outermost one, and be air too
_NOISE_MARGIN = 4  # standard errors, where that is more
_ONSET = 5  # times that difference: the least drop within twice the air's width from the edge
_NEGLIGIBLE = 0.02
_NOTEWORTHY = 0.1


def air_level(band: Band) -> tuple[float, Facts]:
    """What the air reads, as a share of the flat, and what to say of it. It is 1 where no air shows otherwise."""
    strips = _strips(band)
    if strips.shape[1] < 4:
        return 1, {}
    if np.median(strips[:, -1]) > np.median(strips[:, 0]):  # an offset scan has air on one side only
        strips = strips[:, ::-1]
    level = float(np.median(strips[:, 0]))
    if not level > 0 or abs(level - 1) < _NEGLIGIBLE:
        return 1, {}
    lit = strips[strips[:, 0] > level / 2]  # without views in which the beam was off
    if _begins_with_air(lit / lit[:, :1]):
        facts: Facts = {"air_level": Value(level)}
        if abs(level - 1) > _NOTEWORTHY:
            text = f"The air reads {level:.3g} times the open beam, as after another exposure. The views were rescaled."
            facts["air_rescaled"] = Note(text)
        return level, facts
    if level > 1 + _NOTEWORTHY:
        text = (
            f"The views are at least {level:.3g} times brighter than the flat, and no level air shows by how much. "
            "Give flats of the same exposure, or `air_columns`."
        )
        return 1, {"exposure": Doubt(text, "scan")}
    return 1, {}


def _strips(band: Band) -> Array:
    """The mean transmission of some views, as (view, strip). Strips that are all dead are left out."""
    views, _, columns = band.counts.shape
    some = slice(None, None, 1 + views // _SAMPLED_VIEWS)
    sample = replace(band, counts=band.counts[some])
    count = max(1, min(_STRIPS, columns // _LEAST_STRIP_COLUMNS))
    edges = np.linspace(0, columns, count + 1).astype(int)
    strips = np.stack([sample.brightness(first, end) for first, end in pairwise(edges)], axis=1)
    return strips[:, np.isfinite(strips).all(axis=0)]


def _begins_with_air(strips: Array) -> bool:
    """Each view has been divided by its first strip."""
    drops = 1 - strips.mean(axis=0)
    noise = strips[:, 1].std() / np.sqrt(len(strips))
    tolerance = max(_LEVEL, _NOISE_MARGIN * noise)
    air_strips = int(np.argmax(drops > tolerance))
    is_brightest = drops.min() > -2 * tolerance
    return bool(air_strips >= 2 and is_brightest and drops[: 2 * air_strips + 1].max() > _ONSET * tolerance)
