"""A recording together with its head's lead field, from whichever files."""

from typing import NamedTuple

from tomoloom import Array

MM_PER_M = 1000


class Recording(NamedTuple):
    """The signals and the lead field are whitened alike."""

    signals: Array
    """(sensor, time)."""
    lead_field: Array
    """(sensor, orientation, source), for dipoles in A m."""
    places_mm: Array | None = None
    """The sources' x, y and z."""
    seconds: Array | None = None
    """The time of each sample."""
