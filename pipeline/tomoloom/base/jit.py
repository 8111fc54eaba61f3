"""The numba options that all kernels share."""

import logging
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

# All of LLVM's fast-math flags but the two that assume no NaN and no infinity, which measured data can hold.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package nor the home folder is writable
        return njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into each kernel that calls it, so that constant arguments unroll its loops.

    Python cannot call it, and it cannot allocate an array.
    """
    return njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)(function)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run, when the first kernel is compiled."""

    is_given = False

    def on_start(self, _: Any) -> None:
        if not self.is_given:
            self.is_given = True
            logging.getLogger(__name__).info("Compiling kernels for this processor. Later runs start faster.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
