"""An HDF5 file with all the files that it links to. HDF5 itself reads a part that is missing as zeros."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tomoloom import MOST_VIEWS, Array, InputError
from tomoloom.formats import decode, millimeters
from tomoloom_plugins.read.folders import beside
from tomoloom_plugins.read.hdf5.deflated import inflated, is_deflated
from tomoloom_plugins.read.hdf5.written import frames_in, written_in_chunks
from tomoloom_plugins.read.raw_arrays import RawArray

if TYPE_CHECKING:
    from h5py import Dataset, File, Group

T = TypeVar("T")
# Without a lock, a scanner that opens the file again is not held up. A file that this process has open can be opened
# only as it was then, and one that is being written only with SWMR.
_MODES: tuple[dict[str, bool], ...] = ({"locking": False}, {}, {"locking": False, "swmr": True}, {"swmr": True})
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FLAGS_AT = 11  # in a superblock of version 3, the bits that say that a writer has the file open


class BrokenLink(InputError):
    pass


class _Unopened(InputError):
    pass


def is_hdf5(path: Path) -> bool:
    return path.is_file() and _superblock(path).startswith(_SIGNATURE)


def is_being_written(path: Path) -> bool:
    head = _superblock(path)
    return head.startswith(_SIGNATURE + b"\3") and head[_FLAGS_AT] != 0


def _superblock(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_FLAGS_AT + 1)


def opened(path: Path, describe: Callable[["Hdf5File"], T]) -> T:
    """What `describe` makes of the file, in the first mode in which all its parts open."""
    failures = []
    for mode in _MODES:
        try:
            with Hdf5File.open(path, mode) as file:
                return describe(file)
        except _Unopened as failure:
            failures.append(failure)
    raise failures[0]


def _open(path: Path, mode: dict[str, Any]) -> "File":
    import h5py
    import hdf5plugin  # noqa: F401  # registers the compression filters

    try:
        return h5py.File(path, "r", **mode)
    except OSError as failure:
        raise _Unopened(f"{path}: it is damaged or unreadable ({failure})") from None


@dataclass(frozen=True)
class Hdf5Array:
    """A dataset whose file is opened for each read."""

    path: Path
    name: str
    mode: dict[str, bool]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    in_place: bool
    raw: RawArray | None
    """Its bytes, if they are in one piece. The library reads those on one thread at a time."""

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        # A file that is being written may have grown since it was described.
        index = tuple(slice(*part.indices(length)) for part, length in zip(index, self.shape, strict=True))
        if self.raw:
            return self.raw[index]
        without_cache = {"rdcc_nbytes": 0} if self.in_place else {}  # it would read whole chunks for a few rows
        with _open(self.path, self.mode | without_cache) as file:
            dataset = _with_storage_beside(file, self.name)
            return inflated(dataset, index) if is_deflated(dataset) else dataset[index]


@dataclass(frozen=True)
class Hdf5File:
    """Follows each link itself, and notes the files on the way."""

    path: Path
    root: "File"
    mode: dict[str, bool]
    _stack: ExitStack
    _visited: dict[Path, None] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def open(cls, path: Path, mode: dict[str, bool]) -> Iterator["Hdf5File"]:
        with ExitStack() as stack:
            yield cls(path, stack.enter_context(_open(path, mode)), mode, stack, {path: None})

    @property
    def files(self) -> list[Path]:
        """All that has been needed so far."""
        return list(self._visited)

    def get(self, name: str, start: "Group | None" = None) -> Any:
        """The group or dataset, or None if nothing has this name. A link that leads nowhere is an error."""
        import h5py

        item: Any = start or self.root
        if name.startswith("/"):
            item = item.file
        for part in filter(None, name.split("/")):
            link = item.get(part, getlink=True) if isinstance(item, h5py.Group) else None
            if link is None:
                return None
            if isinstance(link, h5py.HardLink):
                item = _with_storage_beside(item, part)
                continue
            target = item
            if isinstance(link, h5py.ExternalLink):
                missing = f"{name} links to {link.filename}, which is missing"
                target = self._stack.enter_context(_open(self._located(item, link.filename, missing), self.mode))
            item = self.get(link.path, target)
            if item is None:
                raise BrokenLink(f"{name} links to {link.path} in {target.file.filename}, which is missing")
        return item

    def array(self, name: str) -> Hdf5Array:
        """Unchecked: `written` tells which of its frames are there."""
        dataset = self.get(name)
        path = Path(dataset.file.filename)
        shape = dataset.shape or ()
        in_place = _has_plain_rows(dataset)
        raw = _raw(path, dataset) if in_place else None
        return Hdf5Array(path, dataset.name, self.mode, shape, dataset.dtype, dataset.chunks, in_place, raw)

    def arrays(self) -> dict[str, Hdf5Array]:
        """All datasets of numbers that lie in this file itself, by name."""
        import h5py

        def is_numeric(item: Any) -> bool:
            return isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf"

        names: list[str] = []
        self.root.visititems(lambda name, item: names.append(name) if is_numeric(item) else None)
        return {name: self.array(name) for name in names}

    def written(self, dataset: "Dataset") -> Array:
        """For each index of its first axis, whether the values have been written. A missing file is an error."""
        if dataset.is_virtual:
            return self._written_in_sources(dataset)
        for name, offset, size in dataset.external or ():
            path = self._located(dataset, name, f"{dataset.name} is stored in {name}, which is missing")
            if path.stat().st_size < offset + min(size, dataset.nbytes):
                raise InputError(f"{dataset.name} is stored in {name}, which is truncated")
        if dataset.chunks:
            return written_in_chunks(dataset)
        return np.full(dataset.shape[:1] or 1, bool(dataset.external) or dataset.id.get_storage_size() > 0)

    def require_written(self, name: str, chosen: Any = slice(None)) -> None:
        if not self.written(self.get(name))[chosen].all():
            raise InputError(f"not all of {name} has been written: the scan was aborted, or is still running")

    def listed(self, name: str) -> Array:
        """A dataset that has at most a value for each view."""
        dataset = self.get(name)
        if dataset.size > MOST_VIEWS:
            raise InputError(f"{name} claims {dataset.size:,} values; the limit is {MOST_VIEWS:,}")
        self.require_written(name)
        return np.ravel(dataset[()])

    def numbers(self, name: str) -> Array | None:
        """None if there are none of this name."""
        dataset = self.get(name)
        has_numbers = hasattr(dataset, "dtype") and dataset.dtype.kind in "biuf" and dataset.size
        return self.listed(name).astype(float) if has_numbers else None

    def number(self, *names: str) -> float | None:
        """The first value of the first of these that is there."""
        found = (self.numbers(name) for name in names)
        return next((float(values[0]) for values in found if values is not None), None)

    def text(self, name: str) -> str:
        dataset = self.get(name)
        return text_of(dataset[()]) if hasattr(dataset, "dtype") else ""

    def remark(self, name: str) -> str:
        """For text that only the report shows, and that therefore is never a fault."""
        with suppress(InputError, OSError):
            dataset = self.get(name)
            if hasattr(dataset, "dtype") and dataset.dtype.kind in "SO" and dataset.size == 1:
                return text_of(dataset[()])
        return ""

    def unit(self, name: str) -> str:
        attributes = self.get(name).attrs
        return text_of(attributes.get("units", attributes.get("unit", "")))

    def length_mm(self, name: str) -> float | None:
        """Without its sign. None if it is absent, zero, or has no unit."""
        length = self.number(name)
        scale = millimeters(self.unit(name)) if length else None
        return abs(length) * scale if length and scale and np.isfinite(length) else None

    def _located(self, holder: Any, name: str, missing: str) -> Path:
        """Where HDF5 looks: at the name itself, and then beside the file that holds the link."""
        try:
            path = beside(Path(holder.file.filename), name)
        except InputError:
            raise BrokenLink(missing) from None
        self._visited[path] = None
        return path

    def _written_in_sources(self, dataset: "Dataset") -> Array:
        is_mapped = np.zeros(len(dataset), bool)
        is_lost = np.zeros(len(dataset), bool)
        for mapping in dataset.virtual_sources():
            missing = f"{dataset.name} is made from {mapping.file_name}, which is missing"
            with ExitStack() as stack:  # there may be more sources than files that can be open at once
                home = dataset.file
                if mapping.file_name != ".":
                    home = stack.enter_context(_open(self._located(dataset, mapping.file_name, missing), self.mode))
                part = replace(self, _stack=stack)
                source = part.get(mapping.dset_name, home)
                if source is None:
                    raise BrokenLink(
                        f"{dataset.name} is made from {mapping.dset_name} in {home.filename}, which lacks it"
                    )
                in_source = part.written(source)
            targets = frames_in(mapping.vspace, len(dataset))
            origins = frames_in(mapping.src_space, len(in_source))
            is_there = np.isin(origins, np.flatnonzero(in_source))
            is_mapped[targets] = True
            if len(origins) == len(targets):
                is_lost[targets[~is_there]] = True
            elif source.ndim == dataset.ndim or not is_there.all():  # it is shorter than the mapping expects
                is_lost[targets[np.argmin([*is_there, False]) :]] = True
        return is_mapped & ~is_lost


def _has_plain_rows(dataset: "Dataset") -> bool:
    """Whether each row lies in the file in one piece, and uncompressed."""
    if dataset.is_virtual or dataset.id.get_create_plist().get_nfilters():
        return False
    return not dataset.chunks or dataset.chunks[-1] >= dataset.shape[-1]


def _raw(path: Path, dataset: "Dataset") -> RawArray | None:
    from h5py.h5t import py_create

    is_stack = dataset.ndim > 2 and dataset.dtype.kind in "iuf"
    if not is_stack or dataset.chunks or dataset.external or not dataset.id.get_storage_size():
        return None
    offset = dataset.id.get_offset()
    needs_converting = dataset.id.get_type() != py_create(dataset.dtype)
    return None if offset is None or needs_converting else RawArray(path, dataset.shape, dataset.dtype, offset)


def _with_storage_beside(group: "Group", name: str) -> Any:
    """HDF5 would look for a dataset's raw files in the working directory."""
    import h5py

    with suppress(KeyError):  # it is open already, with its place set
        if not getattr(group[name], "external", None):
            return group[name]
    access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
    access.set_efile_prefix(b"${ORIGIN}")
    return h5py.Dataset(h5py.h5d.open(group.id, name.encode(), access))


def text_of(value: Any) -> str:
    """An attribute or a dataset that holds one text."""
    value = np.ravel(value)[0] if np.size(value) else ""
    return (decode(value) if isinstance(value, bytes) else str(value)).strip()
