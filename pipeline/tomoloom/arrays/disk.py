"""Arrays that live in files, so that a solver can work on more than fits in memory, and on many machines.

A plane is what an array's last two axes span: a slice of a volume, or a view of a scan. All work is cut across
the planes, and a task gets only the arrays' paths.
"""

import os
import shutil
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from math import prod
from pathlib import Path
from typing import IO, Any, Self, TypeVar
from uuid import uuid4

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from tomoloom.base.errors import InputError
from tomoloom.base.threads import in_parallel, spans, thread_count
from tomoloom.base.types import Array

T = TypeVar("T")
GROUP = 8  # planes in a file. A task owns whole files, since network file systems may garble shared ones.
CACHED_VALUES = 2**17
_COPIES = 64  # of a piece, at the peak of a usual formula


@dataclass(frozen=True)
class Disk:
    """Where such arrays live, and who works on them. It is their `device`."""

    folder: Path
    memory: int
    """What one process may hold in arrays."""
    workers: int = 1
    send: Callable[[list[Callable[[], Any]]], list[Any]] | None = None
    """Runs tasks in other processes, each at most once."""

    def __reduce__(self) -> Any:
        return Disk, (self.folder, self.memory)

    def run(self, tasks: list[Callable[[], T]]) -> list[T]:
        return self.send(tasks) if self.send else [task() for task in tasks]

    def map(
        self, function: Callable[[slice], T], length: int, thickness: int, plane_bytes: int, unit: int = GROUP
    ) -> list[T]:
        """Call `function` for spans that cover `length` planes. For each plane it may use `plane_bytes`."""
        ends = {min(round(length * part / self.workers / unit) * unit, length) for part in range(self.workers)}
        lanes = max(1, self.memory // (thickness * plane_bytes))
        tasks = [partial(_in_lanes, function, *share, thickness, lanes) for share in pairwise(sorted({*ends, length}))]
        return [result for results in self.run([*tasks]) for result in results]

    def assemble(self, shape: tuple[int, ...], dtype: DTypeLike, planes: Callable[[slice], Any]) -> "DiskArray":
        """A new array, from a function that gives any span of its planes."""
        array = DiskArray(self, shape, dtype)
        array.piecewise(lambda index: array.__setitem__(index, planes(index[1])))
        return array

    def require_room(self, count: int) -> None:
        if count > self.memory:
            raise InputError(f"a part of it needs {count / 1e6:,.0f} MB of memory at once: raise --memory")


def _in_lanes(function: Callable[[slice], T], start: int, stop: int, thickness: int, lanes: int) -> list[T]:
    pieces = [slice(start + piece.start, start + piece.stop) for piece in spans(stop - start, thickness)]
    each = -(-len(pieces) // min(lanes, thread_count()))
    done = in_parallel(lambda lane: [function(piece) for piece in pieces[lane]], spans(len(pieces), each))
    return [result for lane in done for result in lane]


def overwriting(path: str | Path) -> IO[bytes]:
    """A file to write in, which is not emptied first."""
    return open(path, "wb", opener=lambda path, flags: os.open(path, flags & ~os.O_TRUNC, 0o666))


class DiskArray(NDArrayOperatorsMixin):
    """Indexing reads or writes that part, as with h5py. Arithmetic and a few of numpy's functions give new arrays."""

    def __init__(
        self, device: Disk, shape: tuple[int, ...], dtype: DTypeLike, band: int | None = None, name: str | None = None
    ) -> None:
        """Without values as yet. A file holds `band` rows of each of its planes; by default, all."""
        self.device, self.shape, self.dtype, self.band = device, tuple(shape), np.dtype(dtype), band
        self.folder = device.folder / (name or uuid4().hex)
        self.folder.mkdir(exist_ok=True)
        if not name:
            self.adopt()

    def adopt(self) -> Self:
        """Make the files last only as long as this object. Its copies on the workers own nothing."""
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        return self

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: prod(self.shape))
    plane_size = property(lambda self: self.size // self.shape[-3])

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise ValueError("the truth value of an array is ambiguous")

    def __getitem__(self, index: Any) -> Array:
        *leading, rows, columns = picks = self._picks(index)
        self.device.require_room(prod(pick.size for pick in picks) * self.dtype.itemsize)
        values = np.empty([pick.size for pick in picks], self.dtype)
        if self._are_lines(rows, columns):
            self._read(leading, rows, values)
        elif values.size:
            hull = np.arange(rows.min(), rows.max() + 1)
            lines = np.empty((*[1] * len(leading), len(hull), self.shape[-1]), self.dtype)
            for place, plane in zip(np.ndindex(*values.shape[:-2]), product(*map(np.ravel, leading)), strict=True):
                self._read(plane, hull, lines)
                values[place] = lines.reshape(len(hull), -1)[rows.ravel() - hull[0]][:, columns.ravel()]
        return values.reshape([pick.size for pick in picks if pick.ndim])

    def __setitem__(self, index: Any, values: Any) -> None:
        if isinstance(values, DiskArray) and (isinstance(index, int), self.shape[1:]) == (True, values.shape):
            values.piecewise(lambda planes: self.__setitem__((index, *planes), values[planes]))
            return
        *leading, rows, columns = picks = self._picks(index)
        if not self._are_lines(rows, columns):
            raise IndexError("only whole, consecutive rows can be written")
        values = np.broadcast_to(values, [pick.size for pick in picks if pick.ndim])
        for path, offset, part in self._files(leading, rows, values.reshape([pick.size for pick in picks])):
            with overwriting(path) as file:
                file.seek(offset)
                file.write(np.ascontiguousarray(part, self.dtype).data)

    def _read(self, leading: Sequence[Array], rows: Array, values: Array) -> None:
        for path, offset, part in self._files(leading, rows, values):
            with open(path, "rb") as file:  # noqa: PTH123
                file.seek(offset)
                if file.readinto(part.data) != part.nbytes:
                    raise OSError(f"the working file {path} has been cut short")

    def _are_lines(self, rows: Array, columns: Array) -> bool:
        return rows.size > 0 and _is_run(rows) and _is_run(columns) and columns.size == self.shape[-1]

    def _picks(self, index: Any) -> list[Array]:
        """What an index selects along each axis."""
        parts = list(index) if isinstance(index, tuple) else [index]
        gap = next((place for place, part in enumerate(parts) if part is ...), len(parts))
        parts[gap : gap + 1] = [slice(None)] * (self.ndim - len(parts) + (gap < len(parts)))
        return [np.asarray(np.arange(size)[part]) for part, size in zip(parts, self.shape, strict=True)]

    def _files(self, leading: Sequence[Array], rows: Array, values: Array) -> Iterator[tuple[str, int, Array]]:
        """For consecutive rows of some planes: each stretch of a file, as its path, its start and part of `values`."""
        *parts, planes = (np.ravel(pick).tolist() for pick in leading)
        band, first = self.band or self.shape[-2], int(rows.min())
        line_bytes = self.shape[-1] * self.dtype.itemsize
        adjoin = rows.size == band == self.shape[-2]
        starts = [
            place
            for place, plane in enumerate(planes)
            if not (adjoin and place and plane % GROUP and plane == planes[place - 1] + 1)
        ]
        for part, stack in zip(
            product(*parts), (values[place] for place in np.ndindex(*values.shape[:-3])), strict=True
        ):
            for (start, stop), top in product(
                pairwise([*starts, len(planes)]), range(first - first % band, first + rows.size, band)
            ):
                (group, number), row = divmod(planes[start], GROUP), max(top, first)
                path = f"{self.folder}/{'-'.join(map(str, (*part, group, top)))}"
                yield (
                    path,
                    (number * band + row - top) * line_bytes,
                    stack[start:stop, row - first : top + band - first],
                )

    def piecewise(self, formula: Callable[[Any], T]) -> list[T]:
        """Call `formula` with indices that cover the array. They depend on its shape alone, and so do sums."""
        thickness = min(2 ** (CACHED_VALUES // self.plane_size).bit_length(), GROUP)
        return self.device.map(
            lambda span: formula(_planes(span)), self.shape[-3], thickness, 4 * _COPIES * self.plane_size
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return _Namespace()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature:
            return NotImplemented
        if out is None:
            return slabwise(partial(ufunc, **options), *inputs)
        (target,) = out
        target.piecewise(lambda i: target.__setitem__(i, ufunc(*(_cut(item, i[1]) for item in inputs), **options)))
        return target

    def __pow__(self, exponent: Any) -> Any:
        return slabwise(pow, self, exponent)  # numpy's operator knows shortcuts that np.power does not

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        name, axis = function.__name__, options.get("axis")
        if name in ("shape", "ndim", "size"):
            return getattr(self, name)
        if name in ("sum", "max", "min") and len(args) == 1 and axis is None:
            return function(self.piecewise(lambda index: function(self[index], **options)))
        if name == "take" and axis == 0 and self.ndim == 3:
            return self.device.assemble((len(args[1]), *self.shape[1:]), self.dtype, lambda span: self[args[1][span]])
        if name == "stack" and not axis:
            stack = DiskArray(self.device, (len(args[0]), *self.shape), self.dtype)
            for number, part in enumerate(args[0]):
                stack[number] = part
            return stack
        across_parts = name in ("sum", "max", "min", "argmax", "argmin") and axis == 0 and self.ndim > 3
        if across_parts or name in ("where", "clip", "astype", "copy", "zeros_like", "ones_like", "full_like"):
            return slabwise(partial(function, **options), *args)
        return NotImplemented


class _Namespace:
    """numpy, whose functions find their way to `DiskArray` by themselves, but for those that make new arrays."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def __reduce__(self) -> Any:
        return _Namespace, ()

    def zeros(self, shape: tuple[int, ...], *, dtype: DTypeLike, device: Disk) -> DiskArray:
        return device.assemble(shape, dtype, lambda _: 0)

    def asarray(self, values: Any, *, device: Disk | None = None, copy: bool = False) -> Any:
        """Host values stay where they are: they mix with arrays on disk."""
        return np.copy(values) if copy else values


def slabwise(function: Callable[..., Any], *arrays: Any, halo: int = 0, wrap: bool = False, copies: int = 0) -> Any:
    """`function(*arrays)`, for a function whose results in a plane depend on only `halo` planes to either side.

    It returns an array or a tuple of them. If an argument is on disk, so are the results, and the function is called
    slab by slab; it then may overwrite its arguments. `wrap` joins the ends. `copies` is its peak in slabs.
    """
    on_disk = [array for array in arrays if isinstance(array, DiskArray)]
    if not on_disk:
        return function(*arrays)
    disk, length, plane = on_disk[0].device, on_disk[0].shape[-3], prod(on_disk[0].shape[-2:])
    plane_bytes = 4 * (copies * plane or 4 * sum(array.plane_size for array in on_disk) + 4 * plane)
    disk.require_room(min(1 + 2 * halo, length) * plane_bytes)
    thickness = max(1, min(max(12 * halo, 2 * CACHED_VALUES // plane), disk.memory // plane_bytes - 2 * halo))

    name = uuid4().hex

    def slab(span: slice) -> Any:
        if wrap:
            seen, before = np.arange(span.start - halo, span.stop + halo) % length, halo
        else:
            seen, before = slice(max(span.start - halo, 0), span.stop + halo), min(span.start, halo)  # type: ignore[assignment]
        found, outputs = function(*(_cut(array, seen) for array in arrays)), []
        for number, values in enumerate(found if isinstance(found, tuple) else [found]):
            shape = (*values.shape[:-3], length, *values.shape[-2:])
            outputs.append(DiskArray(disk, shape, values.dtype, name=f"{name}-{number}"))
            outputs[-1][_planes(span)] = values[_planes(slice(before, before + span.stop - span.start))]
        return outputs, isinstance(found, tuple)

    outputs, is_tuple = disk.map(slab, length, thickness, plane_bytes * (thickness + 2 * halo) // thickness)[0]
    for output in outputs:
        output.adopt().device = disk
    return tuple(outputs) if is_tuple else outputs[0]


def _planes(span: Any) -> tuple[Any, ...]:
    return ..., span, slice(None), slice(None)


def _cut(item: Any, span: Any) -> Any:
    """Some planes of an operand, unless it is the same for all."""
    has_planes = isinstance(item, np.ndarray) and item.ndim > 2 and item.shape[-3] > 1
    return item[_planes(span)] if has_planes or isinstance(item, DiskArray) else item


def _is_run(pick: Array) -> bool:
    return pick.size < 2 or bool((pick[1:] - pick[:-1] == 1).all())
