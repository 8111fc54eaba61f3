"""Grids whose spacing the user may or may not know."""

from typing import Any

import numpy as np

from tomoloom import Grid


def grid_and_unit(shape: Any, pixel_mm: float | tuple[float, float, float] | None) -> tuple[Grid, str]:
    """`pixel_mm` is one size, or those along z, y and x. Without it, lengths are in pixels."""
    if pixel_mm is None:
        return Grid(shape, (1.0, 1.0, 1.0)), "pixel"
    return Grid(shape, tuple(np.broadcast_to(pixel_mm, 3).tolist())), "mm"
