"""One run: checked, computed under a lock on its folder, and reported."""

import errno
from collections.abc import Iterable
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
from tomoloom.experiment.recipe import Experiment, Recipe, Step
from tomoloom.plugin import registry
from tomoloom.results.summary import summarize
from tomoloom.store.chunks import Damaged
from tomoloom.store.entry import Entry
from tomoloom.store.exports import Destination
from tomoloom.store.folder import STORE, TABLE, claim, publish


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
        self.recipe, self.scheduler, self.memory = recipe, scheduler, parse_memory(memory)
        self.cluster = None if scheduler else recipe.outline.cluster
        if self.cluster:
            self.memory = self.cluster.budget(self.memory)
        self.out = Path(out or Path("results", folder_name(recipe.name))).expanduser().absolute()
        if preview:  # in a folder of its own, so that it never passes for the full result
            self.out /= "preview"
        self.experiment = self._expand(preview)
        self.forecasts = forecast(self.experiment, self.memory)
        self._check_targets()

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
        files = {file for step in self.experiment.steps for file in step.stage.files()[:1]}
        with connect(self.scheduler, self.cluster, self.out, files) as workers:
            if workers.memory < self.memory:
                forecast(self.experiment, workers.memory)
            with claim(self.out) as store:
                for table in filter(Destination(self.out, TABLE).is_current, self.out.glob("*.csv")):
                    table.unlink()  # of an earlier sweep, and not edited since
                restored = set()
                while True:
                    try:
                        return self._complete(store, workers, observers, call)
                    except Damaged as damage:
                        if (entry := Entry.holding(damage.path)) in restored:
                            raise
                        restored.add(entry)
                        entry.discard()

    def require_disk(self) -> None:
        if cause := shortfall(disk_bytes(self.forecasts, self.copies()), self.out / STORE):
            raise InputError(f"{self.experiment.name} cannot run: {cause}") from OSError(errno.ENOSPC, cause)

    def _expand(self, preview: bool) -> Experiment:
        experiment = self.recipe.experiment()
        return previewed(experiment) if preview else experiment

    def _writers(self) -> Iterable[tuple[Step, Path, Any]]:
        """Each step, the folder that it writes to, and what tells it from all other steps."""
        return [(step, self.out, step.id) for step in self.experiment.steps]

    def _check_targets(self) -> None:
        taken: dict[Path, Any] = {}
        for step, out, writer in self._writers():
            for target in step.stage.targets(out):
                try:
                    if taken.setdefault(target, writer) != writer or out.is_relative_to(target):
                        advice = (
                            "give it a path of its own" if out == self.out else "without a path, each case has its own"
                        )
                        raise InputError(f"{target} is the result folder or another step's file: {advice}")
                    Destination(self.out).require_free(target)
                except InputError as cause:
                    raise self.experiment.fault(step, cause) from None

    def _complete(self, store: Path, workers: Workers, observers: list[Any], call: Caller) -> dict[str, Any]:
        from tomoloom.report.page import render

        executor = Executor(store, workers, self.memory, registry.hooks(observers))
        outcomes = executor.run(self.experiment, self.out, call)
        summary = summarize(self.experiment, self.out, outcomes)
        publish(self.out, summary, render(summary, outcomes, self.memory))
        return summary
