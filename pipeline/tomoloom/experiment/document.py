"""A YAML file as plain values, with the line that each came from."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarbool import ScalarBoolean

from tomoloom.base.errors import InputError
from tomoloom.plugin.params import Place, explain

MOST_BYTES = 256_000
MOST_VALUES = 15_000
Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Document:
    content: Any
    path: Path | None = None
    lines: dict[Place, int] = field(default_factory=dict)
    paths: dict[tuple[str, str], Path] = field(default_factory=dict)
    """What each path has come to when it was validated, under its parameter's name and its text."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.parse(file.read(MOST_BYTES + 1), str(path), path)
        except OSError as failure:
            raise InputError(f"cannot read {path}: {failure.strerror}") from None

    @classmethod
    def parse(cls, text: bytes, name: str, path: Path | None = None) -> Self:
        if len(text) > MOST_BYTES:
            raise InputError(f"{name} is over {MOST_BYTES // 1000} kB: too large for a YAML file of ours")
        document, yaml = cls(None, path), YAML()
        too_many = InputError(f"{name} expands to more than {MOST_VALUES:,} values: put long lists in files")
        try:
            if text.count(b",") + text.count(b"- ") > MOST_VALUES:  # parsing them would take seconds
                raise too_many
            if (tree := yaml.compose(_decoded(text))) is not None:
                if _weight(tree, {}) > MOST_VALUES:
                    raise too_many
                document.content = document._plain(yaml.constructor.construct_document(tree), ())
        except ReaderError:
            raise InputError(f"{name} is not UTF-8 text: save it with that encoding") from None
        except RecursionError:
            raise InputError(f"{name} is nested too deeply, or refers to itself") from None
        except YAMLError as failure:
            raise InputError(_syntax_fault(name, text, failure)) from None
        except InputError:
            raise
        except (ValueError, TypeError, KeyError) as failure:  # such as the date 2027-13-01
            raise InputError(f"{name} holds a value that YAML cannot read ({failure}): put it in quotes") from None
        return document

    @property
    def folder(self) -> Path:
        return (self.path.parent if self.path else Path()).absolute()

    def fault(self, place: Place, message: str) -> InputError:
        """An error that points at the line of `place`, or of the nearest thing that holds it."""
        line = next((self.lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in self.lines), 1)
        return InputError(f"{self.path}, line {line}: {message}" if self.path else message)

    def validated(
        self, model: type[Model], given: Any, place: Place = (), subject: str = "", moved: Any = None
    ) -> Model:
        """`moved` maps parts of `given` to their own places, where those are not under `place`."""
        try:
            return model.model_validate(given, context={"folder": self.folder, "paths": self.paths})
        except ValidationError as failure:
            inner, message = explain(failure)
            way = tuple(map(str, inner))
            elsewhere = [at for key, at in (moved or {}).items() if way and key[: len(way)] == way[: len(key)]]
            raise self.fault(elsewhere[0] if elsewhere else (*place, *inner), subject + message) from None

    def _plain(self, node: Any, place: Place) -> Any:
        if isinstance(node, dict | list):
            items = node.items() if isinstance(node, dict) else enumerate(node)
            positions, values = node.lc.data or {}, {}  # type: ignore[union-attr]
            for key, item in items:
                self.lines[(*place, key)] = positions.get(key, [node.lc.line])[0] + 1  # type: ignore[union-attr]
                if isinstance(node, dict) and isinstance(key, int | float) and item is None:
                    raise self.fault((*place, key), f"a stray `,{key}`: write numbers with a decimal point")  # type: ignore[arg-type]
                values[key] = self._plain(item, (*place, key))
            return values if isinstance(node, dict) else list(values.values())
        if isinstance(node, str) and "\N{REPLACEMENT CHARACTER}" in node:
            raise self.fault(place, f"`{node}` is not UTF-8 text: save the file with that encoding")
        if isinstance(node, bool | ScalarBoolean):
            return bool(node)
        return next(
            (kind(node) for kind in (int, float) if isinstance(node, kind)), node if node is None else str(node)
        )


def _decoded(text: bytes) -> str:
    """A byte of some other code page does no harm in a comment, as in "# 50 µm"."""
    return text.decode("utf-16" if text.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig", "replace")


def _weight(node: Any, known: dict[int, int]) -> int:
    """How many values a node stands for, found without expanding its aliases. Long text counts as several."""
    if isinstance(node.value, str):
        return 1 + len(node.value) // 100
    if id(node) not in known:
        parts = (part for item in node.value for part in (item if isinstance(item, tuple) else [item]))
        known[id(node)] = 1 + sum(_weight(part, known) for part in parts)
    return known[id(node)]


def _syntax_fault(name: str, text: bytes, failure: YAMLError) -> str:
    mark, problem = getattr(failure, "problem_mark", None), getattr(failure, "problem", None) or str(failure)
    if "'\\t'" in problem:
        problem = "YAML does not allow tabs here: indent with spaces"
    elif "\N{NO-BREAK SPACE}".encode() in text:
        problem += "; the file has a no-break space, which YAML does not take for a space"
    elif "alias" in f"{problem} {getattr(failure, 'context', '')}":
        problem += ": put a pattern or a cron line that starts with * in quotes"
    elif "escape" in problem:
        problem += ": put a path with backslashes in single quotes"
    return f"{name}, line {mark.line + 1}: {problem}" if mark else f"{name}: {problem}"
