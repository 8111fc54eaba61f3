"""A digest of the code that a class runs, whether it was installed, lies beside a script or was typed in a notebook.

Code in files counts by its package's files. Code without a file counts by its bytecode and all that it names.
Libraries that such code merely calls count by name.
"""

import dis
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import xxhash

_OURS = ("tomoloom", "tomoloom_plugins")
_BOOKKEEPING = ("__", "_abc_")  # what Python and pydantic add to a class
_unpicklable: dict[int, tuple[Any, str]] = {}


def fingerprint(classes: Sequence[type]) -> str:
    _Describer(described := io.BytesIO(), {_package_of(kind) for kind in classes}).dump(classes)
    return xxhash.xxh3_128_hexdigest(described.getbuffer())


@cache
def code_digest(package: str) -> str:
    """Of a package's files, as they were when it was first asked for."""
    return _digest(_files(sys.modules[package]))


class _Describer(pickle.Pickler):
    """Writes what is never read back: pickle only lends its way through nested and circular objects."""

    def __init__(self, file: io.BytesIO, plugins: set[str]) -> None:
        super().__init__(file)
        self._plugins = plugins

    def reducer_override(self, thing: Any) -> Any:
        return NotImplemented if thing is list or (parts := self._parts(thing)) is None else (list, (), parts)

    def _parts(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            constants = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in thing.co_consts]
            return [thing.co_code, thing.co_names, thing.co_varnames, thing.co_exceptiontable, constants]
        if isinstance(thing, ModuleType):
            return [thing.__name__, self._source(_package_of(thing))]
        if isinstance(thing, type | FunctionType):
            module = sys.modules.get(thing.__module__)
            is_local = "<" in thing.__qualname__ and self._is_users(_package_of(thing))
            return [thing.__qualname__, _definition(thing) if is_local or _is_typed(thing.__module__) else module]
        if isinstance(thing, property | cached_property):
            return [thing.fget if isinstance(thing, property) else thing.func]
        if isinstance(thing, staticmethod | classmethod) or "__wrapped__" in getattr(thing, "__dict__", ()):
            return [thing.__wrapped__]  # as under functools.cache, or numba
        try:
            thing.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        except Exception:  # such as an open file, which then counts as itself while this process lives
            return [_unpicklable.setdefault(id(thing), (thing, uuid4().hex))[1]]
        return None

    def _is_users(self, package: str) -> bool:
        if package in _OURS or _is_typed(package):
            return False
        return package in self._plugins or not _is_installed(getattr(sys.modules[package], "__spec__", None))

    def _source(self, package: str) -> Any:
        if not self._is_users(package):
            return code_digest(package) if package in _OURS else None
        files = _files(sys.modules[package])
        loaded = [module for name, module in sorted(sys.modules.copy().items()) if name.partition(".")[0] == package]
        used = {_package_of(value) for module in loaded for value in vars(module).values()} - {package}
        # Files that were edited while this process ran may not be the code that it holds.
        is_edited = any(file.stat().st_mtime > _started() for file in files)
        loads = [vars(module.__spec__ or module).setdefault("_load", uuid4().hex) for module in loaded if is_edited]
        return [_digest(files), loads, [sys.modules[name] for name in sorted(used) if self._is_users(name)]]


def _definition(thing: Any) -> list[Any]:
    if isinstance(thing, type):
        members = {
            name: member
            for name, member in vars(thing).items()
            if isinstance(member, FunctionType) or not name.startswith(_BOOKKEEPING)
        }
        private = {name: each.get_default() for name, each in getattr(thing, "__private_attributes__", {}).items()}
        return [thing.__bases__, members, private]
    code, scope = thing.__code__, thing.__globals__
    named = {name: scope[name] for name in _operands(code, "LOAD_GLOBAL", "LOAD_NAME") if name in scope}
    imported = [import_module(name) for name in _operands(code, "IMPORT_NAME") if _is_users_to_import(name)]
    enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
    return [code, thing.__defaults__, thing.__kwdefaults__, enclosed, named, imported]


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in operations)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _operands(inner, *operations)


def _is_users_to_import(module: str) -> bool:
    return module not in ("", "__main__") and not _is_installed(find_spec(module.partition(".")[0]))


def _is_installed(spec: ModuleSpec | None) -> bool:
    places = [spec.origin] if spec and spec.has_location else (spec and spec.submodule_search_locations) or []
    return all(str(place).startswith(_libraries()) for place in places)


def _is_typed(module: str) -> bool:
    return module == "__main__" or module not in sys.modules


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(name).partition(".")[0]


def _files(package: ModuleType) -> list[Path]:
    files = [file for folder in getattr(package, "__path__", ()) for file in sorted(Path(folder).rglob("*.py"))]
    return files or [Path(str(package.__file__))]


def _digest(files: list[Path]) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(xxhash.xxh3_64_digest(file.read_bytes()) for file in files))


@cache
def _libraries() -> tuple[str, ...]:
    return sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()


def _started() -> float:
    import psutil

    return psutil.Process().create_time() + 1  # the system rounds it down
