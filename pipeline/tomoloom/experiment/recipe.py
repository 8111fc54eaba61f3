"""An experiment file, validated and turned into steps."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tomoloom.base.errors import FileFault, InputError
from tomoloom.base.text import suggestion
from tomoloom.experiment.changes import Change, Key, assign, changed, changes_to, copied, key_of, parse_setting
from tomoloom.experiment.cluster_spec import Cluster
from tomoloom.experiment.document import Document
from tomoloom.experiment.drafts import Draft, drafts_of, in_place_of
from tomoloom.experiment.triggers import Schedule, Watch
from tomoloom.operators.backend import Preference
from tomoloom.plugin.aliases import alias_of, in_message
from tomoloom.plugin.params import Found, Params, Place
from tomoloom.plugin.stage import Stage

MOST_CASES = 10_000  # a plain choice; docs/limits.md states it
Source = str | Path | Mapping[str, Any]
Keep = Literal["all", "results", "report"]


class Outline(Params):
    """What stands at the top of the file.

    **Sweeps.** Each key of `sweep` is an axis:

    - `STEP.PARAM`, such as `scan.geometry.angles_deg.count`, takes a list, or evenly spaced numbers as `{start: 30,
      step: 30, count: 4}`.
    - `seed` and `backend` take the same. `seed: {count: 20}` is 0 to 19.
    - `read.path`, or any other path, also takes patterns such as `scans/*.h5`, where `**` reaches into subfolders.
      Matches are in numeric order.
    - `STEP` takes entries as under `steps:`. A list is several stages in a row, and `null` leaves the step out. An `id`
      gives the choice its label. The bare name of the step's own stage keeps its parameters.

    `--set` narrows an axis to one choice, and `--set sweep=null` runs the steps as they are written. Cases share one
    process, and run side by side as far as `--memory` allows; `parallel_cases: 1` keeps their times fair. Each step of
    each case holds 30 kB until the report is written.

    All cases are checked before any runs. If one still fails, the others finish, the table gives its `error`, and the
    run ends with exit status 2. Such a sweep never has the verdict `pass`.

    | In a sweep's folder | Holds |
    |---|---|
    | `report.html` | The scores, the best setting, a chart of each value, up to 36 slices, and the cases |
    | `table.csv` | Each case's choices, verdict, values and seconds. Text like a formula starts with `'` |
    | `means.csv` | Each setting's means over seeds and input files, with their 90% intervals |
    | `differences.csv` | For each pair of methods, the mean difference over the same seeds and files |
    | `figures/` | The charts as SVG, and the central slices as PNG |
    | `cases/NUMBER-CHOICES/` | A result with its exports, and with its own report if there are up to 50 cases |
    | `summary.json` | `sweep`, `cases`, `tables`, the `values` of all cases, and the worst `verdict` |

    **About.** The values of `about` stay as they are written, so `007` is not 7. They come before what the scan's file
    says of the part, the operator and the settings.

    **Keep.** A scan is large from 16.8 million values, such as 256 views of 256 x 256 pixels.

    - `results` keeps volumes, tables, values and small scans. It keeps a large scan only if that took over a minute a
      gigabyte, or cannot be made again. A scan cannot be made again if its step does not work in blocks, or comes after
      an address, a DICOM path or a stage that a script or a notebook defines.
    - `all` keeps every array of every step. Use it if you will delete the scan, and still want its projections.
    - `report` keeps no volume. Another rule then costs nothing, but another threshold needs a new reconstruction.

    Changing `keep` computes only the steps whose arrays are now wanted. During a run, `read` leaves large uncompressed
    HDF5, `.npy` and raw files where they are, and copies others until the run ends. The corrections store only what
    they have found out, such as gains and stripes, and later steps get the corrected views computed on the way.

    **Backend.** ASTRA is installed by default on x86-64 Linux and Windows, and `auto` takes it when it finds a CUDA
    device. It must first agree within 5% with the CPU kernels on a small version of the geometry; if it does not, the
    CPU is used and the run says why.

    - ASTRA does the projections of iterative stages, and FDK's back-projection.
    - With the extra `gpu` (CuPy), FDK's filter and the iterates of 3D solves are on the GPU too, if they fit. That
      extra is for CUDA 12; with CUDA 13, install `cupy-cuda13x` instead.
    - The CPU always does `fbp` of a helix, of a parallel or fan beam, or with `method: hierarchical`. It also sets
      tilted views upright, and projects stacks of 8 or more fan-beam slices.

    ASTRA's two directions are not exact transposes. That costs `tv` no accuracy at a fitting weight, but with far too
    small a weight the two back ends fit the noise differently.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    """By default, the file's."""
    about: dict[str, str] = Field(default_factory=dict, json_schema_extra={"additionalProperties": True})
    """Text for the head of the report, such as the `part`, its `serial` and the `operator`."""
    seed: int = Field(0, ge=0)
    """Decides all that is random."""
    backend: Preference = "auto"
    """What projects: `auto` takes ASTRA if there is a GPU."""
    steps: list[Any] = Field(min_length=1)
    """Stages, each as a bare name or with its parameters."""
    keep: Keep = "results"
    """What stays in the result folder: `results` leaves out large scans that it can make again, `report` volumes."""
    sweep: dict[str, Any] | None = None
    """Choices for STEP.PARAM, `seed`, `backend` or a whole STEP. Every combination runs."""
    parallel_cases: int | None = Field(None, ge=1)
    """The most cases of a sweep that run at once; by default, one for each core."""
    preview: bool = False
    """Run on a few central slices, as --preview does."""
    schedule: Schedule | None = None
    """When `tomoloom serve` runs the experiment."""
    watch: Watch | None = None
    """Where `tomoloom serve` finds scans for `read`."""
    cluster: Cluster | None = None
    """Workers to start for the run, unless --scheduler is given."""

    @model_validator(mode="after")
    def _not_served_as_preview(self) -> Self:
        if self.preview and (self.schedule or self.watch):
            raise ValueError("a preview judges no whole part, so it takes no `schedule` or `watch`")
        return self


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
            raise self.document.fault(("sweep",), "no step is left")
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
            raise self.document.fault(("sweep",), f"the sweep has more than {MOST_CASES:,} cases: split it, or thin it")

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
