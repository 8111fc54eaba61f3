"""Whether a problem fits on the GPU."""

from importlib import import_module
from importlib.util import find_spec
from math import prod

from tomoloom.operators.geometry import Geometry


def has_room(geometry: Geometry, volumes: int, scans: int) -> bool:
    """Whether the GPU can hold so many copies of the image and of the data. If not, ASTRA divides the work itself."""
    if not find_spec("cupy"):
        return False
    _, total = import_module("cupy").cuda.Device().mem_info
    return 4 * (volumes * prod(geometry.grid.shape) + scans * prod(geometry.shape)) < 0.9 * total
