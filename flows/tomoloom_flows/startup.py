"""Loads the library and its plugins as quickly as it can be done. Every command that needs them starts here."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper


@contextmanager
def importing() -> Iterator[None]:
    """Libraries make many objects as they are imported, and no garbage: looking for it takes a quarter of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def write_any_text() -> None:
    """On Windows, redirected output has a code page that lacks signs such as ≥. A file's name may be no text at all."""
    if isinstance(sys.stdout, TextIOWrapper):
        encoding = "utf-8" if sys.platform == "win32" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


@importing()
def load_library() -> None:
    _load_xarray()
    from tomoloom.plugin.registry import installed

    installed()


def _load_xarray() -> None:
    """For its first array, xarray imports dask.array and with it much of SciPy, which takes as long as xarray itself.

    It wants only to tell masked Dask arrays from others, and does not ask again if the import fails.
    """
    import xarray

    if "dask.array" not in sys.modules:
        sys.modules["dask.array"] = None  # type: ignore[assignment]
        try:
            xarray.Variable((), 0)
        finally:
            del sys.modules["dask.array"]
