"""A digest of the code that a class runs, whether it was installed, lies beside a script or was typed in a notebook.

Code in files counts by its package's files. Code without a file counts by its bytecode and all that it names.
Libraries that such code merely calls count by name.
"""

import ast
import dis
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import xxhash

_OURS = ("tomoloom", "tomoloom_plugins")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_BOOKKEEPING = ("__", "_abc_")  # what Python and pydantic add to a class
_unpicklable: dict[int, tuple[Any, str]] = {}


def fingerprint(classes: Sequence[type]) -> str:
    _Describer(described := io.BytesIO(), {_package_of(kind) for kind in classes}).dump(classes)
    return xxhash.xxh3_128_hexdigest(described.getbuffer())


@cache
def code_digest(package: str) -> str:
    """Of a package's files, as they were when it was first asked for."""
    return _digest(_files(package))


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
        return package in self._plugins or _is_editable(package)

    def _source(self, package: str) -> Any:
        if package in _OURS:
            return code_digest(package)
        return _with_helpers(package) if self._is_users(package) else None


def _with_helpers(package: str) -> list[Any]:
    """Digests of a user's package, and of each module of the user's that it imports, anywhere in its code."""
    files = {package: _files(package)}
    waiting = [package]
    while waiting:
        for name in sorted({name for file in files[waiting.pop()] for name in _imports(file.read_bytes())}):
            if name not in files and name not in _OURS and _is_editable(name):
                files[name] = _files(name)
                waiting.append(name)
    return [[name, _digest(own), _loads(name, own)] for name, own in files.items()]


def _loads(package: str, files: list[Path]) -> list[str]:
    """Files that were edited while this process ran may not be the code that it holds, so then each load counts."""
    if not any(file.stat().st_mtime > _started() for file in files):
        return []
    loaded = [module for name, module in sorted(sys.modules.copy().items()) if name.partition(".")[0] == package]
    return [vars(module.__spec__ or module).setdefault("_load", uuid4().hex) for module in loaded]


@cache
def _imports(source: bytes) -> set[str]:
    """The top-level packages that a file's import statements name."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # then nothing can import it either
        return set()
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    absolute = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in (*plain, *absolute)}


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
    packages = {name.partition(".")[0] for name in _operands(code, "IMPORT_NAME")}
    imported = [_with_helpers(name) for name in sorted(packages) if name not in _OURS and _is_editable(name)]
    enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
    return [code, thing.__defaults__, thing.__kwdefaults__, enclosed, named, imported]


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in operations)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _operands(inner, *operations)


def _is_editable(package: str) -> bool:
    """Whether it is a user's own code: it lies outside every library folder, or was installed with a plugin."""
    places = _places(package)
    return bool(places) and (not all(map(_is_in_library, places)) or package in _installed_with_plugins())


def _places(package: str) -> list[Path]:
    """A package's folders, or a module's file. It is not imported for this."""
    if package in ("", "__main__"):
        return []
    spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
    if spec is None:
        return []
    if spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return [Path(str(spec.origin))] if spec.has_location else []


def _is_in_library(place: Path) -> bool:
    """By the folder's name, since an environment may borrow the libraries of another."""
    return place.is_relative_to(sysconfig.get_path("stdlib")) or not _LIBRARY_FOLDERS.isdisjoint(place.parts)


@cache
def _installed_with_plugins() -> set[str]:
    distributions = {entry.dist for entry in entry_points(group="tomoloom") if entry.dist}
    return {file.parts[0].removesuffix(".py") for each in distributions for file in each.files or ()}


def _is_typed(module: str) -> bool:
    return module == "__main__" or module not in sys.modules


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(name).partition(".")[0]


def _files(package: str) -> list[Path]:
    return [file for place in _places(package) for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]


def _digest(files: list[Path]) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(xxhash.xxh3_64_digest(file.read_bytes()) for file in files))


def _started() -> float:
    import psutil

    return psutil.Process().create_time() + 1  # the system rounds it down
