"""VGSTUDIO's .vgi, which describes a .vol or .raw file. It has no public specification."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from tomoloom import InputError, Reader, Volume
from tomoloom.formats import Frames, fetch, millimeters, read_lines
from tomoloom_plugins.read.folders import beside, only_one, visible
from tomoloom_plugins.read.images.frames import SUFFIXES as IMAGE_SUFFIXES
from tomoloom_plugins.read.raw_arrays import plain_array
from tomoloom_plugins.read.settings import Settings
from tomoloom_plugins.read.volumes.placement import RAS

_KINDS = {"float": "f", "unsigned integer": "u", "signed integer": "i", "integer": "i"}
# Fields that would change the voxels, each with the values that change nothing.
_NEUTRAL = {
    "representation/mirror": [0, 0, 0, 0],
    "geometry/scale": [1, 1, 1],
    "geometry/rotate": [1, 0, 0, 0, 1, 0, 0, 0, 1],
}
_MOST_PREVIEWS = 5  # a plain choice
_SCALE = re.compile(r"value = (\S+) \* gray \+ (\S+)(?: in (\S+))?")  # as `export` describes its values


class VgiReader(Reader):
    """VGSTUDIO's description of a .vol or .raw file. Nikon's and Waygate's software write it too.

    It gives the type of the values, the voxel size and the position. It must describe one volume in one file. If it
    mirrors, scales or rotates that volume, or has a region of interest, it is refused.
    """

    name = "vgi"
    suffixes = (".vgi",)
    priority = -1

    def accepts(self, path: Path) -> bool:
        """Not a folder of projections or slices, in which a reconstruction has been left."""
        if not path.is_dir():
            return super().accepts(path)
        return bool(visible(path, self.suffixes)) and len(visible(path, IMAGE_SUFFIXES)) <= _MOST_PREVIEWS

    def open(self, path: Path) -> Volume:
        if path.is_dir():
            path = only_one(visible(path, self.suffixes))
        settings = Settings(_of_the_volume(read_lines(path)))
        for name, neutral in _NEUTRAL.items():
            if name in settings and (stated := settings.numbers(name)) != neutral[: len(stated)]:
                raise InputError(f"its {name} is {settings.text(name)}, which is not supported: export it anew")
        data = _data_file(path, settings.text("file1/Name"))
        volume = Volume(_frames(data, settings), [path, data])
        if scale := _SCALE.fullmatch(settings.text("description/text")):
            frames = volume.frames.scaled(float(scale[1]), float(scale[2]))
            volume = replace(volume, frames=frames, units=scale[3] or "")
        return _placed(volume, settings)


def _of_the_volume(lines: list[str]) -> list[str]:
    """With the other blocks blanked, since the scene's lights and cameras have a [geometry] too."""
    kept = []
    block = "volume"
    for line in lines:
        if re.match(r"\s*(\{volume(?!1\})\d+\}|\[file(?!1\])\d+\])", line, re.IGNORECASE):
            raise InputError(f"it has {line.strip()}: only one volume in one file is supported")
        if heading := re.match(r"\s*\{(.*?)\}", line):
            block = heading[1].strip().lower()
        kept.append(line if block.startswith("volume") else "")
    return kept


def _data_file(path: Path, name: str) -> Path:
    """A pair that has been renamed keeps the old name in its header."""
    renamed = path.with_suffix(Path(name).suffix or ".vol")
    try:
        return beside(path, name or renamed.name)
    except InputError:
        fetch(renamed)
        if renamed.is_file():
            return renamed
        raise


def _frames(data: Path, settings: Settings) -> Frames:
    if (form := settings.text("file1/FileFormat", "raw")).lower() != "raw":
        raise InputError(f"its FileFormat is {form}, and only raw is supported")
    # [representation] says how VGSTUDIO holds the values in memory. It stands in where [file1] is silent.
    size, kind, bits = (
        f"file1/{key}" if f"file1/{key}" in settings else f"representation/{key}"
        for key in ("Size", "Datatype", "BitsPerElement")
    )
    shape = settings.counts(size, 3)[::-1]
    datatype = " ".join(settings.text(kind).lower().split())
    if datatype not in _KINDS or settings.count(bits) not in (8, 16, 32, 64):
        raise InputError(f"its Datatype is {datatype!r} of {settings.count(bits)} bits, which is not supported")
    order = ">" if "big" in settings.text("file1/Endian").lower() else "<"
    dtype = f"{order}{_KINDS[datatype]}{settings.count(bits) // 8}"
    offset = settings.count("file1/SkipHeader", 0)
    whole = {"RegionOfInterestStart": [0, 0, 0], "RegionOfInterestEnd": [length - 1 for length in shape[::-1]]}
    for key, ends in whole.items():
        if f"file1/{key}" in settings and settings.numbers(f"file1/{key}", 3) != ends:
            raise InputError(f"its {key} leaves out a part of the volume: remove that line, and use `crop`")
    return plain_array(data, shape, dtype, offset, fills_file=True).frames()


def _placed(volume: Volume, settings: Settings) -> Volume:
    """Its position is that of its middle, in voxels, as Nikon's files show."""
    if "geometry/resolution" not in settings:
        return volume
    mm = millimeters(unit := settings.text("geometry/unit"))
    sizes = np.array(settings.numbers("geometry/resolution", 3)[::-1])
    if not (mm and (sizes > 0).all()):
        return replace(volume, lacks=f"its resolution is {settings.text('geometry/resolution')} in the unit {unit!r}")
    position = settings.numbers("geometry/position", 3)[::-1] if "geometry/position" in settings else [0, 0, 0]
    start = (position - (np.array(volume.frames.shape) - 1) / 2) * sizes * mm
    return replace(volume, voxel_mm=tuple((sizes * mm).tolist()), start_mm=tuple(start.tolist()), to_ras=RAS)
