"""The few array operations that solvers need beyond arithmetic. Each works in memory, on a GPU and on disk."""

from collections.abc import Callable
from math import prod, sqrt
from typing import Any, TypeVar

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from tomoloom.arrays.device import to_host
from tomoloom.arrays.disk import CACHED_VALUES, DiskArray
from tomoloom.arrays.disk import slabwise as slabwise
from tomoloom.base.arithmetic import ceil_div
from tomoloom.base.threads import in_parallel, spans

Tensor = Any  # a NumPy array, or one that lives on a GPU or on disk
T = TypeVar("T")

# Plain choices.
_WORTH_SHARING_PIECES = 2  # fewer take no longer than waking a thread
_FEW_PLANES = 3  # an array with no more is cut into rows, so that the threads still get enough pieces
_COPIES_VIA_HOST = 5  # of a slab, for a NumPy function's input, result and temporaries
_NEGLIGIBLE_SHARE = 1e-6  # of an array's largest value: a few times float32's rounding error
TINY = 1e-30  # keeps a divisor above zero

_BYTES_PER_DRAW = 8  # PCG64 gives 64 bits at a time


def library(array: Tensor) -> Any:
    """The array API namespace whose functions take this array."""
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def beside(model: Tensor, values: Any) -> Tensor:
    """Host values as an array on the device where `model` is."""
    if isinstance(model, np.ndarray):
        return values
    return library(model).asarray(values, device=model.device)


def on_host(array: Tensor) -> Any:
    """As a NumPy array. One on disk is read whole."""
    if isinstance(array, np.ndarray | DiskArray):
        return np.asarray(array)
    if is_cupy_array(array):
        return to_host(array)
    return np.from_dlpack(array, device="cpu")


def off_gpu(array: Tensor) -> Tensor:
    """As a NumPy array, unless it is on disk, where it stays."""
    return array if isinstance(array, DiskArray) else on_host(array)


def via_host(function: Callable[[Any], Any], array: Tensor, halo: int = 0) -> Tensor:
    """Apply a function of NumPy arrays, which looks `halo` planes to either side, to an array that may be anywhere."""

    def apply(slab: Tensor) -> Tensor:
        return beside(slab, function(on_host(slab)))

    return slabwise(apply, array, halo=halo, copies=_COPIES_VIA_HOST)


def assembled(model: Tensor, shape: tuple[int, ...], planes: Callable[[slice], Any]) -> Tensor:
    """A new array of `model`'s type and device, from a function that gives any span of its first axis on the host."""
    if isinstance(model, DiskArray):
        return model.device.assemble(shape, model.dtype, planes)
    values = beside(model, planes(slice(0, shape[0])))
    return library(model).astype(values, model.dtype, copy=False)


def dot(a: Tensor, b: Tensor) -> float:
    """The inner product; for complex arrays, its real part."""
    if isinstance(a, DiskArray):
        return sum(a.piecewise(lambda piece: dot(a[piece], b[piece])))
    xp = library(a)
    if xp.isdtype(a.dtype, "complex floating"):
        return dot(xp.real(a), xp.real(b)) + dot(xp.imag(a), xp.imag(b))
    # Row by row, since one long float32 sum would lose digits.
    return float(xp.sum(xp.vecdot(a, b), dtype=xp.float64))


def norm(a: Tensor) -> float:
    """The Euclidean norm."""
    squares = piecewise(lambda piece: dot(a[piece], a[piece]), a)
    return sqrt(sum(squares))


def total(a: Tensor) -> float:
    """The sum of all values, taken in double precision."""
    xp = library(a)
    return float(xp.sum(a, dtype=xp.float64))


def at_least(a: Tensor, least: float) -> Tensor:
    return library(a).maximum(a, least)


def inverse(a: Tensor) -> Tensor:
    """1 / a, and 0 where a is negligible beside its largest value."""
    floor = _NEGLIGIBLE_SHARE * float(library(a).max(a)) + TINY

    def invert(part: Tensor) -> Tensor:
        return library(part).where(part > floor, 1 / at_least(part, floor), 0.0)

    return pointwise(invert, a)


def piecewise(formula: Callable[[Any], T], model: Tensor) -> list[T]:
    """Call `formula` with indices that cover an array like `model`.

    On the CPU the pieces run in threads, and are so small that a formula's temporaries stay in the cache.
    On disk they may run in other processes, so a formula can change only arrays that are on disk too.
    """
    if isinstance(model, DiskArray):
        return model.piecewise(formula)
    if not _is_worth_cutting(model) or model.ndim < 2:
        return [formula(...)]
    return in_parallel(formula, _cached_spans(model, axis=0))


def pointwise(formula: Callable[..., Tensor], model: Tensor, *others: Tensor) -> Tensor:
    """`formula(model, *others)`, for one that looks at no neighbors. On disk it takes one pass; see `piecewise`."""
    if not _is_worth_cutting(model) or model.ndim < 3:
        return slabwise(formula, model, *others)
    out = np.empty_like(model)
    by_rows = model.shape[-3] <= _FEW_PLANES

    def fill(span: slice) -> None:
        piece = np.s_[..., span, :] if by_rows else np.s_[..., span, :, :]
        operands = [values[piece] if np.ndim(values) else values for values in (model, *others)]
        out[piece] = formula(*operands)

    in_parallel(fill, _cached_spans(model, axis=-2 if by_rows else -3))
    return out


def _is_worth_cutting(array: Tensor) -> bool:
    return isinstance(array, np.ndarray) and array.size > _WORTH_SHARING_PIECES * CACHED_VALUES


def _cached_spans(array: Tensor, axis: int) -> list[slice]:
    """Spans along an axis that each hold about CACHED_VALUES of the array."""
    length = array.shape[axis]
    return spans(length, 1 + CACHED_VALUES * length // array.size)


def add_to(target: Tensor, factor: float, values: Tensor) -> None:
    """target += factor * values, with no temporary of the whole size."""

    def add(piece: slice) -> None:
        target[piece] += factor * values[piece]

    piecewise(add, target)


def noise_like(model: Tensor, seed: int = 0) -> Tensor:
    """Random signs. Each comes from its own byte of the generator's stream, so any part can be drawn alone."""
    plane_size = prod(model.shape[1:])

    def signs(span: slice) -> Any:
        count = (span.stop - span.start) * plane_size
        skipped_draws, first_byte = divmod(span.start * plane_size, _BYTES_PER_DRAW)
        generator = np.random.PCG64(seed).advance(skipped_draws)
        draws = generator.random_raw(ceil_div(first_byte + count, _BYTES_PER_DRAW))
        random_bytes = draws.view(np.int8)[first_byte : first_byte + count]
        return np.where(random_bytes < 0, np.int8(1), np.int8(-1)).reshape(-1, *model.shape[1:])

    return assembled(model, model.shape, signs)


def filtered(values: Tensor, response: Any) -> Tensor:
    """A circular filter along the last axis, or along as many last axes as `response` has.

    `response` is real, one for each frequency of the real FFT. The values are padded with zeros to its length.
    """
    if isinstance(values, DiskArray):
        return slabwise(lambda slab: filtered(slab, response), values)
    if isinstance(values, np.ndarray):
        from scipy import fft
    else:
        fft = library(values).fft
    length = 2 * (response.shape[-1] - 1)
    if response.ndim > 1:
        lengths = (*response.shape[:-1], length)
        padded = fft.irfftn(fft.rfftn(values, lengths) * response, lengths)
        return padded[tuple(slice(size) for size in values.shape)]
    padded = fft.irfft(fft.rfft(values, n=length) * beside(values, response), n=length)
    return padded[..., : values.shape[-1]]
