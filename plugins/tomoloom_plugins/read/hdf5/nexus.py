"""NeXus entries whose detector marks each frame with an image key, as NXtomo does."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import Array, Facts, GeometrySpec, InputError, Note, Scan
from tomoloom.formats import Calibration, Frames
from tomoloom_plugins.read.hdf5 import datasets as datasets

if TYPE_CHECKING:
    import h5py

_KEYS = {"projections": 0, "flats": 1, "darks": 2}


@dataclass(frozen=True)
class Recording:
    """All frames of one detector, in an open file."""

    entry: "h5py.Group"
    detector: str
    frames: Frames
    keys: Array
    files: list[Path]

    def scan(self) -> Scan:
        projections = self._keyed("projections")
        if projections is None:
            raise InputError("no frame has the image key of a projection")
        geometry: dict[str, Any] = {}
        facts: Facts = {}
        files = self.files
        if (angles := self._angles()) is not None:
            if angles.size not in (len(self.frames), len(projections)):
                raise InputError(f"it has {len(self.frames)} frames, but {angles.size} angles")
            chosen = self.keys == _KEYS["projections"] if angles.size == len(self.frames) else slice(None)
            geometry, facts = datasets.angles_of(angles, chosen)
            files = list(dict.fromkeys([*files, *datasets.files_of(angles)]))
        pixel = [
            datasets.length_mm(self.entry, f"sample/{axis}_pixel_size")
            or datasets.length_mm(self.entry, f"{self.detector}/{axis}_pixel_size")
            for axis in "yx"
        ]
        geometry["detector"] = {"pixel_mm": pixel if all(pixel) else pixel[1]}
        if unused := np.isin(self.keys, list(_KEYS.values()), invert=True).sum():
            facts["frames_unused"] = Note(f"{unused} frames are keyed as invalid or for alignment, and are not used.")
        flats, darks = self._keyed("flats"), self._keyed("darks")
        return Scan(projections, files, GeometrySpec(**geometry), flats=flats, darks=darks, facts=facts)

    def calibration(self, kind: Calibration) -> Frames:
        """A separate recording of flats or darks often has them keyed as projections."""
        if frames := self._keyed(kind) or (None if self.keys.any() else self.frames):
            return frames
        raise InputError(f"no frame has the image key of the {kind}")

    def _keyed(self, kind: str) -> Frames | None:
        chosen = np.flatnonzero(self.keys == _KEYS[kind])
        return self.frames.pick(chosen) if len(chosen) else None

    def _angles(self) -> "h5py.Dataset | None":
        for name in ("sample/rotation_angle", "data/rotation_angle"):
            if datasets.has_link(self.entry, name):
                return datasets.dataset_at(self.entry, name)
        # Plain NeXus has the stage's positions beside the images, in a group named for the detector.
        beside = self.entry.get(self.detector.rpartition("/")[2], {})
        positions = (beside.get(name) for name in beside if re.search("theta|rot|angle", name, re.IGNORECASE))
        return next((item for item in positions if getattr(item, "shape", None) == self.keys.shape), None)


def find_recording(path: Path, file: "h5py.File") -> Recording | None:
    broken: list[str] = []
    for place in _entries(file):
        for detector in (*(f"instrument/{name}" for name in _groups(file[place].get("instrument", {}))), "data"):
            try:
                if recording := _recording(path, file, place, detector):
                    return recording
            except (
                datasets.BrokenLink
            ) as failure:  # other devices have image keys too, and their files are often left behind
                broken.append(str(failure))
    if broken:
        raise InputError("; ".join(broken))
    return None


def _recording(path: Path, file: "h5py.File", place: str, detector: str) -> Recording | None:
    entry = file[place]
    # ESRF marks alignment views as -1 in image_key_control, and as projections in image_key.
    key_names = [f"{detector}/image_key_control", f"{detector}/image_key"]
    data_names = [f"{detector}/data", *(["data/data"] if detector == "instrument/detector" else [])]
    key_name, data = (
        next((name for name in names if datasets.has_link(entry, name)), "") for names in (key_names, data_names)
    )
    if not (key_name and data) or datasets.dataset_at(entry, data).ndim < 2:
        return None
    (frames, files), keys = datasets.frames_of(path, file, f"{place}/{data}"), datasets.dataset_at(entry, key_name)
    if keys.size != len(frames):
        raise InputError(f"it has {len(frames)} frames, but {keys.size} image keys")
    return Recording(
        entry, detector, frames, datasets.listed_in(keys), list(dict.fromkeys([*files, *datasets.files_of(keys)]))
    )


def _entries(file: "h5py.File") -> list[str]:
    """The places of entries and subentries, those that declare NXtomo first."""
    places = [place for top in _groups(file) for place in (top, *(f"{top}/{name}" for name in _groups(file[top])))]

    def is_other(place: str) -> bool:
        definition = file[place].get("definition")
        return definition is None or datasets.text(definition[()]) != "NXtomo"

    return sorted(places, key=is_other)


def _groups(parent: "h5py.Group") -> list[str]:
    return [name for name in parent if hasattr(parent.get(name), "keys")]
