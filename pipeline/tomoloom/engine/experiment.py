"""An experiment file, validated and turned into steps."""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from tomoloom.engine.cluster import Cluster
from tomoloom.engine.document import Document
from tomoloom.engine.params import Found, Params, Place, Typed, suggestion
from tomoloom.engine.registry import components
from tomoloom.engine.stage import Stage
from tomoloom.engine.triggers import Schedule, Watch
from tomoloom.operators.backend import Preference
from tomoloom.operators.base import InputError

MOST_CASES = 10_000
Source = str | Path | Mapping[str, Any]
Key = tuple[str, ...]
"""What a setting or a sweep changes: a step's id and the way to a parameter, an id alone, or `seed`."""


class Outline(Params):
    """A tomoloom experiment."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    """By default, the file's."""
    seed: int = Field(0, ge=0)
    """Decides all that is random."""
    backend: Preference = "auto"
    """What projects: `auto` takes ASTRA if there is a GPU."""
    steps: list[Any] = Field(min_length=1)
    """Stages, each as a bare name or with its parameters."""
    sweep: dict[str, Any] | None = None
    """Choices for STEP.PARAM, `seed`, `backend` or a whole STEP. Every combination runs."""
    parallel_cases: int | None = Field(None, ge=1)
    """The most cases of a sweep that run at once; by default, one for each core."""
    schedule: Schedule | None = None
    """When `tomoloom serve` runs the experiment."""
    watch: Watch | None = None
    """Where `tomoloom serve` finds scans for `read`."""
    cluster: Cluster | None = None
    """Workers to start for the run, unless --scheduler is given."""


@dataclass(frozen=True)
class Change:
    value: Any
    place: Place = ()
    """Where the file gives it, if it does."""


@dataclass(frozen=True)
class Step:
    id: str
    stage: Stage
    parent: str | None
    """The step whose scene this one continues."""
    place: Place
    title: str = ""
    """What messages call it, if not by its id."""


@dataclass(frozen=True)
class Experiment:
    name: str
    seed: int
    backend: Preference
    steps: list[Step]
    document: Document
    is_preview: bool = False

    def previewed(self) -> "Experiment":
        steps = [replace(step, stage=step.stage.previewed()) for step in self.steps]
        return replace(self, name=f"{self.name} (preview)", steps=steps, is_preview=True)

    def fault(self, step: Step, cause: Exception) -> InputError:
        return self.document.fault(step.place, f"{step.title or f'step `{step.id}`'}: {cause}")


@dataclass(frozen=True)
class Draft:
    """A step whose parameters are not yet validated."""

    id: str
    name: str
    params: dict[str, Any] = field(repr=False)
    parent: str | None
    place: Place


def load(source: Source, settings: Iterable[str] = ()) -> Experiment:
    """The steps as they are written, whatever a sweep would change."""
    return Recipe(source, settings).experiment()


def key_of(text: str) -> Key:
    return tuple(text.strip().split("."))


def folder_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name).encode()[:100].decode(errors="ignore").strip("_") or "_"


