"""Zarr stores, and result folders."""

from pathlib import Path

from tomoloom import Reader, Volume
from tomoloom_plugins.read.volumes.zarr_volume import is_zarr, open_zarr_volume


class ZarrReader(Reader):
    name = "zarr"
    suffixes = (".zarr",)
    priority = 2

    def accepts(self, path: Path) -> bool:
        return super().accepts(path) or is_zarr(path)

    def open(self, path: Path) -> Volume:
        return open_zarr_volume(path)
