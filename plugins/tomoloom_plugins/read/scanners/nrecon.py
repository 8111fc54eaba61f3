"""The slices that Bruker's NRecon writes, with their log."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tomoloom import MOST_VIEWS, InputError, Reader, Volume
from tomoloom.formats import read_lines, reading
from tomoloom_plugins.read.folders import only_one, visible
from tomoloom_plugins.read.scanners.bruker import about, is_of_reconstruction
from tomoloom_plugins.read.scanners.vendor import MICRONS_PER_MM, Series
from tomoloom_plugins.read.settings import Settings

_SUFFIXES = {"bmp": (".bmp",), "png": (".png",), "tif": (".tif", ".tiff"), "jpg": (".jpg", ".jpeg")}


class NReconReader(Reader):
    """The slices that Bruker's NRecon writes, from their folder or its _rec.log file.

    The slices may be BMP, PNG, TIFF or JPEG. Their gray values are converted to attenuation in 1/mm, by the range in
    the log. The log also gives the voxel size, and the same `about` as for a Bruker scan.
    """

    name = "nrecon"
    suffixes = ("_rec.log",)
    priority = 2

    def accepts(self, path: Path) -> bool:
        """A folder that also holds the scan stands for that."""
        if not path.is_dir():
            return super().accepts(path)
        logs = visible(path, (".log",))
        stems = [log.stem.lower() for log in logs if is_of_reconstruction(log)]
        scans = [log for log in logs if not is_of_reconstruction(log)]
        return bool(stems) and not any(stem.startswith(log.stem.lower()) for stem in stems for log in scans)

    def open(self, path: Path) -> Volume:
        if path.is_dir():
            path = only_one(visible(path, self.suffixes))
        with reading(path):
            return _volume(path, Settings(read_lines(path)))


def _volume(log: Path, settings: Settings) -> Volume:
    first = int(settings.number("Reconstruction/First Section"))
    last = int(settings.number("Reconstruction/Last Section"))
    step = settings.count("Reconstruction/Section to Section Step", 1)
    count = (last - first) // step + 1
    if not 1 <= count <= MOST_VIEWS:
        raise InputError(f"its sections run from {first:,} to {last:,}; the limit is {MOST_VIEWS:,} slices")
    kind = settings.required("Reconstruction/Result File Type")
    if kind.lower()[:3] not in _SUFFIXES:
        raise InputError(f"its Result File Type is {kind}, which is not supported")
    prefix = settings.text("File name convention/Filename Prefix", log.stem)
    digits = int(settings.number("File name convention/Filename Index Length", 4))
    series = Series(log.parent, prefix, first, digits, _SUFFIXES[kind.lower()[:3]])
    height, width = (settings.count(f"Reconstruction/Result Image {side} (pixels)") for side in ("Height", "Width"))
    frames = series.frames((count, height, width), step)
    volume = Volume(frames, [log, *frames.files], facts=about(settings))

    low, high = (settings.number(f"Reconstruction/{end} for CS to Image Conversion") for end in ("Minimum", "Maximum"))
    if (table := settings.number("Reconstruction/BMP LUT", 0)) and kind.lower() == "bmp":
        raise InputError(f"its BMP LUT is {table:g}, so the grays are not the values: reconstruct it with 0")
    if frames.dtype.kind == "u":
        volume = replace(volume, frames=frames.scaled((high - low) / np.iinfo(frames.dtype).max, low), units="1/mm")

    pixel = settings.positive("Reconstruction/Pixel Size (um)") / MICRONS_PER_MM
    if step > 1 and settings.count("Reconstruction/Undersampling factor", 1) > 1:
        return replace(
            volume, lacks="its Undersampling factor and Section to Section Step leave the slices' distance open"
        )
    return replace(volume, voxel_mm=(step * pixel, pixel, pixel))
