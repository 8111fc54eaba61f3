"""Arrays that live in files, so that a solver can work on more than fits in memory, and on many machines.

All work is cut into spans of planes (see `plane_files`), and a task gets only the arrays' paths.
"""

import shutil
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from tomoloom.arrays.plane_files import GROUP, PlaneFiles
from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.errors import InputError
from tomoloom.base.threads import in_parallel, spans, thread_count
from tomoloom.base.types import FLOAT_BYTES, Array

T = TypeVar("T")

CACHED_VALUES = 2**17
"""The size of a piece of work that stays in the processor's cache: 512 KiB of float32. A plain choice."""

# Allowances for the memory that a function's temporaries take. benchmarks/memory.py measures the resulting peaks.
_COPIES_IN_FORMULA = 64  # of a piece, for `piecewise`
_COPIES_PER_OPERAND = 4  # of a slab, for each operand of `slabwise` and for its result

_SLAB_PER_HALO = 12  # a plain choice: the two halos then add a sixth to a slab's work

# The NumPy functions that a DiskArray takes, beside the ufuncs, `take` and `stack`.
_ATTRIBUTES = ("shape", "ndim", "size")
_REDUCTIONS = ("sum", "max", "min")
_REDUCTIONS_OVER_STACK = (*_REDUCTIONS, "argmax", "argmin")
_ELEMENTWISE = ("where", "clip", "astype", "copy", "zeros_like", "ones_like", "full_like")


