"""A YAML file as plain values, with the line that each came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarbool import ScalarBoolean

from tomoloom.base.errors import InputError
from tomoloom.base.text_files import decode
from tomoloom.plugin.mistakes import explain
from tomoloom.plugin.params import Found, Paths, Place

# Reading or refusing a file then takes under the 2 s that benchmarks/limits.py allows.
MOST_BYTES = 256_000
MOST_VALUES = 15_000
_CHARACTERS_PER_VALUE = 100  # a plain choice, by which long text counts as several values
_ROOM_OF_RESULTS = 200  # times those limits: enough for the twelve numbers of each of 200,000 views
Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Document:
    content: Any
    path: Path | None = None
    lines: dict[Place, int] = field(default_factory=dict)
    paths: Paths = field(init=False)

    def __post_init__(self) -> None:
        folder = self.path.parent if self.path else Path()
        self.paths = Paths(folder.absolute())

    @classmethod
    def read(cls, path: Path, room: int = 1) -> Self:
        """`room` multiplies the limits on its size."""
        try:
            with path.open("rb") as file:
                text = file.read(room * MOST_BYTES + 1)
        except OSError as failure:
            raise InputError(f"cannot read {path}: {failure.strerror}") from None
        return cls.parse(text, str(path), path, room)

    @classmethod
    def of_result(cls, path: Path) -> Self:
        """The experiment that a result keeps. Its full paths are expanded already, and its lists may be long."""
        document = cls.read(path, _ROOM_OF_RESULTS)
        document.content = with_text_as(_found_if_absolute, document.content)
        return document

    @classmethod
    def parse(cls, text: bytes, name: str, path: Path | None = None, room: int = 1) -> Self:
        if len(text) > room * MOST_BYTES:
            raise InputError(f"{name} is over {room * MOST_BYTES // 1000} kB: too large for a file of this kind")
        most_values = room * MOST_VALUES
        too_many = InputError(f"{name} expands to more than {most_values:,} values: put long lists in files")
        if text.count(b",") + text.count(b"- ") > most_values:  # parsing them would take seconds
            raise too_many
        document = cls(None, path)
        yaml = YAML()
        try:
            if (tree := yaml.compose(decode(text))) is not None:
                if _value_count(tree, {}) > most_values:
                    raise too_many
                _keep_about_as_text(tree)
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

    def fault(self, place: Place, message: str) -> InputError:
        """An error that points at the line of `place`, or of the nearest thing that holds it."""
        if not self.path:
            return InputError(message)
        while place and place not in self.lines:
            place = place[:-1]
        return InputError(f"{self.path}, line {self.lines.get(place, 1)}: {message}")

    def validated(
        self,
        model: type[Model],
        given: Any,
        place: Place = (),
        subject: str = "",
        elsewhere: Mapping[tuple[str, ...], Place] | None = None,
    ) -> Model:
        """`given` stands at `place`, but for the parts that `elsewhere` has places for. `subject` begins a message."""
        try:
            return model.model_validate(given, context=self.paths)
        except ValidationError as failure:
            inner, message = explain(failure)
        faulty = tuple(map(str, inner))
        for part, own_place in (elsewhere or {}).items():
            if faulty and _one_holds_the_other(part, faulty):
                raise self.fault(own_place, subject + message)
        raise self.fault((*place, *inner), subject + message)

    def _plain(self, node: Any, place: Place) -> Any:
        """In Python's own types. The line of each part is noted."""
        if isinstance(node, dict):
            return {key: self._plain_member(node, key, place) for key in node}
        if isinstance(node, list):
            return [self._plain_member(node, position, place) for position in range(len(node))]
        if node is None:
            return None
        if isinstance(node, bool | ScalarBoolean):
            return bool(node)
        if isinstance(node, int):
            return int(node)
        if isinstance(node, float):
            return float(node)
        return str(node)

    def _plain_member(self, holder: Any, key: Any, holder_place: Place) -> Any:
        place = (*holder_place, key)
        positions = holder.lc.data or {}
        line = positions[key][0] if key in positions else holder.lc.line  # a merged key has no position
        self.lines[place] = line + 1
        if isinstance(holder, dict) and isinstance(key, int | float) and holder[key] is None:  # as in {cutoff: 0,5}
            raise self.fault(place, f"a stray `,{key}`: write numbers with a decimal point")
        return self._plain(holder[key], place)


def with_text_as(convert: Callable[[str], str], content: Any) -> Any:
    """With each text among its values converted."""
    if isinstance(content, dict):
        return {key: with_text_as(convert, item) for key, item in content.items()}
    if isinstance(content, list):
        return [with_text_as(convert, item) for item in content]
    return convert(content) if isinstance(content, str) else content


def _keep_about_as_text(tree: Any) -> None:
    """A serial number such as 007 or 1e5 is no number."""
    for key, node in tree.value if isinstance(tree, MappingNode) else ():
        if key.value == "about" and isinstance(node, MappingNode):
            for part in chain.from_iterable(node.value):
                if isinstance(part, ScalarNode):
                    part.tag = "tag:yaml.org,2002:str"


def _found_if_absolute(text: str) -> str:
    return Found(text) if Path(text).is_absolute() else text


def _one_holds_the_other(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    shared = min(len(first), len(second))
    return first[:shared] == second[:shared]


def _value_count(node: Any, known: dict[int, int]) -> int:
    """How many values a node stands for, found without expanding its aliases."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value) // _CHARACTERS_PER_VALUE
    if id(node) not in known:
        parts = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
        known[id(node)] = 1 + sum(_value_count(part, known) for part in parts)
    return known[id(node)]


def _syntax_fault(name: str, text: bytes, failure: YAMLError) -> str:
    problem = getattr(failure, "problem", None) or str(failure)
    if "'\\t'" in problem:
        problem = "YAML does not allow tabs here: indent with spaces"
    elif "\N{NO-BREAK SPACE}".encode() in text:
        problem += "; the file has a no-break space, which YAML does not take for a space"
    elif "alias" in f"{problem} {getattr(failure, 'context', '')}":
        problem += ": put a pattern or a cron line that starts with * in quotes"
    elif "escape" in problem:
        problem += ": put a path with backslashes in single quotes"
    if mark := getattr(failure, "problem_mark", None):
        return f"{name}, line {mark.line + 1}: {problem}"
    return f"{name}: {problem}"
