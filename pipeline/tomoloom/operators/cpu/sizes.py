"""Sizes that several kernels, or the forecasts of their memory, depend on. Importing this loads no numba."""

LINE_PADDING = 48
"""An allowance for the zeros that the kernels add to each line along z: a margin, and rounding to cache lines."""

FDK_BLOCK = 16
"""About the side of a block of voxel lines in `feldkamp`. Chosen for speed, which benchmarks/whole_runs.py measures."""

GRIDDING_BATCH = 16
"""The slices that `gridding` takes at once: a cell's values then fill one cache line."""

GRIDDING_OVERSAMPLING = 1.5
"""The frequency grid's size over the image's, along each axis. A plain choice between accuracy and the FFT's time."""

FEW_SLICES = 4
"""Up to this many slices leave most of a vector along z empty, so `thin` and `symmetry` take them."""

HIERARCHY_BLOCK = 16
"""The side of the blocks that `hierarchical` back-projects onto. Chosen for speed, which benchmarks/fdk.py measures."""

HIERARCHY_DEPTH = 32
"""The slices that it takes at once, so that a few views' values for them stay in the nearest cache."""

HIERARCHY_LANES = 8
"""The slices that it resamples at once, from the same few loads."""

HIERARCHY_TAPS = 6
"""The columns that it interpolates between to shift a view."""

HIERARCHY_OVERSAMPLING = 1.5
"""Its merged views have so many columns for each of the detector's. At 1, edges ring by several percent."""
