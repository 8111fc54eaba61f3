"""What `tomoloom serve` was asked to do, checked before anything starts."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tomoloom import InputError
from tomoloom.base.files import DRAFT
from tomoloom.base.memory import parse_memory
from tomoloom.base.text import folder_name, natural, printable
from tomoloom.experiment.recipe import Recipe
from tomoloom.experiment.sweep import expand
from tomoloom.runner import Run, prepare
from tomoloom.store.folder import is_ours
from tomoloom_flows.orchestration.settings import configure
from tomoloom_flows.orchestration.whole_scans import require_whole
from tomoloom_flows.records.index import INDEX, SPREADSHEET
from tomoloom_flows.records.retention import Retention
from tomoloom_flows.records.state import STATE
from tomoloom_flows.startup import importing
from tomoloom_flows.watching.arrivals import Arrivals

_OUR_FILES = re.compile(rf"index(-\d+)?\.(html|csv)|{re.escape(STATE)}|{re.escape(DRAFT)}.*")
_SAMPLES = 5  # that `check` tries; a plain choice


@dataclass(frozen=True)
class ServeOptions:
    files: list[Path]
    out: Path
    memory: str | None = None
    scheduler: str | None = None
    timeout: float = 60
    """The minutes that a run may go without progress."""
    notify: Path | None = None
    least_free_percent: float = 0
    retention: Retention = field(default_factory=Retention)

    @property
    def state(self) -> Path:
        return self.out / STATE

    def patience(self, recipe: Recipe) -> float:
        """In minutes. Jobs may first have to wait in a queue."""
        cluster = recipe.outline.cluster
        if cluster and cluster.kind != "local":
            return self.timeout + cluster.wait_minutes
        return self.timeout

    def results_test(self, experiments: Iterable[str]) -> Callable[[Path], bool]:
        """Gives a test of whether a path is among the service's own files, or is a folder that holds them."""
        out = self.out.resolve()
        folders = set(experiments)

        def is_result(path: Path) -> bool:
            if out.is_relative_to(path):
                return True
            if not path.is_relative_to(out):
                return False
            first = path.relative_to(out).parts[0]
            return first in folders or bool(_OUR_FILES.fullmatch(first))

        return is_result

    def recipes(self) -> dict[str, Recipe]:
        """By the name of their deployment, which is also that of their folder."""
        parse_memory(self.memory)
        self._require_no_foreign_index()
        recipes: dict[str, Recipe] = {}
        for recipe in map(Recipe, self.files):
            name = folder_name(recipe.name)
            fault = recipe.document.fault
            if name.lower() in map(str.lower, recipes):
                raise fault(("name",), f"two experiments are called {name}: give each a `name`")
            if not (recipe.outline.schedule or recipe.outline.watch):
                raise fault((), "to be served, an experiment needs `schedule:` or `watch:`")
            check_schedule(recipe)
            _check_steps(recipe)
            watch = recipe.outline.watch
            if watch and not watch.folder.is_dir():
                raise fault(("watch", "folder"), f"there is no folder {watch.folder}")
            if watch and watch.folder.resolve().is_relative_to((self.out / name).resolve()):
                raise fault(("watch",), f"results go to {self.out / name}: choose another --out")
            recipes[name] = recipe
        return recipes

    def _require_no_foreign_index(self) -> None:
        advice = "was not written by tomoloom: move it, or choose another --out"
        if (self.out / INDEX).exists() and not is_ours(self.out / INDEX):
            raise InputError(f"{self.out / INDEX} {advice}")
        if (self.out / SPREADSHEET).exists() and not self.state.exists():
            raise InputError(f"{self.out / SPREADSHEET} {advice}")


def check_schedule(recipe: Recipe) -> None:
    schedule = recipe.outline.schedule
    if schedule and schedule.cron is not None:
        configure()
        with importing():
            from tomoloom_flows.orchestration.schedules import require_valid_cron

            require_valid_cron(recipe, schedule)


def _check_steps(recipe: Recipe) -> None:
    """All that can be checked without a scan."""
    watch = recipe.outline.watch
    sample = recipe.reading(watch.folder) if watch else recipe
    experiment = expand(sample).tree if recipe.outline.sweep else sample.experiment()
    for step in experiment.steps if watch else ():
        if set(step.stage.targets(Path("one"))) & set(step.stage.targets(Path("other"))):
            raise experiment.fault(step, InputError("all scans would go to one path: without it, each has its own"))


def sample_run(recipe: Recipe, memory: str | None) -> Run | None:
    """For `check`: the run of one of the first scans that are already there. It raises if none of them would run."""
    _check_steps(recipe)
    watch = recipe.outline.watch
    if not watch or not watch.folder.is_dir():
        return None
    results = Path("results").resolve()
    faults = []
    for scan in sorted(Arrivals(watch, lambda path: path.is_relative_to(results)).scans(), key=natural)[:_SAMPLES]:
        path = watch.folder / scan
        try:
            run = prepare(recipe.reading(path, printable(scan)), memory=memory)
            require_whole(run, path)
        except InputError as fault:
            faults.append(fault)
        else:
            return run
    if faults:
        raise faults[0]
    return None
