"""The few array operations that solvers need beyond arithmetic."""

from collections.abc import Callable
from math import prod, sqrt
from typing import Any, TypeVar

import numpy as np
from array_api_compat import array_namespace

from tomoloom.operators.threads import in_parallel, spans

Tensor = Any  # a numpy array, or one that lives on a GPU
T = TypeVar("T")
_CACHED_VALUES = 2**17


def library(array: Tensor) -> Any:
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def beside(model: Tensor, values: Any) -> Tensor:
    """Host values as an array on the device where `model` is."""
    return values if isinstance(model, np.ndarray) else library(model).asarray(values, device=model.device)


def on_host(array: Tensor) -> Any:
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array, device="cpu")


def dot(a: Tensor, b: Tensor) -> float:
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
    xp = library(a)
    floor = 1e-6 * float(xp.max(a)) + 1e-30
    return xp.where(a > floor, 1 / at_least(a, floor), 0.0)


def piecewise(formula: Callable[[Any], T], model: Tensor) -> list[T]:
    """Call `formula` with indices that cover an array like `model`.

    On the CPU the pieces fit the cache and run in threads, which spares a formula's temporaries the trip to memory.
    """
    if not isinstance(model, np.ndarray) or model.ndim < 2:
        return [formula(...)]
    return in_parallel(formula, spans(len(model), 1 + _CACHED_VALUES // prod(model.shape[1:])))


def noise_like(model: Tensor, seed: int = 0) -> Tensor:
    """Random signs."""
    signs = np.random.default_rng(seed).integers(2, size=model.shape, dtype=np.int8) * np.int8(2) - np.int8(1)
    return library(model).astype(beside(model, signs), model.dtype)


def filtered(values: Tensor, response: Any) -> Tensor:
    """A circular filter along the last axis. `response` is real, one for each frequency of the real FFT."""
    length = 2 * (len(response) - 1)
    if isinstance(values, np.ndarray):
        from scipy import fft
    else:
        fft = library(values).fft
    return fft.irfft(fft.rfft(values, n=length) * beside(values, response), n=length)[..., : values.shape[-1]]
