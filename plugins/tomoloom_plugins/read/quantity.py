"""What the numbers of a scan are, where neither the file nor the user says."""

import numpy as np

from tomoloom import Facts, InputError, Note, Quantity, Scan
from tomoloom.formats import Frames

# Plain choices. Each leaves a wide margin, and what lies between is refused.
_SAMPLED_VIEWS = 3
_EXTREME_PERCENTILES = (0.01, 99.99)
_NEARER = 0.5  # the air is at least twice as near to one extreme as to the other
_MOST_AIR_INTEGRAL = 0.25  # of the largest
_LEAST_AIR_COUNTS = 20
_AIR_TRANSMISSION = (0.8, 1.2)


def quantity_of(scan: Scan) -> tuple[Quantity, Facts]:
    if scan.quantity:
        return scan.quantity, {}
    if scan.flats or "white_level" in scan.facts or scan.frames.dtype.kind in "iu":
        return "counts", {}
    quantity = _guess(scan.frames)
    return quantity, {"values_guessed": Note(f"The values were taken as {quantity}. If not, give `values:`.")}


def _guess(frames: Frames) -> Quantity:
    """At the detector's edges there is most air: bright in counts and transmission, near zero after the log."""
    step = max(1, len(frames) // _SAMPLED_VIEWS)
    views = frames.read(slice(None, None, step)).astype(np.float32)
    contrast_of_rows = np.nanstd(views, axis=(0, 2))
    views = views[:, contrast_of_rows >= np.nanmedian(contrast_of_rows)]
    air = np.nanmedian(views[:, :, [0, -1]])
    low, high = np.nanpercentile(views, _EXTREME_PERCENTILES)

    air_is_low = air - low < _NEARER * (high - air)
    air_is_high = high - air < _NEARER * (air - low)
    if air_is_low and abs(air) < _MOST_AIR_INTEGRAL * high:
        return "line_integrals"
    if air_is_high and air > _LEAST_AIR_COUNTS:
        return "counts"
    if air_is_high and _AIR_TRANSMISSION[0] < air < _AIR_TRANSMISSION[1]:
        return "transmission"
    raise InputError("cannot tell what its numbers are: give `values:` as counts, transmission or line_integrals")
