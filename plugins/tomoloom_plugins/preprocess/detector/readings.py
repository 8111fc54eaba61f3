"""What the kernels of `normalize` are given."""

from typing import NamedTuple

from tomoloom import Array


class Readings(NamedTuple):
    """Some rows of consecutive frames. The transmission is (counts - dark) * gain / (beam * the flat's change)."""

    counts: Array
    dark: Array
    gain: Array
    """It is 0 for a dead pixel."""
    beam: Array
    """For each frame."""
    changes: Array
    """The flat at several times, over its mean. There are none if it is steady."""
    times: Array
    """For each frame: 2.25 is a quarter of the way from the third of the changes to the fourth."""


class Limits(NamedTuple):
    """Transmissions are shares of the open beam."""

    least: float
    """The least transmission that the scan can tell from none."""
    zinger: float
    """A zinger exceeds its four neighbors by this."""
    spot: float
    """A spot in air exceeds all that is near it by this. In a shadow it takes less, as there is less noise."""
    travel: int
    """The most columns that a part of the object moves from one view to the next."""
