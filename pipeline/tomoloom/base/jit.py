"""The numba options that all kernels share."""

import logging
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

# All of fast-math but the promise that nothing is NaN or infinite: measured data breaks it.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"}}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package nor the home folder is writable
        return njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper of kernels, merged into its callers so that constant arguments unroll its loops."""
    return njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)(function)


class _Announcer(event.Listener):
    """Explains the pause of a first run."""

    def on_start(self, _: Any) -> None:
        self.on_start = self.on_end  # type: ignore[method-assign]
        logging.getLogger(__name__).info("Compiling kernels for this processor. Later runs start faster.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
