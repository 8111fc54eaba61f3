"""The user's volumes as a pool of slices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tomoloom import Array, InputError, Volume
from tomoloom.formats import reading
from tomoloom_plugins.simulate.volume_phantom import WATER_PER_MM, open_volume

_SUFFIXES = (".dcm", ".dcm.gz", ".dicom", ".ima", ".nii", ".nii.gz", ".tif", ".tiff", ".npy")


@dataclass(frozen=True)
class Slice:
    path: Path
    volume: Volume
    index: int

    @property
    def group(self) -> Path:
        """The object or patient: a volume's file, or the folder of a file that holds one slice."""
        return self.path if len(self.volume.frames) > 1 else self.path.parent

    def values(self) -> Array:
        with reading(self.path):
            values = self.volume.frames.read(slice(self.index, self.index + 1))[0].astype(np.float32)
            if not np.isfinite(values).all():
                raise InputError("it holds NaN or infinity")
        return np.maximum(WATER_PER_MM * (1 + values / 1000), 0) if self.volume.units == "HU" else values


def volume_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and _is_volume(file)
    ]
    if not found:
        raise InputError(f"{path} holds no volume: they end in {', '.join(_SUFFIXES)}")
    return found


def slices_of(files: list[Path]) -> list[Slice]:
    volumes = {file: _opened(file) for file in files}
    return [Slice(file, volume, index) for file, volume in volumes.items() for index in range(len(volume.frames))]


def _opened(file: Path) -> Volume:
    volume = open_volume(file)
    frames = volume.frames
    if frames.shape[1] == 1:  # a plain picture, which readers take for a sinogram
        shape = (1, *frames.shape[::2])
        return Volume(type(frames)(shape, frames.dtype, lambda *_: frames.read().reshape(shape)), volume.files)
    return volume


def _is_volume(file: Path) -> bool:
    if file.name.lower().endswith(_SUFFIXES):
        return True
    with file.open("rb") as stream:  # DICOM files often have no suffix
        return stream.read(132)[128:] == b"DICM" and file.name.upper() != "DICOMDIR"
