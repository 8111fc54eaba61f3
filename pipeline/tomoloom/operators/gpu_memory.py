"""Whether a problem fits on the GPU."""

from importlib import import_module
from importlib.util import find_spec
from math import prod

from tomoloom.base.types import FLOAT_BYTES
from tomoloom.operators.geometry import Geometry

_USABLE_SHARE = 0.9  # of the GPU's memory; a plain choice


def has_room(geometry: Geometry, volumes: int, scans: int) -> bool:
    """Whether the GPU can hold so many copies of the image and of the data. If not, ASTRA divides the work itself."""
    if not find_spec("cupy"):
        return False
    _, total = import_module("cupy").cuda.Device().mem_info
    values = volumes * prod(geometry.grid.shape) + scans * prod(geometry.shape)
    return FLOAT_BYTES * values < _USABLE_SHARE * total
