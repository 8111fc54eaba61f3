"""Finds stages and other components through the `tomoloom` entry points. Built-ins come the same way as any other."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import Distribution, EntryPoints, entry_points
from inspect import get_annotations
from itertools import chain
from typing import Any, TypeVar

import pluggy
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from tomoloom.base.errors import InputError
from tomoloom.base.text import suggestion

hookspec = pluggy.HookspecMarker("tomoloom")
hookimpl = pluggy.HookimplMarker("tomoloom")
"""The decorator that marks a function as a hook, such as `tomoloom_components`."""
T = TypeVar("T")
_registered: dict[tuple[type, str], Any] = {}
"""What `register` has added, by kind and name."""


class Hooks:
    @hookspec
    def tomoloom_components(self) -> list[type]:  # type: ignore[empty-body]
        """The stages, readers, priors, algorithms and other components that a plugin adds."""

    @hookspec
    def tomoloom_progress(self, step: str, done: int, total: int) -> None:
        """A pass of a step has finished `done` of its blocks."""

    @hookspec
    def tomoloom_step_finished(self, step: str, seconds: float, cached: bool) -> None:
        """A step's result is in the store."""


def hooks(plugins: Iterable[Any]) -> Any:
    """An object with the methods of `Hooks`. Each calls all of these plugins that have it."""
    manager = pluggy.PluginManager("tomoloom")
    manager.add_hookspecs(Hooks)
    for plugin in plugins:
        manager.register(plugin)
    return manager.hook


@cache
def _entry_points() -> EntryPoints:
    """Finding them reads the metadata of every installed package."""
    return entry_points(group="tomoloom")


def distributions() -> set[Distribution]:
    """The installed packages that bring a plugin, ours among them."""
    return {entry.dist for entry in _entry_points() if entry.dist}


@cache
def installed() -> tuple[Any, ...]:
    """The plugins that load. One that does not is reported, and the rest still work."""
    plugins = []
    for entry in _entry_points():
        try:
            plugin = entry.load()
            hooks([plugin]).tomoloom_components()
            plugins.append(plugin)
        except Exception as failure:
            warnings.warn(f"the plugin {entry.value} failed to load: {failure!r}", stacklevel=1)
    return tuple(plugins)


@cache
def _components_hook(plugins: tuple[Any, ...]) -> Any:
    """Only the hook is cached. Its answer changes when a plugin is reloaded."""
    return hooks(plugins).tomoloom_components


def register(component: type[T]) -> type[T]:
    """Add a stage or another component to this process, as in a notebook. Doing so again replaces it."""
    kind = _kind_of(component)
    name = getattr(component, "name", None)
    if not isinstance(name, str):
        raise InputError(f'{component.__name__} needs a line such as `name = "mine"`, with no annotation')
    if (kind, name) not in _registered and (other := components(kind).get(name)):
        raise InputError(f"{other.__module__} has a `{name}` already: give {component.__name__} another name")
    _registered[kind, name] = component
    return component


def _kind_of(component: Any) -> type[Any]:
    """The most basic of its classes that declares a `name`, such as Stage or Prior."""
    for base in reversed(getattr(component, "__mro__", ())):
        if "name" in get_annotations(base):
            return base
    kinds = "Stage, Prior, Algorithm, ForwardModel, Network or Reader"
    raise InputError(f"register takes a subclass of {kinds}, not {component!r}")


def components(kind: type[T]) -> dict[str, type[T]]:
    """The installed and the registered subclasses of `kind`, by name."""
    by_plugin = _components_hook(installed())()
    found: dict[str, type[T]] = {}
    for component in chain(*by_plugin, _registered.values()):
        if not issubclass(component, kind):
            continue
        name = component.name
        first = found.setdefault(name, component)
        if first is not component:
            owners = f"{first.__module__} and {component.__module__}"
            raise InputError(f"{owners} both register `{name}`: uninstall or rename one")
    return found


def by_name(kind: Any, noun: str, example: str, given: Any, context: Any) -> Any:
    """A component of this kind from its name, or from its name with its parameters.

    `noun` and `example` are for the messages, and `context` is that of the validation that asks.
    """
    if isinstance(given, kind):
        return given
    entry = given if isinstance(given, Mapping) else {str(given): None}
    if len(entry) != 1:
        raise ValueError(f"expected the {noun}'s name, or its name with its parameters, as in {example}")
    ((name, parameters),) = entry.items()
    known = components(kind)
    if name not in known:
        advice = "One of your own needs `@tomoloom.register`, or an entry point."
        raise ValueError(f"there is no {noun} `{name}`. {suggestion(name, sorted(known))} {advice}")
    return known[name].model_validate(parameters or {}, context=context)


def read_by_name(kind: type, noun: str, example: str) -> PlainValidator:
    """The annotation for a parameter that takes a component. `noun` and `example` are for the messages."""

    def validate(given: Any, info: ValidationInfo) -> Any:
        return by_name(kind, noun, example, given, info.context)

    return PlainValidator(validate)


WRITTEN_BY_NAME = PlainSerializer(lambda component: {component.name: component.model_dump(mode="json")})
