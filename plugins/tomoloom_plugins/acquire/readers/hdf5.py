"""HDF5 scans: DXchange, and NeXus with an NXtomo entry."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import Array, InputError, Note, Reader, Scan
from tomoloom.engine.geometry_spec import GeometrySpec
from tomoloom.engine.reader import Frames, stack_shape

if TYPE_CHECKING:
    import h5py

_MM = {"m": 1e3, "cm": 10, "mm": 1, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6}
_PROJECTION, _FLAT, _DARK = 0, 1, 2


class Hdf5Reader(Reader):
    name = "hdf5"
    suffixes = (".h5", ".hdf5", ".hdf", ".nxs", ".nx")

    def open(self, path: Path) -> Scan:
        with _open(path) as file:
            if "exchange/data" in file:
                return _dxchange(path, file)
            for entry in _entries(file):
                if "instrument/detector/image_key" in entry or "data/image_key" in entry:
                    return _nxtomo(path, entry)
        raise InputError("it has neither /exchange/data (DXchange) nor an entry with an image_key (NXtomo)")


def _open(path: Path) -> "h5py.File":
    import h5py
    import hdf5plugin  # noqa: F401  # registers the compression filters

    return h5py.File(path, "r", locking=False)


def _dxchange(path: Path, file: "h5py.File") -> Scan:
    frames, files = _frames(path, file, "exchange/data")
    flats, darks = (
        _frames(path, file, name)[0] if name in file and file[name].size else None
        for name in ("exchange/data_white", "exchange/data_dark")
    )
    geometry: dict[str, Any] = _angles(file["exchange/theta"]) if "exchange/theta" in file else {}
    # The pixel at the sample is the objective's `resolution`, or else the detector's actual pixel size.
    pixel = [
        _length(file, f"measurement/instrument/{name}")
        for name in ("detection_system/objective/resolution", "objective/resolution", "detector/actual_pixel_size_x")
    ]
    geometry["detector"] = {"pixel_mm": next(filter(None, pixel), None)}
    return Scan(frames, files, GeometrySpec(**geometry), flats=flats, darks=darks)


def _entries(file: "h5py.File") -> list["h5py.Group"]:
    """NeXus entries and subentries, those that declare NXtomo first."""

    def children(group: "h5py.Group") -> list["h5py.Group"]:
        return [child for name in group if hasattr(child := group.get(name), "keys")]

    groups = [group for entry in children(file) for group in (entry, *children(entry))]
    return sorted(groups, key=lambda group: "definition" not in group or _text(group["definition"][()]) != "NXtomo")


def _nxtomo(path: Path, entry: "h5py.Group") -> Scan:
    def first(*names: str) -> str:
        if found := [name for name in names if entry.get(name, getlink=True) is not None]:
            return f"{entry.name}/{found[0]}"
        raise InputError(f"{entry.name} has no {names[0]}")

    file = entry.file
    frames, files = _frames(path, file, first("instrument/detector/data", "data/data"))
    # ESRF marks alignment views as -1 in image_key_control, and as projections in image_key.
    keys = _dataset(
        file, first("instrument/detector/image_key_control", "instrument/detector/image_key", "data/image_key")
    )[()].ravel()
    ((unit, angles),) = _angles(_dataset(file, first("sample/rotation_angle", "data/rotation_angle"))).items()
    if len(keys) != len(frames) or len(angles) not in (len(keys), np.sum(keys == _PROJECTION)):
        raise InputError(f"it has {len(frames)} frames, but {len(keys)} image keys and {len(angles)} angles")
    projections, flats, darks = (np.flatnonzero(keys == key) for key in (_PROJECTION, _FLAT, _DARK))
    if not len(projections):
        raise InputError("no frame has the image key of a projection")

    pixel = [
        _length(entry, f"sample/{axis}_pixel_size") or _length(entry, f"instrument/detector/{axis}_pixel_size")
        for axis in "yx"
    ]
    geometry: dict[str, Any] = {
        unit: np.array(angles)[projections].tolist() if len(angles) == len(keys) else angles,
        "detector": {"pixel_mm": pixel if all(pixel) else None},
    }
    unused = len(keys) - len(projections) - len(flats) - len(darks)
    return Scan(
        frames.pick(projections),
        files,
        GeometrySpec(**geometry),
        flats=frames.pick(flats) if len(flats) else None,
        darks=frames.pick(darks) if len(darks) else None,
        facts={"frames_unused": Note(f"{unused} frames are keyed as invalid or for alignment, and are not used.")}
        if unused
        else {},
    )


def _dataset(file: "h5py.File", name: str) -> "h5py.Dataset":
    if (dataset := file.get(name)) is not None:
        return dataset
    link = file.get(name, getlink=True)
    if not hasattr(link, "filename") and hasattr(link, "path"):
        return _dataset(file, link.path)
    raise InputError(f"{name} links to {getattr(link, 'filename', 'something')}, which is missing")


def _frames(path: Path, file: "h5py.File", name: str) -> tuple[Frames, list[Path]]:
    dataset = _dataset(file, name)
    home = Path(dataset.file.filename)
    sources = {source.file_name for source in dataset.virtual_sources()} - {"."} if dataset.is_virtual else set()
    files = list(dict.fromkeys([path, home, *(home.parent / source for source in sorted(sources))]))
    if missing := [source for source in files if not source.exists()]:  # HDF5 would read it as zeros
        raise InputError(f"{name} is made from {missing[0]}, which is missing")
    shape = (1, *dataset.shape) if dataset.ndim == 2 and not name.endswith("/data") else dataset.shape
    stack = stack_shape(shape, dataset.dtype)
    sinogram_order = _text(dataset.attrs.get("axes", "")).startswith("y:theta")
    if sinogram_order:
        stack = (stack[1], stack[0], stack[2])

    def load(frames: Array, rows: slice) -> Array:
        runs = [slice(run[0], run[-1] + 1) for run in np.split(frames, np.flatnonzero(np.diff(frames) != 1) + 1)]
        with _open(path) as file:
            values = file[name]
            if values.ndim == 2:
                return values[()].reshape(stack)[frames, rows]
            parts = [values[rows, run].swapaxes(0, 1) if sinogram_order else values[run, rows] for run in runs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return Frames(stack, dataset.dtype, load), files


def _angles(dataset: "h5py.Dataset") -> dict[str, list[float]]:
    radians = _text(dataset.attrs.get("units", "")).lower().startswith("rad")
    return {"angles_rad" if radians else "angles_deg": dataset[()].ravel().tolist()}


def _length(group: "h5py.Group", name: str) -> float | None:
    """In mm; None if it is absent, zero, or has no unit."""
    dataset = group.get(name)
    if dataset is None or dataset.dtype.kind not in "iuf" or not dataset.size:
        return None
    length = float(np.ravel(dataset[()])[0]) * _MM.get(_text(dataset.attrs.get("units", "")).lower(), 0)
    return length if length > 0 else None


def _text(value: Any) -> str:
    value = np.ravel(value)[0] if np.size(value) else ""
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
