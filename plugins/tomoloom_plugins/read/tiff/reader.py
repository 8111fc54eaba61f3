"""A folder of TIFFs or one TIFF file, with no scanner's metadata."""

from pathlib import Path
from typing import Any, get_args
from xml.etree import ElementTree

from tomoloom import GeometrySpec, InputError, Note, Reader, Scan, Volume
from tomoloom.formats import Calibration, Frames, millimeters, oriented
from tomoloom_plugins.read.folders import listed, visible
from tomoloom_plugins.read.tiff import names as names
from tomoloom_plugins.read.tiff.frames import tiff_frames


class TiffReader(Reader):
    """Projections, a volume's slices, or one sinogram. The first row of a file is row 0."""

    name = "tiff"
    suffixes = names.SUFFIXES
    priority = -2

    def accepts(self, path: Path) -> bool:
        return (
            bool(visible(path, self.suffixes) or names.image_folders(path)) if path.is_dir() else super().accepts(path)
        )

    def open(self, path: Path) -> Scan | Volume:
        is_series = path.is_dir()
        images, gaps = names.projection_series(path) if is_series else ([path], "")
        frames, first = tiff_frames(images), images[0]
        voxel_mm, is_volume = _stated_spacing(first)
        if is_volume:
            return Scan(frames, images, voxel_mm=voxel_mm, gaps=gaps).as_volume()

        found: dict[str, Any] = {"facts": {}}
        files = list(images)
        if len(frames) == 1:
            frames = _as_sinogram(frames)
        for kind in get_args(Calibration):
            if stack := names.calibration_files(first, kind, is_series):
                found[kind] = tiff_frames(stack)
                found["facts"][f"{kind}_found"] = Note(f"The {kind} are {listed(stack)}.")
                files += stack
        if angles := names.angle_file(first, is_series):
            unit = "angles_rad" if names.words(angles.stem) & {"rad", "radians"} else "angles_deg"
            found["geometry"] = GeometrySpec.model_validate({unit: angles})
            files.append(angles)
        return Scan(frames, files, voxel_mm=voxel_mm, gaps=gaps, **found)

    def open_calibration(self, path: Path, kind: Calibration) -> tuple[Frames, list[Path]]:
        files = [path]
        if path.is_dir():
            inner = [item for item in visible(path) if item.is_dir() and names.kind_of(item) == kind]
            files = [file for folder in inner or [path] for file in names.tiffs_in(folder)]
            files = [file for file in files if names.kind_of(file) == kind] or files
            if not files:
                raise InputError(f"it holds no {kind}, only other folders")
        return tiff_frames(files), files


def _as_sinogram(image: Frames) -> Frames:
    return oriented(lambda index: image.read(*index[:2])[:, :, index[2]], image.shape, image.dtype, (1, 0, 2))


def _stated_spacing(path: Path) -> tuple[tuple[float, float, float] | None, bool]:
    """The voxel size from ImageJ or OME metadata, and whether they give a distance between slices, as for a volume."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        if tiff.ome_metadata and (pixels := ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")) is not None:
            sizes = [
                float(pixels.get(f"PhysicalSize{axis}", 0))
                * (millimeters(pixels.get(f"PhysicalSize{axis}Unit", "um")) or 0)
                for axis in "ZYX"
            ]
            is_volume = "PhysicalSizeZ" in pixels.attrib
        else:
            imagej = tiff.imagej_metadata or {}
            per_x, per_y = tiff.pages.first.resolution
            lengths = {"z": float(imagej.get("spacing", 1)), "y": 1 / (per_y or 1), "x": 1 / (per_x or 1)}
            sizes = [
                abs(length) * (millimeters(str(imagej.get(f"{axis}unit", imagej.get("unit", "")))) or 0)
                for axis, length in lengths.items()
            ]
            is_volume = "spacing" in imagej
    return ((sizes[0], sizes[1], sizes[2]) if min(sizes) > 0 else None), is_volume
