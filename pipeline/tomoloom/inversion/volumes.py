"""Volume files that go with a scan, such as a mask or a reference."""

from pathlib import Path

from tomoloom.base.errors import InputError
from tomoloom.operators.grid import Grid
from tomoloom.plugin.frames import Frames
from tomoloom.plugin.given_arrays import InMemory
from tomoloom.plugin.opening import open_path


def volume_on(path: Path, grid: Grid) -> Frames:
    """A volume file that has to have the grid's shape. One slice may be saved as a plain picture."""
    frames = open_path(path).frames
    slices, rows, columns = grid.shape
    if slices == 1 and frames.shape == (rows, 1, columns):  # a reader takes a picture for a sinogram
        return Frames(grid.shape, frames.dtype, lambda _, rows: frames.read().reshape(grid.shape)[:, rows])
    if frames.shape != grid.shape:
        name = "the array" if isinstance(path, InMemory) else path
        raise InputError(f"{name} has the shape {frames.shape}, but the grid has {grid.shape}")
    return frames