class Recipe:
    """A file or a mapping, from which each case of a sweep and each arriving scan gets its experiment.

    A setting is `STEP.PARAM=VALUE`, or sets what stands beside `steps`, as in `seed=3`.
    """

    def __init__(self, source: Source, settings: Iterable[str] = ()) -> None:
        given = isinstance(source, Mapping)
        self.document = Document(deepcopy(dict(source))) if given else Document.read(Path(source).expanduser())  # type: ignore[arg-type]
        if not isinstance(self.document.content, dict):
            raise self.document.fault((), "an experiment is a mapping with a list of `steps:`")
        self.settings = {key: Change(value) for key, value in map(_parse_setting, settings)}
        for key, change in self.settings.items():
            if key[0] in Outline.model_fields:
                way = ("sweep", ".".join(key[1:])) if key[0] == "sweep" and key[1:] else key
                _assign(self.document.content, way, change.value)
        self.outline = self.document.validated(Outline, self.document.content)
        self.name = self.outline.name or (self.document.path.stem if self.document.path else "experiment")
        free = (choices for axis, choices in (self.outline.sweep or {}).items() if key_of(axis) not in self.settings)
        self.require_few(prod(len(choices) for choices in free if isinstance(choices, list)))  # before the plugins load
        self._stages = components(Stage)
        self.drafts = self._drafts()

    def experiment(self, changes: Mapping[Key, Change] | None = None) -> Experiment:
        changes = dict(changes or {})
        seed, backend = self._overall("seed", changes), self._overall("backend", changes)
        changes = {key: change for key, change in self.settings.items() if key[0] not in Outline.model_fields} | changes
        for key, change in changes.items():
            if key[0] not in self.drafts:
                fault = f"{'.'.join(key)}: there is no step `{key[0]}`. {suggestion(key[0], [*self.drafts, 'seed'])}"
                raise self.document.fault(change.place, fault) if change.place else InputError(f"--set {fault}")
        steps: list[Step] = []
        ends: dict[str | None, str | None] = {None: None}  # a step that is left out ends where its parent does
        for id, written in self.drafts.items():
            ends[id] = ends[written.parent]
            for draft in self._replaced(written, changes[id,]) if (id,) in changes else [written]:
                own = {key[1:]: change for key, change in changes.items() if key[0] == draft.id and key[1:]}
                steps.append(Step(draft.id, self._stage(draft, own), ends[id], draft.place))
                ends[id] = draft.id
        if not steps:
            raise self.document.fault(("sweep",), "no step is left")
        return Experiment(self.name, seed, backend, steps, self.document)

    @property
    def awaited(self) -> Watch | None:
        """The watch, if a `read` step can get its path from nothing else."""
        given = {*self.settings, *map(key_of, self.outline.sweep or ())}
        reads = [draft for draft in self.drafts.values() if draft.name == "read"]
        lacking = any("path" not in draft.params and (draft.id, "path") not in given for draft in reads)
        return self.outline.watch if lacking else None

    def reading(self, scan: Path, name: str = "") -> "Recipe":
        """With a scan for each `read` step that has no path, or else for the first."""
        reads = [draft for draft in self.drafts.values() if draft.name == "read"]
        if not reads:
            raise self.document.fault(("watch",), "`watch` needs a `read` step to give its scans to")
        takers = [draft for draft in reads if "path" not in draft.params] or reads[:1]
        recipe = copy(self)
        recipe.name = f"{self.name}: {name}" if name else self.name
        recipe.settings = self.settings | {(draft.id, "path"): Change(Found(scan)) for draft in takers}
        return recipe

    def require_few(self, cases: int) -> None:
        if cases > MOST_CASES:
            raise self.document.fault(("sweep",), f"the sweep has more than {MOST_CASES:,} cases: split it, or thin it")

    def _overall(self, name: str, changes: dict[Key, Change]) -> Any:
        if not (change := changes.pop((name,), None)):
            return getattr(self.outline, name)
        return getattr(self.document.validated(Outline, {"steps": [None], name: change.value}, change.place), name)

    def _drafts(self) -> dict[str, Draft]:
        drafts: dict[str, Draft] = {}
        for index, entry in enumerate(self.outline.steps):
            name, params, labels = _parse_step(self.document, ("steps", index), entry, self._stages)
            place = ("steps", index, name)
            id = str(labels.get("id") or _free(name, drafts))
            parent = str(labels["from"]) if "from" in labels else next(reversed(drafts), None)
            if id in drafts:
                raise self.document.fault(place, f"two steps have the id `{id}`")
            if parent is not None and parent not in drafts:
                raise self.document.fault(
                    place, f"`from: {parent}` names no earlier step. {suggestion(parent, drafts)}"
                )
            drafts[id] = Draft(id, name, params, parent, place)
        return drafts

    def _replaced(self, written: Draft, change: Change) -> Iterator[Draft]:
        """One stage, several or none in the place of a step. The last takes its id."""
        chain, taken = stages_in(change.value), set(self.drafts)
        for number, entry in enumerate(chain, 1):
            name, params, labels = _parse_step(self.document, change.place, entry, self._stages)
            if "from" in labels:
                raise self.document.fault(change.place, f"`from` belongs on the step `{written.id}`, not on a choice")
            id = written.id if number == len(chain) else _free(f"{written.id}_{name}", taken)
            taken.add(id)
            yield Draft(id, name, written.params if entry == written.name else params, None, (*change.place, name))

    def _stage(self, draft: Draft, changes: dict[Key, Change]) -> Stage:
        params = deepcopy(draft.params)
        for key in sorted(changes, key=len):
            _assign(params, key, deepcopy(changes[key].value))
        moved = {key: change.place for key, change in changes.items() if change.place}
        return self.document.validated(self._stages[draft.name], params, draft.place, f"step `{draft.id}`: ", moved)


def stages_in(choice: Any) -> list[Any]:
    """The entries of a choice for a whole step."""
    return choice if isinstance(choice, list) else [] if choice in (None, "none") else [choice]


def _free(name: str, taken: Any) -> str:
    return next(id for number in count(1) if (id := name if number == 1 else f"{name}_{number}") not in taken)


def _parse_step(
    document: Document, place: Place, entry: Any, stages: Mapping[str, Any]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The stage's name, its parameters, and `id` and `from`, which may stand beside the name or under it."""
    entry = dict(entry) if isinstance(entry, Mapping) else {str(entry): None}
    labels = {key: entry.pop(key) for key in ("id", "from") if key in entry}
    if len(entry) != 1:
        found = ", ".join(map(str, entry)) or "none"
        raise document.fault(
            place, f"a step has one stage, but this has {found}: indent parameters under the stage's name"
        )
    ((name, params),) = entry.items()
    if name not in stages:
        advice = "Put a space after the colon." if ":" in str(name) else suggestion(name, sorted(stages))
        raise document.fault(place, f"there is no stage `{name}`. {advice}")
    if not isinstance(params, Mapping | None):
        example = next(iter(stages[name].model_fields), "name")
        raise document.fault(place, f"the parameters of `{name}` need names, as in {{{example}: {params}}}")
    params = dict(params or {})
    labels |= {key: params.pop(key) for key in ("id", "from") if key in params}
    return name, params, labels


def _parse_setting(setting: str) -> tuple[Key, Any]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting}: expected STEP.PARAM=VALUE")
    # A plain value stays text, which validation converts; so a file may be called 007 or hold a # or a colon.
    is_yaml = text[:1] in ("[", "{", "'", '"') or text == "null"
    value = Document.parse(text.encode(errors="replace"), f"--set {key}").content if is_yaml else text
    return key_of(key), _typed(value)


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return Typed(value) if isinstance(value, str) else value


def _assign(params: Any, keys: Key, value: Any) -> None:
    key: Any = keys[0]
    if isinstance(params, list):
        if not key.isdigit() or int(key) >= len(params):
            raise InputError(f"`{key}` is not a position in a list of {len(params)}")
        key = int(key)
    if len(keys) == 1:
        params[key] = value
        return
    inner = params[key] if isinstance(params, list) else params.get(key)
    params[key] = inner if isinstance(inner, dict | list) else {}
    _assign(params[key], keys[1:], value)
