"""HDF5 datasets as frames, angles and lengths, wherever their links lead."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tomoloom import MOST_VIEWS, Array, Facts, InputError, Note
from tomoloom.formats import Frames, millimeters, oriented, stack_shape
from tomoloom_plugins.read.hdf5.deflated import inflated, is_deflated

if TYPE_CHECKING:
    import h5py


class BrokenLink(InputError):
    pass


def open_file(path: Path) -> "h5py.File":
    import h5py
    import hdf5plugin  # noqa: F401  # registers the compression filters

    return h5py.File(path, "r", locking=False)


def has_link(group: "h5py.Group", name: str) -> bool:
    """True also for a link whose target is missing."""
    parent, _, last = name.rpartition("/")
    holder = group.get(parent) if parent else group
    return hasattr(holder, "keys") and last in list(holder)


def dataset_at(group: "h5py.Group", name: str) -> "h5py.Dataset":
    if (dataset := group.get(name)) is not None:
        return dataset
    link = group.get(name, getlink=True)
    if not hasattr(link, "filename") and hasattr(link, "path"):
        return dataset_at(group, link.path)
    raise BrokenLink(f"{name} links to {getattr(link, 'filename', 'something')}, which is missing or damaged")


def files_of(dataset: "h5py.Dataset") -> list[Path]:
    home = Path(dataset.file.filename)
    sources = {source.file_name for source in dataset.virtual_sources()} - {"."} if dataset.is_virtual else set()
    files = [home, *(home.parent / source for source in sorted(sources))]
    for source in files[1:]:  # HDF5 would read a source that it cannot open as zeros
        try:
            open_file(source).close()
        except OSError:
            raise InputError(f"{dataset.name} is made from {source}, which is missing or damaged") from None
    return files


def frames_of(path: Path, file: "h5py.File", name: str) -> tuple[Frames, list[Path]]:
    dataset = dataset_at(file, name)
    files = list(dict.fromkeys([path, *files_of(dataset)]))
    shape = stack_shape(dataset.shape, dataset.dtype)

    def take(index: tuple[slice, ...]) -> Array:
        with open_file(path) as file:
            values = file[name]
            if values.ndim == 2:
                return values[index[0]][:, None][:, index[1]]
            return inflated(values, index) if is_deflated(values) else values[index]

    as_sinograms = dataset.ndim == 3 and text(dataset.attrs.get("axes", "")).startswith("y:theta")
    return oriented(take, shape, dataset.dtype, (1, 0, 2) if as_sinograms else (0, 1, 2), chunks=dataset.chunks), files


def listed_in(dataset: "h5py.Dataset") -> Array:
    """A dataset that has at most a value for each view."""
    if dataset.size > MOST_VIEWS:
        raise InputError(f"{dataset.name} claims {dataset.size:,} values; the limit is {MOST_VIEWS:,}")
    return np.ravel(dataset[()])


def angles_of(dataset: "h5py.Dataset", chosen: Array | slice = slice(None)) -> tuple[dict[str, Any], Facts]:
    """As a geometry's `angles_deg` or `angles_rad`."""
    angles, unit = listed_in(dataset)[chosen], text(dataset.attrs.get("units", "")).lower()
    guessed = not unit and len(angles) >= 8 and np.ptp(angles) <= 2 * np.pi + 0.01
    facts: Facts = {"angles_guessed": Note("The angles have no unit, and were taken as radians.")} if guessed else {}
    return {"angles_rad" if guessed or unit.startswith("rad") else "angles_deg": angles.tolist()}, facts


def length_mm(group: "h5py.Group", name: str) -> float | None:
    """None if it is absent, zero, or has no unit."""
    dataset = group.get(name)
    if dataset is None or dataset.dtype.kind not in "iuf" or not dataset.size:
        return None
    length = float(listed_in(dataset)[0]) * (millimeters(text(dataset.attrs.get("units", ""))) or 0)
    return length if length > 0 else None


def text(value: Any) -> str:
    value = np.ravel(value)[0] if np.size(value) else ""
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
