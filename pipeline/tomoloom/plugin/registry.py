"""Finds stages and other components through the `tomoloom` entry points. Built-ins come the same way as any other."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import entry_points
from inspect import get_annotations
from itertools import chain
from typing import Any, TypeVar

import pluggy

from tomoloom.base.errors import InputError
from tomoloom.base.text import suggestion

hookspec = pluggy.HookspecMarker("tomoloom")
hookimpl = pluggy.HookimplMarker("tomoloom")
T = TypeVar("T")
_registered: dict[tuple[type, str], Any] = {}


class Hooks:
    @hookspec
    def tomoloom_components(self) -> list[type]:  # type: ignore[empty-body]
        """The stages, readers, priors and forward models that a plugin adds."""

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
    """The hook and not its answer, which changes when a plugin is reloaded."""
    return hooks(plugins).tomoloom_components


def register(component: type[T]) -> type[T]:
    """Add a stage, prior, model or reader to this process, as in a notebook. Doing so again replaces it."""
    kinds = [base for base in getattr(component, "__mro__", ()) if "name" in get_annotations(base)]
    if not kinds:
        raise InputError(f"register takes a subclass of Stage, Prior, ForwardModel or Reader, not {component!r}")
    if not isinstance(name := getattr(component, "name", None), str):
        raise InputError(f'{component.__name__} needs a line such as `name = "mine"`, with no annotation')
    if (kinds[-1], name) not in _registered and (other := components(kinds[-1]).get(name)):
        raise InputError(f"{other.__module__} has a `{name}` already: give {component.__name__} another name")
    _registered[kinds[-1], name] = component
    return component


def offered() -> list[Any]:
    """The components of all kinds."""
    return [*chain.from_iterable(_offers(installed())()), *_registered.values()]


def components(kind: type[T]) -> dict[str, type[T]]:
    """The registered subclasses of `kind`, by name."""
    found: dict[str, type[T]] = {}
    for component in (component for component in offered() if issubclass(component, kind)):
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
        own = "One of your own needs `@tomoloom.register`, or an entry point."
        raise ValueError(f"there is no {noun} `{name}`. {suggestion(name, sorted(known))} {own}")
    return known[name].model_validate(parameters or {}, context=context)
