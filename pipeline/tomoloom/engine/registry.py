"""Finds stages and readers through the `tomoloom` entry points. Built-ins come the same way as any other."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

import pluggy

from tomoloom.engine.params import suggestion
from tomoloom.operators.base import InputError

hookspec = pluggy.HookspecMarker("tomoloom")
hookimpl = pluggy.HookimplMarker("tomoloom")
T = TypeVar("T")


class Hooks:
    @hookspec
    def tomoloom_components(self) -> list[type]:  # type: ignore[empty-body]
        """The Stage and Reader classes that a plugin adds."""

    @hookspec
    def tomoloom_progress(self, step: str, done: int, total: int) -> None:
        """A pass of a step has finished `done` of its blocks."""

    @hookspec
    def tomoloom_step_finished(self, step: str, seconds: float, cached: bool) -> None:
        """A step's result is in the store."""


def hooks(plugins: Iterable[Any]) -> Any:
    manager = pluggy.PluginManager("tomoloom")
    manager.add_hookspecs(Hooks)
    for plugin in plugins:
        manager.register(plugin)
    return manager.hook


@cache
def installed() -> tuple[Any, ...]:
    """The plugins that load. One that does not is reported, and the rest still work."""
    plugins = []
    for entry in entry_points(group="tomoloom"):
        try:
            plugin = entry.load()
            hooks([plugin]).tomoloom_components()
            plugins.append(plugin)
        except Exception as failure:
            warnings.warn(f"the plugin {entry.value} failed to load: {failure!r}", stacklevel=1)
    return tuple(plugins)


@cache
def _offers(plugins: tuple[Any, ...]) -> Any:
    return hooks(plugins).tomoloom_components()


def components(kind: type[T]) -> dict[str, type[T]]:
    """The registered subclasses of `kind`, by name."""
    found: dict[str, type[T]] = {}
    for offered in _offers(installed()):
        for component in (component for component in offered if issubclass(component, kind)):
            if found.setdefault(component.name, component) is not component:
                owners = f"{found[component.name].__module__} and {component.__module__}"
                raise InputError(f"{owners} both register `{component.name}`: uninstall or rename one")
    return found


def by_name(kind: Any, noun: str, example: str, given: Any, context: Any) -> Any:
    """A component from its name, or from its name with its parameters."""
    if isinstance(given, kind):
        return given
    entry, known = given if isinstance(given, Mapping) else {str(given): None}, components(kind)
    if len(entry) != 1:
        raise ValueError(f"a {noun} is a name, or a name with its parameters, as in {example}")
    ((name, parameters),) = entry.items()
    if name not in known:
        raise ValueError(f"there is no {noun} `{name}`. {suggestion(name, sorted(known))}")
    return known[name].model_validate(parameters or {}, context=context)
