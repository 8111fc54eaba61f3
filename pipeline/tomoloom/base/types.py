"""Names for types and sizes that all layers share."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
FLOAT_BYTES = 4  # images and data are float32
THICKNESS = 16  # views, rows or slices in a stored chunk, so that a block of a multiple reads each chunk once
