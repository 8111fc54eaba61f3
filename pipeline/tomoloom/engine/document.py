"""A YAML file as plain values, with the line that each came from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarbool import ScalarBoolean

from tomoloom.engine.params import Place, explain
from tomoloom.operators.base import InputError

MOST_BYTES = 256_000
MOST_VALUES = 100_000
Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Document:
    content: Any
    path: Path | None = None
    lines: dict[Place, int] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > MOST_BYTES:
                raise InputError(f"{path} is over {MOST_BYTES // 1000} kB: too large for a YAML file of ours")
            document = cls(None, path)
            document.content = document._plain(YAML().load(path.read_bytes()), ())
        except OSError as failure:
            raise InputError(f"cannot read {path}: {failure.strerror}") from None
        except ReaderError:
            raise InputError(f"{path} is not UTF-8 text: save it with that encoding") from None
        except RecursionError:
            raise InputError(f"{path} is nested too deeply, or refers to itself") from None
        except YAMLError as failure:
            raise InputError(_syntax_fault(path, failure)) from None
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
            return model.model_validate(given, context={"folder": self.folder})
        except ValidationError as failure:
            inner, message = explain(failure)
            way = tuple(map(str, inner))
            elsewhere = [at for key, at in (moved or {}).items() if way and key[: len(way)] == way[: len(key)]]
            raise self.fault(elsewhere[0] if elsewhere else (*place, *inner), subject + message) from None

    def _plain(self, node: Any, place: Place) -> Any:
        if len(self.lines) > MOST_VALUES:
            raise InputError(f"{self.path} expands to more than {MOST_VALUES:,} values")
        if isinstance(node, dict | list):
            items = node.items() if isinstance(node, dict) else enumerate(node)
            positions, values = node.lc.data or {}, {}  # type: ignore[union-attr]
            for key, item in items:
                self.lines[(*place, key)] = positions.get(key, [node.lc.line])[0] + 1  # type: ignore[union-attr]
                if isinstance(node, dict) and isinstance(key, int | float) and item is None:
                    raise self.fault((*place, key), f"a stray `,{key}`: write numbers with a decimal point")  # type: ignore[arg-type]
                values[key] = self._plain(item, (*place, key))
            return values if isinstance(node, dict) else list(values.values())
        if isinstance(node, bool | ScalarBoolean):
            return bool(node)
        return next(
            (kind(node) for kind in (int, float) if isinstance(node, kind)), node if node is None else str(node)
        )


def _syntax_fault(path: Path, failure: YAMLError) -> str:
    mark, problem = getattr(failure, "problem_mark", None), getattr(failure, "problem", None) or str(failure)
    if "'\\t'" in problem:
        problem = "YAML does not allow tabs here: indent with spaces"
    elif "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
        problem += "; the file has a no-break space, which YAML does not take for a space"
    elif "escape" in problem:
        problem += ": put a path with backslashes in single quotes"
    return f"{path}, line {mark.line + 1}: {problem}" if mark else f"{path}: {problem}"
