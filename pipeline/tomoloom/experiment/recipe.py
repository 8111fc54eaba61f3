"""An experiment file, validated and turned into steps."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tomoloom.base.errors import FileFault, InputError
from tomoloom.base.text import suggestion
from tomoloom.experiment.changes import Change, Key, assign, changed, changes_to, copied, key_of, parse_setting
from tomoloom.experiment.document import Document
from tomoloom.experiment.drafts import Draft, drafts_of, in_place_of
from tomoloom.experiment.outline import Keep, Outline
from tomoloom.experiment.triggers import Watch
from tomoloom.operators.backend import Preference
from tomoloom.plugin.aliases import alias_of, in_message
from tomoloom.plugin.params import Found, Place
from tomoloom.plugin.stage import Stage

MOST_CASES = 10_000  # a plain choice; docs/limits.md states it
Source = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class Step:
    id: str
    stage: Stage
    parent: str | None
    """The step whose scene this one continues."""
    place: Place
    title: str = ""
    """What messages call it, if not by its id."""
    uses: Mapping[str, str] = field(default_factory=dict)
    """The steps that its stage looks at: for each id as it is written, the one in this experiment."""


@dataclass(frozen=True)
class Experiment:
    name: str
    seed: int
    backend: Preference
    steps: list[Step]
    document: Document
    is_preview: bool = False
    about: Mapping[str, str] = field(default_factory=dict)
    keep: Keep = "results"

    def fault(self, step: Step, cause: Exception) -> InputError:
        """It points at the step's line, unless a file that the step reads is at fault."""
        message = in_message(str(cause), step.stage)
        if isinstance(cause, FileFault):
            return InputError(message)
        return self.document.fault(step.place, f"{_title(step)}: {message}")

    def failure(self, step: Step, cause: Exception) -> InputError:
        """Of a step that passed its check, and then failed on the values of a scan. It points at that scan."""
        reader = self._reader_before(step)
        if reader is None or isinstance(cause, FileFault) or step.stage.targets(Path()):
            return self.fault(step, cause)
        path = getattr(reader.stage, "path", reader.id)
        scan = ", ".join(map(str, path)) if isinstance(path, list) else path
        message = in_message(f"{scan}: {_title(step)}: {cause}", step.stage)
        return InputError(in_message(message, reader.stage))

    def _reader_before(self, step: Step) -> Step | None:
        by_id = {other.id: other for other in self.steps}
        while step.parent:
            step = by_id[step.parent]
            if step.stage.reads_scans:
                return step
        return None


def _title(step: Step) -> str:
    return step.title or f"step `{step.id}`"


def load(source: Source, settings: Iterable[str] = ()) -> Experiment:
    """The steps as they are written, whatever a sweep would change."""
    return Recipe(source, settings).experiment()


