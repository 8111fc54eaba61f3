"""From a CT scan to a decision: acquire, reconstruct, segment, decide.

The names are listed in __init__.pyi, and imported when first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    return import_module("importlib.metadata").version(__name__) if name == "__version__" else _imported(name)