@dataclass(frozen=True)
class Disk:
    """The folder in which arrays live, and the workers that compute on them. It is a DiskArray's `device`."""

    folder: Path
    memory: int
    """The bytes that one process may hold in arrays."""
    workers: int = 1
    send: Callable[[list[Callable[[], Any]]], list[Any]] | None = None
    """Runs tasks in other processes, each at most once."""

    def __reduce__(self) -> Any:
        """A worker's copy runs its tasks itself."""
        return Disk, (self.folder, self.memory)

    def run(self, tasks: list[Callable[[], T]]) -> list[T]:
        if self.send:
            return self.send(tasks)
        return [task() for task in tasks]

    def map(
        self, function: Callable[[slice], T], length: int, thickness: int, plane_bytes: int, unit: int = GROUP
    ) -> list[T]:
        """Call `function` for spans of `thickness` that cover `length` planes. It may use `plane_bytes` for each.

        Each worker gets one share of the planes, which starts at a multiple of `unit`.
        """
        starts = {round(length * worker / self.workers / unit) * unit for worker in range(self.workers)}
        edges = [*sorted(start for start in starts if start < length), length]
        at_once = max(1, self.memory // (thickness * plane_bytes))
        tasks: list[Callable[[], list[T]]] = [
            partial(_map_share, function, start, stop, thickness, at_once) for start, stop in pairwise(edges)
        ]
        return [result for results in self.run(tasks) for result in results]

    def assemble(self, shape: tuple[int, ...], dtype: DTypeLike, planes: Callable[[slice], Any]) -> "DiskArray":
        """A new array, from a function that gives any span of its planes."""
        array = DiskArray(self, shape, dtype)
        array.fill(planes)
        return array

    def require_room(self, count: int) -> None:
        """Refuse to hold more bytes than the memory allows."""
        if count > self.memory:
            raise InputError(f"a part of it needs {count / 1e6:,.0f} MB of memory at once: raise --memory")


def _map_share(function: Callable[[slice], T], start: int, stop: int, thickness: int, at_once: int) -> list[T]:
    """One worker's part of `Disk.map`, in at most `at_once` threads."""
    pieces = [slice(start + piece.start, start + piece.stop) for piece in spans(stop - start, thickness)]
    per_thread = ceil_div(len(pieces), min(at_once, thread_count()))

    def run_some(some: slice) -> list[T]:
        return [function(piece) for piece in pieces[some]]

    return [result for results in in_parallel(run_some, spans(len(pieces), per_thread)) for result in results]


class DiskArray(NDArrayOperatorsMixin):
    """Indexing reads or writes that part, as with h5py. Arithmetic and a few of NumPy's functions give new arrays."""

    def __init__(
        self, device: Disk, shape: tuple[int, ...], dtype: DTypeLike, band: int | None = None, name: str | None = None
    ) -> None:
        """An array with no values yet. A file holds `band` rows of each of its planes; by default, all.

        Several tasks can open one array by the same `name`. Its files then stay until an array `adopt`s them.
        """
        self.device = device
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        folder = device.folder / (name or uuid4().hex)
        folder.mkdir(exist_ok=True)
        self._files = PlaneFiles(folder, self.shape, self.dtype, band or self.shape[-2])
        if not name:
            self.adopt()

    def adopt(self) -> Self:
        """Delete the files when this object goes. Its copies on the workers delete nothing."""
        weakref.finalize(self, shutil.rmtree, self._files.folder, ignore_errors=True)
        return self

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def plane_size(self) -> int:
        """The values in one plane, over all outer axes."""
        return self.size // self.shape[-3]

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise ValueError("the truth value of an array is ambiguous")

    def __getitem__(self, index: Any) -> Array:
        selection = self._files.select(index)
        self.device.require_room(prod(chosen.size for chosen in selection) * self.dtype.itemsize)
        return self._files.read(selection)

    def __setitem__(self, index: Any, values: Any) -> None:
        is_one_of_stack = isinstance(values, DiskArray) and isinstance(index, int) and values.shape == self.shape[1:]
        if not is_one_of_stack:
            self._files.write(self._files.select(index), values)
            return

        def copy(planes: tuple[Any, ...]) -> None:
            self[index, *planes] = values[planes]

        values.piecewise(copy)

    def piecewise(self, formula: Callable[[Any], T]) -> list[T]:
        """Call `formula` with indices that cover the array.

        The pieces depend on the array's shape alone, so a sum over them is the same with any memory and workers.
        """
        return self._map_planes(lambda span: formula(_planes(span)))

    def fill(self, planes: Callable[[slice], Any]) -> None:
        """Set all values, from a function that gives any span of planes."""

        def write(span: slice) -> None:
            self[_planes(span)] = planes(span)

        self._map_planes(write)

    def _map_planes(self, function: Callable[[slice], T]) -> list[T]:
        cached_planes = CACHED_VALUES // self.plane_size
        thickness = min(2 ** cached_planes.bit_length(), GROUP)  # a power of two divides a file's planes evenly
        return self.device.map(function, self.shape[-3], thickness, _COPIES_IN_FORMULA * FLOAT_BYTES * self.plane_size)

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
        target.fill(lambda span: ufunc(*_cut(inputs, span), **options))
        return target

    def __pow__(self, exponent: Any) -> Any:
        return slabwise(pow, self, exponent)  # NumPy's operator knows shortcuts that np.power does not

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        name = function.__name__
        axis = options.get("axis")
        if name in _ATTRIBUTES:
            return getattr(self, name)
        if name in _REDUCTIONS and len(args) == 1 and axis is None:
            of_pieces = self.piecewise(lambda index: function(self[index], **options))
            return function(of_pieces)
        if name == "take" and axis == 0 and self.ndim == 3:
            return self._take(args[1])
        if name == "stack" and not axis:
            return self._stack(args[0])
        reduces_stack = name in _REDUCTIONS_OVER_STACK and axis == 0 and self.ndim > 3
        if reduces_stack or name in _ELEMENTWISE:
            return slabwise(partial(function, **options), *args)
        return NotImplemented

    def _take(self, planes: Array) -> "DiskArray":
        return self.device.assemble((len(planes), *self.shape[1:]), self.dtype, lambda span: self[planes[span]])

    def _stack(self, arrays: list[Any]) -> "DiskArray":
        stack = DiskArray(self.device, (len(arrays), *self.shape), self.dtype)
        for number, array in enumerate(arrays):
            stack[number] = array
        return stack


class _Namespace:
    """The array API of a DiskArray. It is NumPy's, which dispatches to the array, but for making new arrays."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def __reduce__(self) -> Any:
        return _Namespace, ()

    def zeros(self, shape: tuple[int, ...], *, dtype: DTypeLike, device: Disk) -> DiskArray:
        return device.assemble(shape, dtype, lambda _: 0)

    def asarray(self, values: Any, *, device: Disk | None = None, copy: bool = False) -> Any:
        """Values on the host stay there, since arithmetic can mix them with arrays on disk."""
        return np.copy(values) if copy else values


def slabwise(function: Callable[..., Any], *arrays: Any, halo: int = 0, wrap: bool = False, copies: int = 0) -> Any:
    """`function(*arrays)`, for a function whose results in a plane depend on only `halo` planes to either side.

    The function returns an array or a tuple of them. If an argument is on disk, so are the results: the function is
    then called slab by slab, and may overwrite its arguments. With `wrap`, the first plane follows the last. `copies`
    is the function's peak memory, in slabs; by default it is estimated from the arguments.
    """
    on_disk = [array for array in arrays if isinstance(array, DiskArray)]
    if not on_disk:
        return function(*arrays)
    disk = on_disk[0].device
    length = on_disk[0].shape[-3]
    thickness, plane_bytes = _plan_slabs(on_disk, halo, copies)
    name = uuid4().hex

    def compute_slab(span: slice) -> DiskArray | tuple[DiskArray, ...]:
        with_halo, inner = _add_halo(span, halo, length, wrap)

        def save(number: int, values: Array) -> DiskArray:
            shape = (*values.shape[:-3], length, *values.shape[-2:])
            output = DiskArray(disk, shape, values.dtype, name=f"{name}-{number}")
            output[_planes(span)] = values[_planes(inner)]
            return output

        results = function(*_cut(arrays, with_halo))
        if isinstance(results, tuple):
            return tuple(save(number, values) for number, values in enumerate(results))
        return save(0, results)

    # Every slab writes to the same named arrays, so the first slab's outputs stand for all.
    outputs = disk.map(compute_slab, length, thickness, plane_bytes)[0]
    for output in outputs if isinstance(outputs, tuple) else [outputs]:
        output.adopt()
        output.device = disk  # one that comes back from a worker has that worker's
    return outputs


def _plan_slabs(operands: list[DiskArray], halo: int, copies: int) -> tuple[int, int]:
    """The thickness of `slabwise`'s slabs, and the bytes that a slab needs for each of its own planes."""
    disk = operands[0].device
    length, rows, columns = operands[0].shape[-3:]
    area = rows * columns
    if copies:
        plane_bytes = FLOAT_BYTES * copies * area
    else:
        plane_bytes = FLOAT_BYTES * _COPIES_PER_OPERAND * (sum(array.plane_size for array in operands) + area)
    disk.require_room(min(1 + 2 * halo, length) * plane_bytes)

    wanted = max(_SLAB_PER_HALO * halo, 2 * CACHED_VALUES // area)
    fitting = disk.memory // plane_bytes - 2 * halo
    thickness = max(1, min(wanted, fitting))
    return thickness, plane_bytes * (thickness + 2 * halo) // thickness


def _add_halo(span: slice, halo: int, length: int, wrap: bool) -> tuple[slice | Array, slice]:
    """The planes to read for a span, and where the span's own lie among them."""
    thickness = span.stop - span.start
    if wrap:
        return np.arange(span.start - halo, span.stop + halo) % length, slice(halo, halo + thickness)
    before = min(span.start, halo)
    return slice(span.start - before, span.stop + halo), slice(before, before + thickness)


def _planes(span: slice | Array) -> tuple[Any, ...]:
    """The index of some planes, in an array with any outer axes."""
    return ..., span, slice(None), slice(None)


def _cut(operands: tuple[Any, ...], span: slice | Array) -> list[Any]:
    """Some planes of each operand. One that is the same in all planes is left whole, and broadcasts."""
    return [operand[_planes(span)] if _has_planes(operand) else operand for operand in operands]


def _has_planes(operand: Any) -> bool:
    if isinstance(operand, np.ndarray):
        return operand.ndim > 2 and operand.shape[-3] > 1
    return isinstance(operand, DiskArray)
