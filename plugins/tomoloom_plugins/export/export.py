"""The stage `export`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from tomoloom import Destination, InputError, Outputs, Scene, Stage
from tomoloom.formats import THICKNESS, Address, Location
from tomoloom_plugins.export import writers
from tomoloom_plugins.export.table import write_csv
from tomoloom_plugins.export.voxels import LANES, Voxels

Format = Literal["ome-zarr", "tiff", "nifti", "nrrd", "hdf5", "raw", "csv"]
_SUFFIXES: dict[Format, tuple[str, ...]] = {  # the first is for a default name
    "ome-zarr": (".ome.zarr", ".zarr"),
    "tiff": (".tif", ".tiff"),
    "nifti": (".nii", ".nii.gz"),
    "nrrd": (".nrrd",),
    "hdf5": (".h5", ".hdf5"),
    "raw": (".raw", ".vgi"),
    "csv": (".csv",),
}


class Export(Stage):
    """Write a volume with its voxel size and position, or the defect table, in a standard format.

    ```yaml
    - export                                   # image.ome.zarr in the result folder
    - export: {path: part.nii.gz}
    - export: {variable: labels, format: tiff, path: slices}
    - export: {path: part.vgi, bits: 16}       # with part.raw, for VGSTUDIO
    - export: {format: csv}                    # the defects
    ```

    | Format | Form |
    |---|---|
    | `ome-zarr` | An OME-Zarr 0.5 pyramid, down to 64 voxels a side. xarray opens its levels `s0`, `s1` and so on |
    | `tiff` | An ImageJ stack, or one file a slice. The first row is the lowest y |
    | `nifti` | One `.nii` or `.nii.gz` file |
    | `nrrd` | One uncompressed `.nrrd` file |
    | `hdf5` | One dataset with the variable's name. netCDF, Fiji and ITK each find its voxel size |
    | `raw` | A `.raw` of little-endian values, and a `.vgi` that describes it |
    | `csv` | One row for each defect, with the unit in each column's name |

    If you read a volume and export it as NIfTI, NRRD or HDF5, ITK and 3D Slicer show it exactly on top of the file that
    it came from. For a reconstruction, the coordinates x, y and z are written as right, anterior and superior. The
    other formats hold the coordinates, but not the directions of the axes.

    Volumes of whole numbers, such as `labels`, keep their values and their number of bits. `bits` converts an image to
    whole numbers, and records the scale so that `read` gives the values back. The scale is `scl_slope` in NIfTI,
    ImageJ's calibration in TIFF, the description in a `.vgi`, and `scale_factor` and `add_offset` in the others.

    An export replaces a file only if it wrote that file for this result folder, and the file has not changed since. Any
    other file at its path is an error before any work. An export to an address is first written into the result folder,
    then uploaded, and then removed from the folder. A Zarr store cannot be replaced in one step, so the files that
    describe it are uploaded last.
    """

    name = "export"
    path: Location | None = None
    """The path or address to write to. By default it is in the result folder. A TIFF path without a suffix is a folder,
    with one file for each slice."""
    format: Format | None = None
    """The file format. By default it follows from the path's suffix, or else it is OME-Zarr. `raw` writes a .raw and a
    .vgi, for VGSTUDIO."""
    variable: str = "image"
    """The volume to write, such as `image`, `labels` or `defect_number`."""
    bits: Literal[8, 16] | None = None
    """Write unsigned whole numbers with this many bits. An image is scaled to fit, and labels keep their values."""
    range: tuple[float, float] | None = None
    """With `bits`, the values that become black and white. By default they are the volume's lowest and highest."""

    @model_validator(mode="after")
    def _range_needs_bits(self) -> Self:
        if self.range and not (self.bits and self.range[0] < self.range[1]):
            raise ValueError("`range` must rise, and needs `bits`")
        return self

    def previewed(self) -> Stage:
        return self.model_copy(update={"path": None, "format": self._format()})

    def files(self) -> list[Path]:
        return []

    def targets(self, out: Path) -> list[Any]:
        format = self._format()
        stem = "defects" if format == "csv" else self.variable
        path = self.path or out / f"{stem}{_SUFFIXES[format][0]}"
        if format != "raw":
            return [path]
        stem = path.stem if path.suffix.lower() in _SUFFIXES["raw"] else path.name
        return [path.with_name(stem + suffix) for suffix in _SUFFIXES["raw"]]

    def describe(self, scene: Scene) -> None:
        if isinstance(self.path, Address):
            self._require_uploadable(self.path)
        if self._format() == "csv":
            if "defect_count" not in scene:
                raise InputError("the defect table needs measure before it")
            if self.bits:
                raise InputError("`bits` is for volumes, not for the defect table")
            return
        volume = scene[self.variable]
        if getattr(volume, "dims", None) != ("z", "y", "x"):
            raise InputError(f"`{self.variable}` is not a volume")
        if self.range and volume.dtype.kind != "f":
            raise InputError(f"`{self.variable}` holds whole numbers, which are never rescaled: leave out `range`")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        if self._format() == "csv":
            return 0
        image = scene[self.variable][0]
        if self._format() == "ome-zarr" or image.dtype.itemsize > 4:  # it is averaged, or narrowed, in a copy
            copy_bytes = image.nbytes
        else:
            copy_bytes = image.size * (self.bits or 0) // 8
        return LANES * THICKNESS * (image.nbytes + copy_bytes)

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        with ExitStack() as stack:
            drafts = [stack.enter_context(destination.writing(target)) for target in self.targets(destination.out)]
            if self._format() == "csv":
                write_csv(scene, *drafts)
            else:
                voxels = Voxels.of(scene[self.variable].rename(self.variable), self.bits, self.range)
                writers.BY_FORMAT[self._format()](voxels, *drafts)
        return {}

    def _require_uploadable(self, address: Address) -> None:
        if not address.key:
            raise InputError(f"{address} names no file or folder to write")
        is_slices = self._format() == "tiff" and address.suffix.lower() not in _SUFFIXES["tiff"]
        if (is_slices or self._format() == "ome-zarr") and not address.has_folders:
            raise InputError("this format is a folder, which HTTP cannot take: choose another format, or use s3://")

    def _format(self) -> Format:
        if self.path is None:
            return self.format or "ome-zarr"
        name = self.path.name.lower()
        named = next((format for format, suffixes in _SUFFIXES.items() if name.endswith(suffixes)), None)
        if self.format and named and self.format != named:
            raise InputError(f"the format is {self.format}, but the path `{name}` says {named}")
        if format := self.format or named:
            return format
        known = ", ".join(suffix for suffixes in _SUFFIXES.values() for suffix in suffixes)
        raise InputError(f"cannot tell the format from `{name}`: give `format`, or end it in {known}")
