"""The sizes of the network, which the forecast of memory needs too."""

WIDTH = 16
"""Channels at the finer level. Set by trial on concrete and snow: a wider network learns more of a scan's noise."""
TILE = (64, 96, 96)
"""The voxels that it corrects at once; a plain choice."""
REACH = 6
"""A corrected voxel depends on none that is farther away. It is even, so that all tiles are halved alike."""
