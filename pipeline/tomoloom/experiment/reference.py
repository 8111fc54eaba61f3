"""What the installed plugins offer, with each parameter's type, default and description."""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from tomoloom.experiment.recipe import Outline
from tomoloom.learn.network import Network
from tomoloom.plugin import registry
from tomoloom.plugin.algorithm import Algorithm
from tomoloom.plugin.model import ForwardModel
from tomoloom.plugin.prior import Prior
from tomoloom.plugin.reader import Reader
from tomoloom.plugin.stage import Stage

_PREFIXES: dict[type[Any], str] = {
    Stage: "",
    Prior: "prior.",
    Algorithm: "algorithm.",
    ForwardModel: "model.",
    Reader: "reader.",
    Network: "network.",
}
"""The kinds of component, each with what stands before its names."""
_RUN_ORDER = ("read", "simulate", "preprocess", "reconstruct", "segment", "measure", "decide", "evaluate", "export")
_TYPE_WORDS: dict[Any, str] = {
    bool: "true or false",
    int: "integer",
    float: "number",
    str: "text",
    Path: "path",
    dict: "mapping",
    list: "list",
    Prior: "prior",
    Algorithm: "algorithm",
    ForwardModel: "model",
    Network: "network",
}
_BOUND_SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_DEEPEST_HEADING = 4
_TABLE_HEAD = ("| Parameter | Type | Default | Meaning |", "|---|---|---|---|")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: str
    """As YAML. It is `required` if there is none, and empty if the description says what applies."""
    description: str
    groups: list[Any]
    """The group of parameters behind each mapping in its type."""


def catalog() -> dict[str, dict[str, Any]]:
    """Each plugin's components, in the order of a run. All but stages have their kind in their name: `prior.tv`."""
    named = {
        prefix + name: component
        for kind, prefix in _PREFIXES.items()
        for name, component in registry.components(kind).items()
    }
    by_plugin = {}
    for plugin in registry.installed():
        module = getattr(plugin, "__name__", type(plugin).__name__)
        for offered in registry.hooks([plugin]).tomoloom_components():
            own = {name: component for name, component in named.items() if component in offered}
            by_plugin[module.rpartition(".")[2]] = own
    return {name: by_plugin[name] for name in (*_RUN_ORDER, *by_plugin) if by_plugin.get(name)}


def parameters(component: type) -> Iterator[Parameter]:
    for name, field in getattr(component, "model_fields", {}).items():
        groups: list[type[BaseModel]] = []
        type_text = _type_text(Annotated[field.annotation, field], groups)
        description = descriptions(component).get(name, "")
        yield Parameter(name, type_text, _default_text(field), description, groups)


@cache
def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The docstrings under its fields. Pydantic would read them for all models at every start, which takes 0.4 s."""
    found: dict[str, str] = {}
    for base in reversed(model.__mro__):
        found |= _docstrings(base)
    return found | {name: field.description for name, field in model.model_fields.items() if field.description}


def summary(component: type) -> str:
    """Its docstring. A reader without one has that of its module, and a reader's file endings follow."""
    docstring = component.__doc__
    if not docstring and issubclass(component, Reader):
        docstring = sys.modules[component.__module__].__doc__
    text = inspect.cleandoc(docstring or "")
    if suffixes := getattr(component, "suffixes", ()):
        endings = ", ".join(f"`{suffix}`" for suffix in suffixes)
        text += f"\n\nFiles: {endings}."
    return text


def markdown() -> str:
    """The whole reference as a page. A group of parameters is explained where it is first used."""
    group_titles: dict[type, str] = {}
    paragraphs = [
        "# Stage reference",
        "`tomoloom stages --markdown` prints this page, and `tomoloom stages NAME` one entry.",
        *_section("The experiment file", Outline, 2, group_titles),
    ]
    for plugin, components in catalog().items():
        paragraphs.append(f"## {plugin.capitalize()} plugin")
        paragraphs.append(", ".join(f"[`{name}`]({_anchor(name)})" for name in components))
        for name, component in components.items():
            paragraphs += _section(name, component, 3, group_titles)
    return "\n\n".join(paragraphs)


def _section(title: str, component: type, level: int, group_titles: dict[type, str]) -> Iterator[str]:
    """Its paragraphs, and those of its groups that have no section yet. It adds these to `group_titles`."""
    yield f"{'#' * level} {title}"
    if text := summary(component):
        yield text
    rows = []
    new_groups = []
    for parameter in parameters(component):
        for group in parameter.groups:
            if group not in group_titles:
                group_titles[group] = parameter.name if component is Outline else f"{title}.{parameter.name}"
                new_groups.append(group)
        rows.append(_row(parameter, group_titles))
    if rows:
        yield "\n".join([*_TABLE_HEAD, *rows])
    for group in new_groups:
        yield from _section(group_titles[group], group, min(level + 1, _DEEPEST_HEADING), group_titles)


def _row(parameter: Parameter, group_titles: dict[type, str]) -> str:
    type_text = parameter.type
    for group in parameter.groups:  # each makes a link of the next "mapping" that is not one yet
        type_text = re.sub(r"(?<!\[)(mappings?)", rf"[\1]({_anchor(group_titles[group])})", type_text, count=1)
    default = parameter.default
    if default not in ("", "required"):
        default = f"`{default}`"
    cells = [f"`{parameter.name}`", type_text, default, parameter.description]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _anchor(title: str) -> str:
    return "#" + title.replace(".", "")


@cache
def _docstrings(model: type) -> dict[str, str]:
    """Those under the fields that this very class declares."""
    if not issubclass(model, BaseModel) or not model.model_fields:
        return {}
    try:
        (definition,) = ast.parse(dedent(inspect.getsource(model))).body
    except (OSError, TypeError, SyntaxError):  # as for a class in a notebook
        return {}
    found = {}
    for statements in pairwise(definition.body):  # type: ignore[attr-defined]
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _type_text(annotation: Any, groups: list[type[BaseModel]]) -> str:
    """A type in words. The groups of parameters that it holds are added to `groups`."""
    origin = get_origin(annotation)
    arguments = [argument for argument in get_args(annotation) if argument is not NoneType]
    if origin is Annotated:
        inner, *notes = arguments
        return f"{_type_text(inner, groups)} {', '.join(_bounds(notes))}".strip()
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_type_text(argument, groups) for argument in arguments))
    if origin in (list, tuple):
        items = _plural(_type_text(arguments[0], groups))
        has_fixed_length = origin is tuple and ... not in arguments
        return f"list of {len(arguments)} {items}" if has_fixed_length else f"list of {items}"
    if origin is dict:
        return f"named {_plural(_type_text(arguments[1], groups))}"
    if annotation in _TYPE_WORDS:
        return _TYPE_WORDS[annotation]
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        groups.append(annotation)
        return "mapping"
    return "value"


def _bounds(notes: list[Any]) -> Iterator[str]:
    """Such as `≥ 1`, from the notes of an annotated type. A note is one constraint, or a field that has several."""
    for note in notes:
        for constraint in getattr(note, "metadata", [note]):
            for name, sign in _BOUND_SIGNS.items():
                if hasattr(constraint, name):
                    yield f"{sign} {getattr(constraint, name):g}"


def _plural(words: str) -> str:
    return re.sub(r"^(\w+)", r"\1s", words)


def _default_text(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, Algorithm):
        return default.name
    if default is None or isinstance(default, BaseModel):
        return ""
    return json.dumps(default, default=_as_written).strip('"')


def _as_written(value: Any) -> Any:
    """What stands in a file for a value that JSON does not know."""
    return value.name if isinstance(value, Prior) else to_jsonable_python(value)
