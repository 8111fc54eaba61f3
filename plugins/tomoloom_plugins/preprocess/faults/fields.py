"""The columns of `view_records`, which has one line for each view."""

NOT_FINITE = 0
"""The share of the pixels that are NaN or infinite."""
IN_WIDE_GAPS = 1
"""How many of those lie in gaps that are too wide to interpolate along their row."""

# The rest are taken from a sample of the rows, after the repairs.
IN_OBJECT = 2
"""The pixels in the object's shadow."""
PEAK = 3
"""The largest line integral."""
PINNED = 4
"""The pixels in runs that stay at the peak."""
NOISY = 5
"""The pixels in deep shadow that noise sets far apart from their neighbors."""
NEAR_PEAK = 6
"""If the shadow is deep, the pixels within a fifth of the peak."""
OVER_HALF_PEAK = 7
PROFILE = 8
"""From here on, the mean line integral in each of `BINS` groups of columns."""

BINS = 64  # a plain choice
FIELDS = PROFILE + BINS
