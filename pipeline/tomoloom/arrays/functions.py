"""The few array operations that solvers need beyond arithmetic."""

from collections.abc import Callable
from math import prod, sqrt
from typing import Any, TypeVar

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from tomoloom.arrays.device import to_host
from tomoloom.arrays.disk import CACHED_VALUES, DiskArray
from tomoloom.arrays.disk import slabwise as slabwise
from tomoloom.base.threads import in_parallel, spans

Tensor = Any  # a numpy array, or one that lives on a GPU or on disk
T = TypeVar("T")
_WORTH_SHARING = 2  # pieces: less takes no longer than waking a thread


def library(array: Tensor) -> Any:
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def beside(model: Tensor, values: Any) -> Tensor:
    """Host values as an array on the device where `model` is."""
    return values if isinstance(model, np.ndarray) else library(model).asarray(values, device=model.device)


def on_host(array: Tensor) -> Any:
    if isinstance(array, np.ndarray | DiskArray):
        return np.asarray(array)
    return to_host(array) if is_cupy_array(array) else np.from_dlpack(array, device="cpu")


def off_gpu(array: Tensor) -> Tensor:
    """On the host, unless it is on disk."""
    return array if isinstance(array, DiskArray) else on_host(array)


def via_host(function: Callable[[Any], Any], array: Tensor, halo: int = 0) -> Tensor:
    """Apply a function of numpy arrays, which reaches `halo` planes far, to an array that may be anywhere."""
    return slabwise(lambda part: beside(part, function(on_host(part))), array, halo=halo, copies=5)


def assembled(model: Tensor, shape: tuple[int, ...], planes: Callable[[slice], Any]) -> Tensor:
    """A new array of `model`'s type and device, from a function that gives any span of its first axis on the host."""
    if isinstance(model, DiskArray):
        return model.device.assemble(shape, model.dtype, planes)
    return library(model).astype(beside(model, planes(slice(0, shape[0]))), model.dtype, copy=False)


def dot(a: Tensor, b: Tensor) -> float:
    if isinstance(a, DiskArray):
        return sum(a.piecewise(lambda i: dot(a[i], b[i])))
    xp = library(a)
    if xp.isdtype(a.dtype, "complex floating"):
        return dot(xp.real(a), xp.real(b)) + dot(xp.imag(a), xp.imag(b))
    # Row by row, since one long float32 sum would lose digits.
    return float(xp.sum(xp.vecdot(a, b), dtype=xp.float64))


def norm(a: Tensor) -> float:
    return sqrt(sum(piecewise(lambda i: dot(a[i], a[i]), a)))


def total(a: Tensor) -> float:
    return float(library(a).sum(a, dtype=library(a).float64))


def at_least(a: Tensor, least: float) -> Tensor:
    return library(a).maximum(a, least)


def inverse(a: Tensor) -> Tensor:
    """1 / a, and 0 where a is next to nothing."""
    floor = 1e-6 * float(library(a).max(a)) + 1e-30
    return pointwise(lambda a: library(a).where(a > floor, 1 / at_least(a, floor), 0.0), a)


def piecewise(formula: Callable[[Any], T], model: Tensor) -> list[T]:
    """Call `formula` with indices that cover an array like `model`.

    On the CPU the pieces fit the cache and run in threads, which spares a formula's temporaries the trip to memory.
    On disk they may run in other processes, so a formula can change only arrays that are on disk too.
    """
    if isinstance(model, DiskArray):
        return model.piecewise(formula)
    if not isinstance(model, np.ndarray) or model.ndim < 2 or model.size <= _WORTH_SHARING * CACHED_VALUES:
        return [formula(...)]
    return in_parallel(formula, spans(len(model), 1 + CACHED_VALUES // prod(model.shape[1:])))


def pointwise(formula: Callable[..., Tensor], model: Tensor, *others: Tensor) -> Tensor:
    """`formula(model, *others)`, for one that looks at no neighbors. On disk it takes one pass; see `piecewise`."""
    if not isinstance(model, np.ndarray) or model.ndim < 3 or model.size <= _WORTH_SHARING * CACHED_VALUES:
        return slabwise(formula, model, *others)
    out, is_thin = np.empty_like(model), model.shape[-3] <= 3
    length = model.shape[-2 if is_thin else -3]

    def fill(span: slice) -> None:
        i = np.s_[..., span, :] if is_thin else np.s_[..., span, :, :]
        out[i] = formula(*(values[i] if np.ndim(values) else values for values in (model, *others)))

    in_parallel(fill, spans(length, 1 + CACHED_VALUES * length // model.size))
    return out


def add_to(target: Tensor, factor: float, values: Tensor) -> None:
    def add(i: slice) -> None:
        target[i] += factor * values[i]

    piecewise(add, target)


def noise_like(model: Tensor, seed: int = 0) -> Tensor:
    """Random signs. Each comes from its own byte of the generator's stream, so any part can be drawn alone."""
    plane = prod(model.shape[1:])

    def signs(span: slice) -> Any:
        (skipped, first), count = divmod(span.start * plane, 8), (span.stop - span.start) * plane
        stream = np.random.PCG64(seed).advance(skipped).random_raw(count // 8 + 2).view(np.int8)
        return np.where(stream[first : first + count] < 0, np.int8(1), np.int8(-1)).reshape(-1, *model.shape[1:])

    return assembled(model, model.shape, signs)


def filtered(values: Tensor, response: Any) -> Tensor:
    """A circular filter along the last axis, or as many as `response` has.

    `response` is real, one for each frequency of the real FFT.
    """
    if isinstance(values, DiskArray):
        return slabwise(lambda part: filtered(part, response), values)
    length = 2 * (response.shape[-1] - 1)
    if isinstance(values, np.ndarray):
        from scipy import fft
    else:
        fft = library(values).fft
    if response.ndim > 1:
        lengths = (*response.shape[:-1], length)
        return fft.irfftn(fft.rfftn(values, lengths) * response, lengths)[*map(slice, values.shape)]
    return fft.irfft(fft.rfft(values, n=length) * beside(values, response), n=length)[..., : values.shape[-1]]
