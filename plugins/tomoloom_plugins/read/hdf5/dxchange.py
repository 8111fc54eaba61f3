"""The Data Exchange layout of an HDF5 file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tomoloom import Facts, GeometrySpec, Scan
from tomoloom_plugins.read.hdf5 import datasets as datasets

if TYPE_CHECKING:
    import h5py

PLACES = {
    "frames": "exchange/data",
    "flats": "exchange/data_white",
    "darks": "exchange/data_dark",
    "angles": "exchange/theta",
}
# The pixel at the sample is the objective's `resolution`, or else the detector's actual pixel size.
_PIXEL_SIZES = ("detection_system/objective/resolution", "objective/resolution", "detector/actual_pixel_size_x")


def holds(file: "h5py.File", kind: str) -> bool:
    return datasets.has_link(file, PLACES[kind]) and datasets.dataset_at(file, PLACES[kind]).size > 0


def scan(path: Path, file: "h5py.File") -> Scan:
    stacks: dict[str, Any] = {}
    files: list[Path] = []
    for kind in ("frames", "flats", "darks"):
        if holds(file, kind):
            stacks[kind], more = datasets.frames_of(path, file, PLACES[kind])
            files += more
    geometry: dict[str, Any] = {}
    facts: Facts = {}
    if holds(file, "angles"):
        geometry, facts = datasets.angles_of(file[PLACES["angles"]])
        files += datasets.files_of(file[PLACES["angles"]])
    pixels = (datasets.length_mm(file, f"measurement/instrument/{name}") for name in _PIXEL_SIZES)
    geometry["detector"] = {"pixel_mm": next(filter(None, pixels), None)}
    return Scan(files=list(dict.fromkeys(files)), geometry=GeometrySpec(**geometry), facts=facts, **stacks)
