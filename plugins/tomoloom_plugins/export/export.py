from pathlib import Path
from typing import Literal

from tomoloom import Destination, InputError, Outputs, Scene, Stage

Format = Literal["ome-zarr", "tiff", "nifti", "csv"]
_SUFFIXES: dict[str, Format] = {
    ".zarr": "ome-zarr",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".nii": "nifti",
    ".nii.gz": "nifti",
    ".csv": "csv",
}
_DEFAULT_NAMES = {"ome-zarr": "{}.ome.zarr", "tiff": "{}.tif", "nifti": "{}.nii", "csv": "defects.csv"}


class Export(Stage):
    """Write a volume with its voxel size, or the defect table, in a standard format.

    It replaces a file only if it wrote that file for this result folder, and the file has not changed since.
    """

    name = "export"
    path: Path | None = None
    """Where to write; by default, into the result folder. For TIFF, a path without a suffix gets one file a slice."""
    format: Format | None = None
    """By default the path's suffix says, or else it is OME-Zarr."""
    variable: str = "image"
    """The volume to write, such as `image` or `labels`."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"path": None, "format": self._format()})

    def files(self) -> list[Path]:
        return []

    def targets(self, out: Path) -> list[Path]:
        return [self.path or out / _DEFAULT_NAMES[self._format()].format(self.variable)]

    def describe(self, scene: Scene) -> None:
        if self._format() == "csv":
            if "defect_count" not in scene:
                raise InputError("the defect table needs measure before it")
        elif getattr(scene[self.variable], "dims", None) != ("z", "y", "x"):
            raise InputError(f"`{self.variable}` is not a volume")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 0 if self._format() == "csv" else 4 * 16 * scene[self.variable][0].nbytes

    def run(self, scene: Scene, destination: Destination) -> Outputs:
        from tomoloom_plugins.export import writers

        (target,) = self.targets(destination.out)
        with destination.writing(target) as draft:
            if self._format() == "csv":
                writers.write_csv(scene.table("defect"), draft)
            else:
                writers.VOLUME_WRITERS[self._format()](scene[self.variable].rename(self.variable), draft)
        return {}

    def _format(self) -> Format:
        name = self.path.name.lower() if self.path else ".zarr"
        named = next((format for suffix, format in _SUFFIXES.items() if name.endswith(suffix)), None)
        if not (self.format or named):
            raise InputError(
                f"cannot tell the format from `{name}`: give `format`, or end it in {', '.join(_SUFFIXES)}"
            )
        if self.path and self.format and named and self.format != named:
            raise InputError(f"the format is {self.format}, but the path `{name}` says {named}")
        return self.format or named  # type: ignore[return-value]
