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
import threading
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import psutil
import xxhash

from tomoloom.plugin import registry

_OURS = ("tomoloom", "tomoloom_plugins")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_BOOKKEEPING = ("__", "_abc_")  # begins the names that Python and pydantic add to a class
_unpicklable: dict[int, tuple[Any, str]] = {}
"""A random name for each, by its id. The object is kept too, so that no other gets that id."""
_PARSING = threading.Lock()  # in Python 3.11, two threads in `ast.parse` can raise SystemError


def fingerprint(classes: Sequence[type]) -> str:
    description = io.BytesIO()
    plugins = {_package_of(kind) for kind in classes}
    _Describer(description, plugins).dump(classes)
    return xxhash.xxh3_128_hexdigest(description.getbuffer())


@cache
def code_digest(package: str) -> str:
    """Of a package's files, as they were when it was first asked for."""
    return _digest(_files(package))


class _Describer(pickle.Pickler):
    """Describes code and all that it refers to. It is a pickler only to walk nested and circular objects."""

    def __init__(self, file: io.BytesIO, plugins: set[str]) -> None:
        super().__init__(file)
        self._plugins = plugins

    def reducer_override(self, thing: Any) -> Any:
        """Pickles the list of a thing's parts in its place. Nothing ever unpickles this."""
        if thing is list:  # which the reduction below names, and which would be reduced without end
            return NotImplemented
        parts = self._parts(thing)
        if parts is None:
            return NotImplemented
        return list, (), parts

    def _parts(self, thing: Any) -> list[Any] | None:
        """None where pickle's own description will do."""
        if isinstance(thing, CodeType):
            return _bytecode(thing)
        if isinstance(thing, ModuleType):
            return [thing.__name__, self._source(_package_of(thing))]
        if isinstance(thing, type | FunctionType):
            is_local = "<" in thing.__qualname__ and self._is_users(_package_of(thing))  # <locals> or <lambda>
            if is_local or _has_no_file(thing.__module__):
                return [thing.__qualname__, _definition(thing)]
            return [thing.__qualname__, sys.modules[thing.__module__]]
        if isinstance(thing, property):
            return [thing.fget]
        if isinstance(thing, cached_property):
            return [thing.func]
        if isinstance(thing, staticmethod | classmethod) or "__wrapped__" in getattr(thing, "__dict__", ()):
            return [thing.__wrapped__]  # as under functools.cache, or numba
        try:
            thing.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        except Exception:  # such as an open file, which then counts as itself while this process lives
            _, name = _unpicklable.setdefault(id(thing), (thing, uuid4().hex))
            return [name]
        return None

    def _is_users(self, package: str) -> bool:
        if package in _OURS or _has_no_file(package):
            return False
        return package in self._plugins or _is_editable(package)

    def _source(self, package: str) -> Any:
        """What stands for a package's code. A library has only its name."""
        if package in _OURS:
            return code_digest(package)
        if self._is_users(package):
            return _with_helpers(package)
        return None


def _bytecode(code: CodeType) -> list[Any]:
    # The order of a set differs from process to process.
    constants = [sorted(map(repr, item)) if isinstance(item, frozenset) else item for item in code.co_consts]
    return [code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable, constants]


def _with_helpers(package: str) -> list[Any]:
    """Digests of a user's package, and of each module of the user's that it imports, anywhere in its code."""
    files = {package: _files(package)}
    waiting = [package]
    while waiting:
        imported = {name for file in files[waiting.pop()] for name in _imports(file.read_bytes())}
        for name in sorted(imported - files.keys()):
            if _is_editable(name):
                files[name] = _files(name)
                waiting.append(name)
    return [[name, _digest(own), _load_marks(name, own)] for name, own in files.items()]


def _load_marks(package: str, files: list[Path]) -> list[str]:
    """A random mark for each load of its modules, if one was edited while this process ran.

    The files may then not be the code that the process holds. A reload gives a module a new spec, and so a new mark.
    """
    if not any(file.stat().st_mtime > _process_start() for file in files):
        return []
    marks = []
    for name, module in sorted(sys.modules.copy().items()):
        if name.partition(".")[0] == package:
            marks.append(vars(module.__spec__ or module).setdefault("_load", uuid4().hex))
    return marks


@cache
def _imports(source: bytes) -> set[str]:
    """The top-level packages that a file's import statements name."""
    try:
        with _PARSING:
            nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # then nothing can import it either
        return set()
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    absolute = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in (*plain, *absolute)}


def _definition(thing: type | FunctionType) -> list[Any]:
    return _class_definition(thing) if isinstance(thing, type) else _function_definition(thing)


def _class_definition(kind: type) -> list[Any]:
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(_BOOKKEEPING)
    }
    private = {name: item.get_default() for name, item in getattr(kind, "__private_attributes__", {}).items()}
    return [kind.__bases__, members, private]


def _function_definition(function: FunctionType) -> list[Any]:
    code = function.__code__
    scope = function.__globals__
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    named = {name: scope[name] for name in _operands(code, "LOAD_GLOBAL", "LOAD_NAME") if name in scope}
    packages = {name.partition(".")[0] for name in _operands(code, "IMPORT_NAME")}
    imported = [_with_helpers(name) for name in sorted(packages) if _is_editable(name)]
    return [code, function.__defaults__, function.__kwdefaults__, enclosed, named, imported]


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    """Of these operations, in the code and in the functions nested in it."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in operations:
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _operands(constant, *operations)


def _is_editable(package: str) -> bool:
    """Whether it is a user's own code: it lies outside every library folder, or was installed with a plugin."""
    places = _places(package)
    if package in _OURS or not places:
        return False
    return not all(map(_is_in_library, places)) or package in _installed_with_plugins()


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
    """The top-level packages of each distribution that has a plugin."""
    files = [file for distribution in registry.distributions() for file in distribution.files or ()]
    return {file.parts[0].removesuffix(".py") for file in files}


def _has_no_file(module: str) -> bool:
    """As for a notebook's code. A script counts so too, since an edit elsewhere in it should not change a key."""
    return module == "__main__" or module not in sys.modules


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(name).partition(".")[0]


def _files(package: str) -> list[Path]:
    files = []
    for place in _places(package):
        files += sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return files


def _digest(files: list[Path]) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(xxhash.xxh3_64_digest(file.read_bytes()) for file in files))


def _process_start() -> float:
    return psutil.Process().create_time() + 1  # the system rounds it down to whole seconds