class Recipe:
    """A file or a mapping, from which each case of a sweep and each arriving scan gets its experiment.

    A setting is `STEP.PARAM=VALUE`, or sets what stands beside `steps`, as in `seed=3`.
    """

    def __init__(self, source: Source | Document, settings: Iterable[str] = ()) -> None:
        self.document = _document_of(source)
        if not isinstance(self.document.content, dict):
            raise self.document.fault((), "an experiment is a mapping with a list of `steps:`")
        self.settings = dict(map(parse_setting, settings))
        self.outline = self._outline()
        file_name = self.document.path.stem if self.document.path else "experiment"
        self.name = self.outline.name or file_name
        self.former_scans: list[str] = []
        """If it repeats a result: the digests of the scans that the result was made from."""
        self.require_few(self._listed_cases())  # before the plugins are loaded, which takes time
        self.drafts = drafts_of(self.document, self.outline.steps)

    @property
    def step_settings(self) -> dict[Key, Change]:
        return {key: change for key, change in self.settings.items() if key[0] not in Outline.model_fields}

    def experiment(self, changes: Mapping[Key, Change] | None = None) -> Experiment:
        """`changes` are the choices of one case."""
        changes = self.step_settings | dict(changes or {})
        seed = self._overall("seed", changes.pop(("seed",), None))
        backend = self._overall("backend", changes.pop(("backend",), None))
        self._require_known_steps(changes)
        steps: list[Step] = []
        for draft, parent in self.chain(changes):
            stage = self._stage(draft, changes_to(draft.id, changes))
            steps.append(Step(draft.id, stage, parent, draft.place, uses=self._uses(draft, stage, steps)))
        if not steps:
            raise self.document.fault(("sweep",), "its choices leave out every step")
        return Experiment(
            self.name, seed, backend, steps, self.document, about=self.outline.about, keep=self.outline.keep
        )

    def chain(self, changes: Mapping[Key, Change]) -> Iterator[tuple[Draft, str | None]]:
        """Each step and its parent's id, after the changes that put other stages, or none, in a step's place."""
        ends: dict[str | None, str | None] = {None: None}  # for each written step, the last one that stands for it
        for id, written in self.drafts.items():
            swap = changes.get((id,))
            drafts = in_place_of(written, swap, self.document, self.drafts) if swap else [written]
            last = ends[written.parent]
            for draft in drafts:
                yield draft, last
                last = draft.id
            ends[id] = last

    @property
    def awaited(self) -> Watch | None:
        """The watch, if a step that reads scans can get its path from nothing else."""
        changed_keys = {*self.settings, *map(key_of, self.outline.sweep or ())}
        for draft in self._reads():
            if "path" not in draft.params and (draft.id, "path") not in changed_keys:
                return self.outline.watch
        return None

    def reading(self, scan: Path, name: str = "") -> "Recipe":
        """With a scan for each step that reads scans and has no path, or else for the first that reads any."""
        reads = self._reads()
        if not reads:
            raise self.document.fault(("watch",), "`watch` needs a `read` step to give its scans to")
        takers = [draft for draft in reads if "path" not in draft.params] or reads[:1]
        recipe = copy(self)
        if name:
            recipe.name = f"{self.name}: {alias_of(scan) or name}"
        recipe.settings = self.settings | {(draft.id, "path"): Change(Found(scan)) for draft in takers}
        return recipe

    def require_few(self, cases: int) -> None:
        if cases > MOST_CASES:
            raise self.document.fault(
                ("sweep",), f"the sweep has more than {MOST_CASES:,} cases: split it, or give fewer choices"
            )

    def _outline(self) -> Outline:
        """The settings for what stands beside `steps` go into the document first."""
        for key, change in self.settings.items():
            if key[0] == "sweep" and len(key) > 1:  # the name of an axis has dots of its own
                assign(self.document.content, ("sweep", ".".join(key[1:])), change.value)
            elif key[0] in Outline.model_fields:
                assign(self.document.content, key, change.value)
        return self.document.validated(Outline, self.document.content)

    def _listed_cases(self) -> int:
        """The cases that the sweep's lists make. Ranges and patterns add more."""
        count = 1
        for axis, choices in (self.outline.sweep or {}).items():
            if isinstance(choices, list) and key_of(axis) not in self.settings:
                count *= len(choices)
        return count

    def _reads(self) -> list[Draft]:
        return [draft for draft in self.drafts.values() if draft.stage.reads_scans]

    def _overall(self, name: str, change: Change | None) -> Any:
        """The seed or the back end, which a case may change."""
        outline = self.outline
        if change:
            outline = self.document.validated(Outline, {"steps": [None], name: change.value}, change.place)
        return getattr(outline, name)

    def _require_known_steps(self, changes: Mapping[Key, Change]) -> None:
        for key, change in changes.items():
            if key[0] not in self.drafts:
                fault = f"{'.'.join(key)}: there is no step `{key[0]}`. {suggestion(key[0], [*self.drafts, 'seed'])}"
                raise self.document.fault(change.place, fault) if change.place else InputError(f"--set {fault}")

    def _uses(self, draft: Draft, stage: Stage, earlier: list[Step]) -> dict[str, str]:
        ids = [step.id for step in earlier]
        for id in stage.steps_used():
            if id not in ids:
                advice = f"{suggestion(id, ids)} For a file or folder, write ./{id}"
                raise self.document.fault(draft.place, f"step `{draft.id}`: `{id}` names no earlier step. {advice}")
        return {id: id for id in stage.steps_used()}

    def _stage(self, draft: Draft, changes: dict[Key, Change]) -> Stage:
        params = changed(draft.params, changes)
        places = {key: change.place for key, change in changes.items() if change.place}
        return self.document.validated(draft.stage, params, draft.place, f"step `{draft.id}`: ", places)


def _document_of(source: Source | Document) -> Document:
    if isinstance(source, Document):
        return source
    if isinstance(source, Mapping):
        return Document(copied(dict(source)))
    return Document.read(Path(source).expanduser())
