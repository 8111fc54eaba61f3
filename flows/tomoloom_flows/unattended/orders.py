"""What `tomoloom serve` was asked to do, checked before anything starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomoloom import InputError
from tomoloom.base.memory import parse_memory
from tomoloom.base.text import folder_name, printable
from tomoloom.experiment.recipe import Recipe
from tomoloom.experiment.sweep import expand
from tomoloom.plugin.geometry_spec import AngleRange
from tomoloom.runner import Run, prepare
from tomoloom.store.folder import is_ours
from tomoloom_flows.unattended.arrivals import Arrivals

INDEX, LIST, STATE = "index.html", "index.csv", ".tomoloom"
SETTING_UP = "setting-up"
"""This file marks a Prefect database that no server has yet finished making."""


@dataclass(frozen=True)
class Orders:
    files: list[Path]
    out: Path
    memory: str | None = None
    scheduler: str | None = None
    timeout: float = 60
    """The minutes that a run may go without progress."""

    @property
    def state(self) -> Path:
        return self.out / STATE

    def recipes(self) -> dict[str, Recipe]:
        """By the name of their deployment, which is also that of their folder."""
        parse_memory(self.memory)
        if (self.out / INDEX).exists() and not is_ours(self.out / INDEX):
            raise InputError(f"{self.out / INDEX} was not written by tomoloom: move it, or choose another --out")
        if (self.out / LIST).exists() and not self.state.exists():
            raise InputError(f"{self.out / LIST} was not written by tomoloom: move it, or choose another --out")
        recipes: dict[str, Recipe] = {}
        for recipe in map(Recipe, self.files):
            name = folder_name(recipe.name)
            if name.lower() in map(str.lower, recipes):
                raise recipe.document.fault(("name",), f"two experiments are called {name}: give each a `name`")
            check_unattended(recipe)
            if (watch := recipe.outline.watch) and not watch.folder.is_dir():
                raise recipe.document.fault(("watch", "folder"), f"there is no folder {watch.folder}")
            if watch and watch.folder.resolve().is_relative_to((self.out / name).resolve()):
                raise recipe.document.fault(("watch",), f"results go to {self.out / name}: choose another --out")
            recipes[name] = recipe
        return recipes


def check_unattended(recipe: Recipe) -> None:
    """All that can be checked without a scan."""
    fault, schedule, watch = recipe.document.fault, recipe.outline.schedule, recipe.outline.watch
    if not (schedule or watch):
        raise fault((), "to be served, an experiment needs `schedule:` or `watch:`")
    sample = recipe.reading(watch.folder) if watch else recipe
    experiment = expand(sample).tree if recipe.outline.sweep else sample.experiment()
    for step in experiment.steps if watch else ():
        if set(step.stage.targets(Path("one"))) & set(step.stage.targets(Path("other"))):
            raise experiment.fault(step, InputError("all scans would go to one path: without it, each has its own"))


def require_whole(run: Run, scan: Path) -> Run:
    """A copy can stall for any time, and part of a stack looks like a whole one. Only a count tells them apart."""
    expected = run.recipe.outline.watch and run.recipe.outline.watch.images
    gives_verdict = any("decision" in item.outputs for item in run.forecasts)
    for item in (item for item in run.forecasts if getattr(item.step.stage, "path", None) == scan):
        read: Any = item.step.stage
        images = len(item.outputs["image" if "image" in item.outputs else "data"])
        angles = read.geometry.angles_deg or read.geometry.angles_rad
        is_counted = "image" not in item.outputs and not (isinstance(angles, AngleRange) and angles.count is None)
        if expected not in (None, "any", images):
            raise InputError(f"{scan} has {images} images, but `watch.images` is {expected}")
        if gives_verdict and not (expected or is_counted) and scan.is_dir() and len(read.files()) > 1:
            raise run.recipe.document.fault(
                ("watch",),
                f"{scan} has {images} images, but nothing says that those are all, and half a copy must get no "
                "verdict. Give the number of a whole scan as `images` under `watch`",
            )
    return run


def sample_run(recipe: Recipe, memory: str | None) -> Run | None:
    """For `check`: the run of one of the first scans that are already there. It raises if none of them would run."""
    check_unattended(recipe)
    watch, faults = recipe.outline.watch, []
    assert watch
    for scan in sorted(Arrivals(watch, [Path("results")]).scans())[:5] if watch.folder.is_dir() else ():
        try:
            path = watch.folder / scan
            return require_whole(prepare(recipe.reading(path, printable(scan)), memory=memory), path)
        except InputError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]
    return None
