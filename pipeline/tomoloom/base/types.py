"""Names for types that all layers share."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
FLOAT_BYTES = 4  # images and data are float32
