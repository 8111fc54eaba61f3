"""A folder of images or one file of many, with no scanner's metadata."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tomoloom import Facts, GeometrySpec, InputError, Note, Reader, Scan, Volume
from tomoloom.formats import Frames, fetch
from tomoloom_plugins.read.folders import listed, visible
from tomoloom_plugins.read.images import names, neighbors, pictures, tiff, timing
from tomoloom_plugins.read.images.frames import image_frames
from tomoloom_plugins.read.images.series import images_in, main_series, scan_folders


class TiffReader(Reader):
    """Projections, a volume's slices, or one sinogram, as TIFF. The first row of a file is row 0.

    A folder's files are read in numeric order, so `img_2` comes before `img_10`, and `img_-30` before both. A single 2D
    TIFF is a sinogram, with a row for each angle. If a folder has no projections and just one of its subfolders does,
    that subfolder is read.

    MinIsWhite, flips and ImageJ's straight-line calibration are applied. Color images are refused. A volume's voxel
    size comes from ImageJ's or OME's metadata. If ImageJ states a pixel size but no `spacing` between the slices, you
    must give `voxel_mm`. A pixel size in inches is then taken for a printer's resolution, and is ignored.

    These words in the name of a file or a subfolder say what it is:

    - Flats: `flat`, `flatfield`, `white`, `bright`, `ff`, `ob`, `open`, `io`, `ref`, `gain`, `air`.
    - Darks: `dark`, `darkfield`, `df`, `di`, `dc`, `offset`.
    - Angles: `angles` or `theta`, as `.txt`, `.csv`, `.dat` or `.npy`. They are degrees, unless the name also has
      `rad`.
    - Previews, which are ignored: `preview`, `thumbnail`, `spr`, `arc`, `pp`.
    - Masks and black-body images, which are ignored: `mask`, `pixmask`, `badpixels`, `bb`, `bbs`, `bbob`, `blackbody`.

    Files of other types are ignored too. Flats and darks are first looked for among the images. If there are none,
    those beside the folder or the multi-page file are used, with a note, but only if they cannot belong to another
    scan. That is so in three cases:

    - They carry the scan's name, as `valve 2 flats` does beside `valve 2`.
    - Both they and the projections have generic names, as `flats` beside `projections`.
    - They have a generic name, and there is no other scan beside them. A folder such as `reference` or `DC 1001` counts
      as another scan if its name has a part number, or if it has at least half as many images as there are views.

    An image that is not part of the series, a gap in the numbering and an image of another size are errors. To
    reconstruct across a gap, list the angles of the images that are there. If an angle file has more rows than there
    are views, the rows that repeat the angle before them are dropped, since beamlines log one for each flat and dark.
    """

    name = "tiff"
    suffixes: ClassVar[tuple[str, ...]] = tiff.SUFFIXES
    priority = -3

    def accepts(self, path: Path) -> bool:
        if path.is_dir():
            return bool(visible(path, self.suffixes) or scan_folders(path, self.suffixes))
        return super().accepts(path)

    def open(self, path: Path) -> Scan | Volume:
        images, gaps = main_series(path, self.suffixes) if path.is_dir() else ([path], "")
        first = images[0]
        frames = image_frames(images)
        voxels = tiff.stated_voxels(first) if first.suffix.lower() in tiff.SUFFIXES else tiff.Voxels()
        volume = _volume(frames, images, voxels)
        if voxels.has_spacing:
            return Scan(frames, images, gaps=gaps, volume=volume).as_volume()

        stack = first.parent if path.is_dir() else path
        if len(frames) == 1:  # a sinogram
            frames = frames.transposed((1, 0, 2))
        found: dict[str, Any] = {}
        facts: Facts = {}
        for kind in ("flats", "darks"):
            if files := neighbors.calibration_files(stack, first, len(frames), kind, self.suffixes):
                found[kind] = image_frames(files)
                if not files[0].is_relative_to(path):
                    facts[f"{kind}_found"] = Note(f"The {kind} are {listed(files)}, which lie beside {stack.name}.")
        if "flats" in found:
            found["flat_times"] = timing.times_of(found["flats"], images, len(frames))
        if angles := neighbors.angle_file(stack, first):
            fetch(angles)
            unit = names.angle_unit_in(angles.stem) or "deg"
            found["geometry"] = GeometrySpec.model_validate({f"angles_{unit}": angles})
        return Scan(frames, images, facts=facts, gaps=gaps, volume=volume, **found)

    def open_calibration(self, path: Path, kind: str) -> Frames:
        if not path.is_dir():
            return image_frames([path])
        inner = [item for item in visible(path) if item.is_dir() and names.kind_of(item) == kind]
        files = [file for folder in inner or [path] for file in images_in(folder, self.suffixes)]
        if not files:
            raise InputError(f"it holds no {kind}, only other folders")
        return image_frames([file for file in files if names.kind_of(file) == kind] or files)


class PictureReader(TiffReader):
    """A volume's slices as gray PNG or BMP files. If you give angles, they are projections.

    A folder of them is read by the same rules as a folder of TIFFs.
    """

    name = "pictures"
    suffixes = pictures.SUFFIXES
    priority = -2

    def accepts(self, path: Path) -> bool:
        """Not for a few previews or screenshots beside TIFFs."""
        if not path.is_dir():
            return super().accepts(path)
        own = len(visible(path, self.suffixes))
        inner = [len(visible(folder, tiff.SUFFIXES)) for folder in scan_folders(path, tiff.SUFFIXES)] if own else []
        return own > max([len(visible(path, tiff.SUFFIXES)), *inner])

    def open(self, path: Path) -> Scan | Volume:
        source = super().open(path)
        if isinstance(source, Scan) and not (source.flats or source.geometry.has_angles or source.gaps):
            return source.as_volume()
        return source


def _volume(frames: Frames, files: list[Path], voxels: tiff.Voxels) -> Volume:
    depth, height, width = voxels.sizes_mm
    if not (height and width):
        return Volume(frames, files, units=voxels.units)
    if not depth:  # ImageJ would take 1 unit
        lacks = f"it states pixels of {width:g} mm, but no distance between the slices (`spacing`)"
        return Volume(frames, files, units=voxels.units, lacks=lacks)
    sizes = (depth, height, width)
    start = tuple((-np.multiply(voxels.origin, sizes)).tolist()) if voxels.origin else None
    return Volume(frames, files, sizes, voxels.units, start)
