"""HDF5 files: NeXus, DXchange, or any array."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tomoloom import Reader, Scan, Volume
from tomoloom.formats import Frames
from tomoloom_plugins.read.hdf5 import dxchange, nexus, plain
from tomoloom_plugins.read.hdf5.linked import Hdf5File, is_hdf5, opened
from tomoloom_plugins.read.hdf5.stacks import with_files


class Hdf5Reader(Reader):
    """A scan in the layout of NXtomo or DXchange, or any array by its name."""

    name = "hdf5"
    suffixes = (".h5", ".hdf5", ".hdf", ".nxs", ".nx")

    def accepts(self, path: Path) -> bool:
        return super().accepts(path) or is_hdf5(path)

    def open(self, path: Path, dataset: str | None = None, time_index: int | None = None) -> Scan | Volume:
        return opened(path, partial(_source, dataset=dataset, time_index=time_index))

    def open_calibration(self, path: Path, kind: str) -> Frames:
        """Such a file may hold no projections at all."""
        return opened(path, partial(_marked_as, kind)) or super().open_calibration(path, kind)


def _source(file: Hdf5File, dataset: str | None, time_index: int | None) -> Scan | Volume:
    if dataset is None and dxchange.holds(file, "frames"):
        return with_files(dxchange.scan(file, time_index), file)
    if recording := nexus.chosen_recording(file, dataset, time_index):
        return with_files(recording.scan(), file)
    return plain.source(file, dataset, time_index)


def _marked_as(kind: str, file: Hdf5File) -> Frames | None:
    if dxchange.holds(file, kind):
        frames = dxchange.stack(file, kind)
        file.require_written(dxchange.PLACES[kind])
    elif recording := nexus.chosen_recording(file, None, None):
        frames = recording.calibration(kind)
    else:
        return None
    return replace(frames, files=file.files)
