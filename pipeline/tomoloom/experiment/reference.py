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
from tomoloom.plugin import registry
from tomoloom.plugin.model import ForwardModel
from tomoloom.plugin.prior import Prior
from tomoloom.plugin.reader import Reader
from tomoloom.plugin.stage import Stage

_PREFIXES = {Stage: "", Prior: "prior.", ForwardModel: "model.", Reader: "reader."}
_FIRST = ["read", "simulate", "preprocess", "reconstruct", "segment", "measure", "decide", "evaluate", "export"]
_WORDS = {bool: "true or false", int: "integer", float: "number", str: "text", Path: "path", dict: "mapping"}
_WORDS |= {list: "list", Prior: "prior", ForwardModel: "model"}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: str
    """As YAML; `required` if there is none, and empty if the description tells."""
    description: str
    groups: list[Any]
    """The models that a mapping in its type stands for."""


def catalog() -> dict[str, dict[str, Any]]:
    """Each plugin's components, in the order of a run. All but stages have their kind in their name: `prior.tv`."""
    plugins = {
        getattr(plugin, "__name__", type(plugin).__name__).rpartition(".")[2]: {
            prefix + name: component
            for kind, prefix in _PREFIXES.items()
            for name, component in registry.components(kind).items()
            if component in offered
        }
        for plugin in registry.installed()
        for offered in registry.hooks([plugin]).tomoloom_components()
    }
    return {name: plugins[name] for name in (*_FIRST, *plugins) if plugins.get(name)}


def parameters(component: type) -> Iterator[Parameter]:
    for name, field in getattr(component, "model_fields", {}).items():
        groups: list[type[BaseModel]] = []
        words = _type_text(Annotated[field.annotation, field], groups)
        yield Parameter(name, words, _default_text(field), descriptions(component).get(name, ""), groups)


@cache
def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The docstrings under its fields. Pydantic would read them for all models at every start, which takes 0.4 s."""
    found = {name: text for base in reversed(model.__mro__) for name, text in _docstrings(base).items()}
    return found | {name: field.description for name, field in model.model_fields.items() if field.description}


def summary(component: type) -> str:
    """Its docstring. A reader without one has its module's, and its files' endings follow."""
    text = component.__doc__ or (issubclass(component, Reader) and sys.modules[component.__module__].__doc__) or ""
    endings = ", ".join(f"`{suffix}`" for suffix in getattr(component, "suffixes", ()))
    return inspect.cleandoc(text) + f"\n\nFiles: {endings}." * bool(endings)


def markdown() -> str:
    """The whole reference as a page. A group of parameters is explained where it is first used."""
    titles: dict[type, str] = {}

    def section(title: str, component: type, level: int) -> Iterator[str]:
        yield from filter(None, [f"{'#' * level} {title}", summary(component)])
        rows, new = [], []
        for item in parameters(component):
            kind = item.type
            for group in item.groups:
                if group not in titles:
                    titles[group] = item.name if component is Outline else f"{title}.{item.name}"
                    new.append(group)
                kind = re.sub(r"(?<!\[)(mappings?)", rf"[\1](#{titles[group].replace('.', '')})", kind, count=1)
            default = item.default if item.default in ("", "required") else f"`{item.default}`"
            cells = f"`{item.name}`", kind, default, item.description
            rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        if rows:
            yield "\n".join(["| Parameter | Type | Default | Meaning |", "|---|---|---|---|", *rows])
        for group in new:
            yield from section(titles[group], group, min(level + 1, 4))

    parts = [
        "# Stage reference",
        "`tomoloom stages --markdown` prints this page, and `tomoloom stages NAME` one entry.",
    ]
    parts += section("The experiment file", Outline, 2)
    for plugin, components in catalog().items():
        links = (f"[`{name}`](#{name.replace('.', '')})" for name in components)
        parts += [f"## {plugin.capitalize()} plugin", ", ".join(links)]
        parts += [part for name, component in components.items() for part in section(name, component, 3)]
    return "\n\n".join(parts)


@cache
def _docstrings(model: type) -> dict[str, str]:
    if not issubclass(model, BaseModel) or not model.model_fields:
        return {}
    try:
        (definition,) = ast.parse(dedent(inspect.getsource(model))).body
    except (OSError, TypeError, SyntaxError):  # as for a class in a notebook
        return {}
    found = {}
    for pair in pairwise(definition.body):  # type: ignore[attr-defined]
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _type_text(form: Any, groups: list[type[BaseModel]]) -> str:
    origin, parts = get_origin(form), [part for part in get_args(form) if part is not NoneType]
    if origin is Annotated:
        limits = [limit for note in parts[1:] for limit in getattr(note, "metadata", [note])]
        bounds = [f"{sign} {getattr(at, key):g}" for at in limits for key, sign in _BOUNDS.items() if hasattr(at, key)]
        return f"{_type_text(parts[0], groups)} {', '.join(bounds)}".strip()
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in parts)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_type_text(part, groups) for part in parts))
    if origin in (list, tuple):
        count = f"{len(parts)} " if origin is tuple and ... not in parts else ""
        return f"list of {count}{_plural(_type_text(parts[0], groups))}"
    if origin is dict:
        return f"named {_plural(_type_text(parts[1], groups))}"
    if form not in _WORDS and inspect.isclass(form) and issubclass(form, BaseModel):
        groups.append(form)
        return "mapping"
    return _WORDS.get(form, "value")


def _plural(words: str) -> str:
    return re.sub(r"^(\w+)", r"\1s", words)


def _default_text(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default is None or isinstance(default, BaseModel) else json.dumps(default, default=_named).strip('"')


def _named(value: Any) -> Any:
    return value.name if isinstance(value, Prior) else to_jsonable_python(value)
