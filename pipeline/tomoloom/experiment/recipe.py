"""An experiment file, validated and turned into steps."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from tomoloom.base.errors import InputError
from tomoloom.base.text import suggestion
from tomoloom.experiment.changes import Change, Key, assign, key_of, parse_setting
from tomoloom.experiment.cluster_spec import Cluster
from tomoloom.experiment.document import Document
from tomoloom.experiment.drafts import Draft, drafts_of, in_place_of
from tomoloom.experiment.triggers import Schedule, Watch
from tomoloom.operators.backend import Preference
from tomoloom.plugin.params import Found, Params, Place
from tomoloom.plugin.stage import Stage

MOST_CASES = 10_000
Source = str | Path | Mapping[str, Any]


class Outline(Params):
    """What stands at the top of the file."""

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

    def fault(self, step: Step, cause: Exception) -> InputError:
        return self.document.fault(step.place, f"{step.title or f'step `{step.id}`'}: {cause}")


def load(source: Source, settings: Iterable[str] = ()) -> Experiment:
    """The steps as they are written, whatever a sweep would change."""
    return Recipe(source, settings).experiment()


class Recipe:
    """A file or a mapping, from which each case of a sweep and each arriving scan gets its experiment.

    A setting is `STEP.PARAM=VALUE`, or sets what stands beside `steps`, as in `seed=3`.
    """

    def __init__(self, source: Source, settings: Iterable[str] = ()) -> None:
        given = isinstance(source, Mapping)
        self.document = Document(deepcopy(dict(source))) if given else Document.read(Path(source).expanduser())  # type: ignore[arg-type]
        if not isinstance(self.document.content, dict):
            raise self.document.fault((), "an experiment is a mapping with a list of `steps:`")
        self.settings = dict(map(parse_setting, settings))
        for key, change in self.settings.items():
            if key[0] in Outline.model_fields:
                way = ("sweep", ".".join(key[1:])) if key[0] == "sweep" and key[1:] else key
                assign(self.document.content, way, change.value)
        self.outline = self.document.validated(Outline, self.document.content)
        self.name = self.outline.name or (self.document.path.stem if self.document.path else "experiment")
        free = (choices for axis, choices in (self.outline.sweep or {}).items() if key_of(axis) not in self.settings)
        self.require_few(prod(len(choices) for choices in free if isinstance(choices, list)))
        self.drafts = drafts_of(self.document, self.outline.steps)

    def experiment(self, changes: Mapping[Key, Change] | None = None) -> Experiment:
        changes = dict(changes or {})
        seed, backend = self._overall("seed", changes), self._overall("backend", changes)
        changes = {key: change for key, change in self.settings.items() if key[0] not in Outline.model_fields} | changes
        for key, change in changes.items():
            if key[0] not in self.drafts:
                fault = f"{'.'.join(key)}: there is no step `{key[0]}`. {suggestion(key[0], [*self.drafts, 'seed'])}"
                raise self.document.fault(change.place, fault) if change.place else InputError(f"--set {fault}")
        steps = []
        for draft, parent in self.chain(changes):
            own = {key[1:]: change for key, change in changes.items() if key[0] == draft.id and key[1:]}
            steps.append(Step(draft.id, self._stage(draft, own), parent, draft.place))
        if not steps:
            raise self.document.fault(("sweep",), "no step is left")
        return Experiment(self.name, seed, backend, steps, self.document)

    def chain(self, changes: Mapping[Key, Change]) -> Iterator[tuple[Draft, str | None]]:
        """Each step and its parent's id, after the changes that put other stages, or none, in a step's place."""
        ends: dict[str | None, str | None] = {None: None}  # a step that is left out ends where its parent does
        for id, written in self.drafts.items():
            ends[id] = ends[written.parent]
            swap = changes.get((id,))
            for draft in in_place_of(written, swap, self.document, self.drafts) if swap else [written]:
                yield draft, ends[id]
                ends[id] = draft.id

    @property
    def awaited(self) -> Watch | None:
        """The watch, if a `read` step can get its path from nothing else."""
        given = {*self.settings, *map(key_of, self.outline.sweep or ())}
        lacking = any("path" not in draft.params and (draft.id, "path") not in given for draft in self._reads())
        return self.outline.watch if lacking else None

    def reading(self, scan: Path, name: str = "") -> "Recipe":
        """With a scan for each `read` step that has no path, or else for the first."""
        if not (reads := self._reads()):
            raise self.document.fault(("watch",), "`watch` needs a `read` step to give its scans to")
        takers = [draft for draft in reads if "path" not in draft.params] or reads[:1]
        recipe = copy(self)
        recipe.name = f"{self.name}: {name}" if name else self.name
        recipe.settings = self.settings | {(draft.id, "path"): Change(Found(scan)) for draft in takers}
        return recipe

    def require_few(self, cases: int) -> None:
        if cases > MOST_CASES:
            raise self.document.fault(("sweep",), f"the sweep has more than {MOST_CASES:,} cases: split it, or thin it")

    def _reads(self) -> list[Draft]:
        return [draft for draft in self.drafts.values() if draft.stage.reads_scans]

    def _overall(self, name: str, changes: dict[Key, Change]) -> Any:
        if not (change := changes.pop((name,), None)):
            return getattr(self.outline, name)
        return getattr(self.document.validated(Outline, {"steps": [None], name: change.value}, change.place), name)

    def _stage(self, draft: Draft, changes: dict[Key, Change]) -> Stage:
        params = deepcopy(draft.params)
        for key in sorted(changes, key=len):
            assign(params, key, deepcopy(changes[key].value))
        moved = {key: change.place for key, change in changes.items() if change.place}
        return self.document.validated(draft.stage, params, draft.place, f"step `{draft.id}`: ", moved)
