"""HDF5 files: NeXus, DXchange, or one bare stack."""

from pathlib import Path
from typing import TYPE_CHECKING

from tomoloom import InputError, Reader, Scan
from tomoloom.formats import Calibration, Frames
from tomoloom_plugins.read.hdf5 import dxchange, nexus
from tomoloom_plugins.read.hdf5.datasets import frames_of, open_file

if TYPE_CHECKING:
    import h5py


class Hdf5Reader(Reader):
    name = "hdf5"
    suffixes = (".h5", ".hdf5", ".hdf", ".nxs", ".nx")

    def open(self, path: Path) -> Scan:
        with open_file(path) as file:
            if dxchange.holds(file, "frames"):
                return dxchange.scan(path, file)
            if recording := nexus.find_recording(path, file):
                return recording.scan()
            return Scan(*frames_of(path, file, _only_stack(file)))

    def open_calibration(self, path: Path, kind: Calibration) -> tuple[Frames, list[Path]]:
        """Such a file may hold no projections at all."""
        with open_file(path) as file:
            if dxchange.holds(file, kind):
                return frames_of(path, file, dxchange.PLACES[kind])
            if recording := nexus.find_recording(path, file):
                return recording.calibration(kind), recording.files
        return super().open_calibration(path, kind)


def _only_stack(file: "h5py.File") -> str:
    stacks: list[str] = []
    file.visititems(lambda name, item: stacks.append(name) if getattr(item, "ndim", 0) >= 2 else None)
    if len(stacks) != 1:
        found = f"{len(stacks)} arrays of images ({', '.join(stacks[:4])})" if stacks else "no images"
        raise InputError(f"it has neither /exchange/data (DXchange) nor an image_key (NXtomo), and holds {found}")
    return stacks[0]
