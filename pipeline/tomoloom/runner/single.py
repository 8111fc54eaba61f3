"""One run: checked, computed under a lock on its folder, and reported."""

import errno
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from tomoloom.base.errors import InputError
from tomoloom.base.memory import parse_memory
from tomoloom.base.text import folder_name
from tomoloom.cluster.connecting import connect
from tomoloom.cluster.workers import Workers
from tomoloom.execution.executor import Caller, Executor, directly
from tomoloom.execution.plan import disk_bytes, forecast, shortfall
from tomoloom.execution.preview import previewed
from tomoloom.experiment.as_run import as_yaml
from tomoloom.experiment.recipe import Experiment, Recipe, Step
from tomoloom.plugin import registry
from tomoloom.plugin.params import require_local
from tomoloom.results.summary import summarize
from tomoloom.store.chunks import Damaged
from tomoloom.store.entry import Entry
from tomoloom.store.exports import Destination
from tomoloom.store.folder import ARRAYS, STORE, claim, publish
from tomoloom.store.history import make_room
from tomoloom.store.keys import files_read
from tomoloom.store.pruning import needed_by_earlier
from tomoloom.store.sources import Digests, Snapshot


class Run:
    """An experiment that has been checked, and the place and means to run it."""

    def __init__(
        self,
        recipe: Recipe,
        out: str | Path | None = None,
        memory: str | int | None = None,
        scheduler: str | None = None,
        preview: bool = False,
    ) -> None:
        self.recipe = recipe
        self.scheduler = scheduler
        self.cluster = None if scheduler else recipe.outline.cluster
        self.memory = parse_memory(memory)
        if self.cluster:
            self.memory = self.cluster.budget(self.memory)
        require_local(out or "")
        self.out = Path(out or Path("results", folder_name(recipe.name))).expanduser().absolute()
        preview = preview or recipe.outline.preview
        if preview:  # in a folder of its own, so that it never passes for the full result
            self.out /= "preview"
        recipe.document.paths.for_arrays = self.out / ARRAYS
        self.digests = Digests(self.out / STORE / "digests")
        self.experiment = self._expand(preview)
        self.forecasts = forecast(self.experiment, self.memory)
        self._check_targets()
        # Their headers have been read by now, so from here on they must not change.
        self._inputs = {step.id: Snapshot.of(files_read(step.stage)) for step in self.experiment.steps}
        self._notes: list[str] = []

    @property
    def peak_bytes(self) -> int:
        return max(item.memory_bytes for item in self.forecasts)

    def copies(self) -> list[int]:
        """How often each forecast step is computed."""
        return [1] * len(self.forecasts)

    def execute(self, observers: Iterable[Any] = (), call: Caller = directly) -> dict[str, Any]:
        """Run the steps, each through `call`, and return the summary."""
        observers = [*registry.installed(), *observers]
        self.require_disk()
        one_of_each = {files.paths[0] for files in self._inputs.values() if files.paths}
        with connect(self.scheduler, self.cluster, self.out, one_of_each) as workers:
            if workers.memory < self.memory:
                forecast(self.experiment, workers.memory)
            with claim(self.out) as store:
                self._make_room()
                return self._complete_despite_damage(store, workers, observers, call)

    def require_disk(self) -> None:
        if cause := shortfall(disk_bytes(self.forecasts, self.copies()), self.out / STORE):
            raise InputError(f"{self.experiment.name} cannot run: {cause}") from OSError(errno.ENOSPC, cause)

    def _make_room(self) -> None:
        for files in self._inputs.values():
            files.require_unwritten()
        inputs = {path for files in self._inputs.values() for path in files.paths}
        self._notes = make_room(self.out, self._scan_digests, self._targets(), inputs)
        if self.recipe.former_scans and not self._scan_digests() <= set(self.recipe.former_scans):
            self._notes.append("This run has read another scan than the run that it repeats.")

    def _scan_digests(self) -> set[str]:
        scans = [self._inputs[step.id] for step in self.experiment.steps if step.stage.reads_scans]
        return {self.digests.of(scan.require_unwritten()) for scan in scans}

    def _executor(self, store: Path, workers: Workers, memory: int, observers: list[Any]) -> Executor:
        checked = {file: write for files in self._inputs.values() for file, write in files.writes.items()}
        for target in self._targets():  # a step may read what an earlier one writes
            checked.pop(target, None)
        return Executor(store, self.digests, workers, memory, registry.hooks(observers), checked)

    def _drop_unkept(self, executor: Executor) -> None:
        """What the folder's earlier results hold stays."""
        try:
            spared = needed_by_earlier(self.out)
        except InputError:  # one of them cannot be read, so nothing is known to be spare
            return
        executor.drop_unkept(spared)

    def _targets(self) -> set[Path]:
        targets = (target for step, out, _ in self._writers() for target in step.stage.targets(out))
        return {target for target in targets if isinstance(target, Path)}

    def _expand(self, preview: bool) -> Experiment:
        experiment = self.recipe.experiment()
        return previewed(experiment) if preview else experiment

    def _writers(self) -> Iterable[tuple[Step, Path, Any]]:
        """Each step, the folder that it writes to, and what tells it from all other steps."""
        return [(step, self.out, step.id) for step in self.experiment.steps]

    def _check_targets(self) -> None:
        taken: dict[Path, Any] = {}
        for step, out, writer in self._writers():
            advice = "give it a path of its own" if out == self.out else "without a path, each case has its own"
            for target in step.stage.targets(out):
                try:
                    if taken.setdefault(target, writer) != writer or out.is_relative_to(target):
                        raise InputError(f"{target} is the result folder or another step's file: {advice}")
                    Destination(self.out).require_free(target)
                except InputError as cause:
                    raise self.experiment.fault(step, cause) from None

    def _complete_despite_damage(
        self, store: Path, workers: Workers, observers: list[Any], call: Caller
    ) -> dict[str, Any]:
        """An entry of this store that turns out to be damaged is computed again, once."""
        restored = set()
        while True:
            try:
                return self._complete(store, workers, observers, call)
            except Damaged as damage:
                entry = Entry.holding(damage.path)
                if entry in restored or entry.folder != store:
                    raise
                restored.add(entry)
                entry.discard()

    def _complete(self, store: Path, workers: Workers, observers: list[Any], call: Caller) -> dict[str, Any]:
        from tomoloom.report.page import render

        executor = self._executor(store, workers, self.memory, observers)
        outcomes = executor.run(self.experiment, self.out, call)
        summary = summarize(self.experiment, self.out, outcomes)
        summary["notes"] += self._notes
        report = executor.restoring(partial(render, summary, outcomes, self.memory, self.out))
        self._drop_unkept(executor)
        publish(self.out, summary, report, as_yaml(self.recipe, self.experiment.is_preview))
        return summary
