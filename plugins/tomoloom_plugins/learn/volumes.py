"""The user's volumes as a pool of slices. Only this file of the plugin uses the plugin `simulate`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tomoloom import Array, Grid, InputError, Volume
from tomoloom.formats import reading
from tomoloom_plugins.simulate.lesions import Lesions as Lesions
from tomoloom_plugins.simulate.lesions import room_in_lungs
from tomoloom_plugins.simulate.volume_phantom import WATER_PER_MM, open_volume

_SUFFIXES = (".dcm", ".dcm.gz", ".dicom", ".ima", ".nii", ".nii.gz", ".tif", ".tiff", ".npy")
_DICOM_PREAMBLE_BYTES = 128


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
        """Hounsfield units become attenuations."""
        with reading(self.path):
            values = self.volume.frames.read(slice(self.index, self.index + 1))[0].astype(np.float32)
            if not np.isfinite(values).all():
                raise InputError("it holds NaN or infinity")
        if self.volume.units == "HU":
            return np.maximum(WATER_PER_MM * (1 + values / 1000), 0)
        return values


def volume_files(path: Path) -> list[Path]:
    """A file itself, or the volumes in a folder at any depth."""
    if not path.is_dir():
        return [path]
    visible = [file for file in sorted(path.rglob("*")) if not _is_hidden(file.relative_to(path))]
    found = [file for file in visible if file.is_file() and _is_volume(file)]
    if not found:
        raise InputError(f"{path} holds no volume: they end in {', '.join(_SUFFIXES)}")
    return found


def slices_of(files: list[Path]) -> list[Slice]:
    slices = []
    for file in files:
        volume = open_volume(file)
        slices += [Slice(file, volume, index) for index in range(len(volume.frames))]
    return slices


def with_lesion(image: Array, lesions: Lesions, grid: Grid, random: np.random.Generator) -> tuple[Array, Array]:
    """A (y, x) image that may have got a lesion, and the pixels that are mostly of it."""
    volume = image[None]
    room = room_in_lungs(volume, grid.voxel_mm)
    lesioned, share, *_ = lesions.inserted(volume, room, grid.slab(slice(1)), random)
    return lesioned[0], share[0] > 0.5


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _is_volume(file: Path) -> bool:
    if file.name.lower().endswith(_SUFFIXES):
        return True
    if file.name.upper() == "DICOMDIR":  # an index of other files
        return False
    with file.open("rb") as stream:  # DICOM files often have no suffix
        stream.seek(_DICOM_PREAMBLE_BYTES)
        return stream.read(4) == b"DICM"
