"""NeXus entries whose detector marks each frame with an image key, as NXtomo does."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from tomoloom import About, Array, Doubt, Facts, GeometrySpec, InputError, Scan, Value, suggestion
from tomoloom.formats import Frames
from tomoloom_plugins.read.hdf5 import nexus_geometry
from tomoloom_plugins.read.hdf5.linked import BrokenLink, Hdf5File
from tomoloom_plugins.read.hdf5.stacks import angles_at, without_unwritten

_KEYS = {"projections": 0, "flats": 1, "darks": 2}
_STEADY_EXPOSURE = 0.05  # a plain choice: the share by which the views' exposures may differ


@dataclass(frozen=True)
class Recording:
    """All frames of one detector. Each text is a place in the file."""

    file: Hdf5File
    entry: str
    detector: str
    data: str
    image_key: str

    @cached_property
    def frames(self) -> Frames:
        return Frames.of(self.file.array(self.data))

    @cached_property
    def keys(self) -> Array:
        keys = self.file.listed(self.image_key)
        if len(keys) != len(self.frames):
            raise InputError(
                f"it has {len(self.frames)} frames, but {len(keys)} image keys: is the scan aborted, or still running?"
            )
        return keys

    def scan(self) -> Scan:
        is_view = self.keys == _KEYS["projections"]
        if not is_view.any():
            raise InputError("no frame has the image key of a projection")
        geometry, facts = self._angles(is_view)
        if unused := int(np.isin(self.keys, list(_KEYS.values()), invert=True).sum()):
            facts["frames_unused"] = Value(unused)
        facts |= About.facts(
            part=self.file.remark(f"{self.entry}/sample/name"),
            scanner=self.file.remark(f"{self.entry}/instrument/name"),
            scanned=self.file.remark(f"{self.entry}/start_time"),
        )
        views = self.frames.pick(np.flatnonzero(is_view))
        scan = Scan(views, [], GeometrySpec(**geometry), flats=self._keyed("flats"), darks=self._keyed("darks"))
        flat_times = np.cumsum(is_view)[self.keys == _KEYS["flats"]]
        scan = self._with_exposures(replace(scan, facts=facts, flat_times=flat_times), is_view)
        scan = nexus_geometry.completed(scan, self.file, self.entry, self.detector, is_view)
        return without_unwritten(scan, self.file, self.data, self._is_written[is_view])

    def calibration(self, kind: str) -> Frames:
        """A separate recording of flats or darks often has them keyed as projections."""
        if frames := self._keyed(kind):
            return frames
        if self.keys.any():
            raise InputError(f"no frame has the image key of the {kind}")
        self.file.require_written(self.data)
        return self.frames

    @cached_property
    def _is_written(self) -> Array:
        return self.file.written(self.file.get(self.data))

    def _keyed(self, kind: str) -> Frames | None:
        chosen = np.flatnonzero(self.keys == _KEYS[kind])
        if not self._is_written[chosen].all():
            raise InputError(
                f"not all the {kind} in {self.data} were written: the scan was aborted, or is still running"
            )
        return self.frames.pick(chosen) if len(chosen) else None

    def _angles(self, is_view: Array) -> tuple[dict[str, Any], Facts]:
        name = self._angle_dataset()
        if name is None:
            return {}, {}
        count = self.file.get(name).size
        if count not in (len(is_view), is_view.sum()):
            raise InputError(f"it has {len(is_view)} frames, but {count} angles")
        return angles_at(self.file, name, is_view if count == len(is_view) else slice(None))

    def _angle_dataset(self) -> str | None:
        for name in (f"{self.entry}/sample/rotation_angle", f"{self.entry}/data/rotation_angle"):
            if self.file.get(name) is not None:
                return name
        # Plain NeXus has the stage's positions beside the images, in a group named for the detector.
        group = f"{self.entry}/{self.detector.rpartition('/')[2]}"
        beside = self.file.root.get(group, {})
        for name in beside:
            has_one_each = getattr(beside.get(name), "shape", None) == self.keys.shape
            if has_one_each and re.search("theta|rot|angle", name, re.IGNORECASE):
                return f"{group}/{name}"
        return None

    def _with_exposures(self, scan: Scan, is_view: Array) -> Scan:
        name = f"{self.detector}/count_time"
        times = self.file.numbers(name)
        if times is None or times.shape != is_view.shape or not (times[is_view] > 0).all():
            return scan
        of_views = times[is_view]
        if np.ptp(of_views) > _STEADY_EXPOSURE * of_views.mean():
            text = f"The views' exposures in {name} range from {of_views.min():g} to {of_views.max():g}."
            scan = replace(scan, facts={**scan.facts, "uneven_exposure": Doubt(text, "scan")})
        of_flats = times[self.keys == _KEYS["flats"]]
        if of_flats.size and (of_flats > 0).all():
            return replace(scan, flat_scale=float(of_views.mean() / of_flats.mean()))
        return scan


def chosen_recording(file: Hdf5File, dataset: str | None, time_index: int | None) -> Recording | None:
    """None if the file has none, or if `dataset` names an array."""
    if dataset is not None:
        if hasattr(file.get(dataset), "dtype"):
            return None
        if file.get(dataset) is not None and (found := _recordings(file, [dataset.strip("/")])):
            return found[0]
    recordings = _recordings(file, _top_entries(file))
    names = [recording.entry for recording in recordings]
    if not recordings:
        return None
    if dataset is not None:
        raise InputError(f"it has no entry `{dataset}`. {suggestion(dataset, names)}")
    if time_index is None and len(names) > 1:
        raise InputError(
            f"it holds {len(names)} entries, {', '.join(names[:4])}: choose one with `dataset`, "
            f"or all with `sweep: {{read.time_index: {{count: {len(names)}}}}}`"
        )
    if (time_index or 0) >= len(names):
        raise InputError(f"time_index is {time_index}, but the last is {len(names) - 1}")
    return recordings[time_index or 0]


def _top_entries(file: Hdf5File) -> list[str]:
    """In the order of their numbers."""
    names = sorted(file.root, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    return [name for name in names if hasattr(file.get(name), "keys")]


def _recordings(file: Hdf5File, entries: list[str]) -> list[Recording]:
    """One for each entry, or for each of its subentries that declares NXtomo. Links to the same frames count once."""
    found: dict[Any, Recording] = {}
    broken: list[str] = []
    for entry in entries:
        places = [entry, *(f"{entry}/{name}" for name in _groups(file, entry))]
        declared = [place for place in places if file.text(f"{place}/definition") == "NXtomo"]
        recordings = [recording for place in declared if (recording := _recording_in(file, place, broken))]
        if not recordings:
            others = (_recording_in(file, place, broken) for place in places if place not in declared)
            recordings = list(islice(filter(None, others), 1))
        if broken and not recordings:
            raise InputError("; ".join(dict.fromkeys(broken)))
        for recording in recordings:
            found.setdefault(file.get(recording.data).id, recording)
    return list(found.values())


def _recording_in(file: Hdf5File, entry: str, broken: list[str]) -> Recording | None:
    detectors = [f"instrument/{name}" for name in _groups(file, f"{entry}/instrument")]
    for detector in (*detectors, "data"):
        # ESRF marks alignment views as -1 in image_key_control, and as projections in image_key.
        keys = [f"{entry}/{detector}/image_key_control", f"{entry}/{detector}/image_key"]
        stacks = [f"{entry}/{detector}/data"]
        if detector == "instrument/detector":
            stacks.append(f"{entry}/data/data")
        try:
            key = next((name for name in keys if file.get(name) is not None), None)
            data = next((name for name in stacks if file.get(name) is not None), None) if key else None
        except BrokenLink as failure:  # other devices have image keys too, and their files are often left behind
            broken.append(str(failure))
            continue
        if key and data and file.get(data).ndim >= 2:
            return Recording(file, entry, f"{entry}/{detector}", data, key)
    return None


def _groups(file: Hdf5File, name: str) -> list[str]:
    parent = file.get(name)
    return [child for child in parent if hasattr(parent.get(child), "keys")] if hasattr(parent, "keys") else []
