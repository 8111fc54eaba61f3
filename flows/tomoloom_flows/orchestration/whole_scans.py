"""A copy can stall for any time, and part of a stack looks like a whole one. Only a count tells them apart."""

from pathlib import Path
from typing import Any

from tomoloom import InputError
from tomoloom.execution.plan import Forecast
from tomoloom.plugin.aliases import alias_of
from tomoloom.plugin.geometry_spec import AngleRange
from tomoloom.runner import Run


def require_whole(run: Run, scan: Path) -> None:
    """Refuses a scan that may be half a copy, as far as the experiment's `watch` can tell."""
    watch = run.recipe.outline.watch
    expected = watch.images if watch else None
    gives_verdict = any("decision" in item.outputs for item in run.forecasts)
    for item in run.forecasts:
        read: Any = item.step.stage
        if getattr(read, "path", None) != scan:
            continue
        images = len(item.outputs["image" if "image" in item.outputs else "data"])
        found = f"{alias_of(scan) or scan} has {images} images"
        if expected not in (None, "any", images):
            raise InputError(f"{found}, but `watch.images` is {expected}")
        if gives_verdict and not expected and scan.is_dir() and not _states_its_count(item):
            advice = "Give the number of a whole scan as `images` under `watch`"
            fault = f"{found}, but nothing says that those are all, and half a copy must get no verdict. {advice}"
            raise run.recipe.document.fault(("watch",), fault)


def _states_its_count(item: Forecast) -> bool:
    """The angles count the projections, unless they are a range that is divided among those that are there."""
    read: Any = item.step.stage
    if "image" in item.outputs:
        return len(read.files()) == 1 and len(item.outputs["image"]) > 1  # one file holds the whole volume
    angles = read.geometry.angles_deg or read.geometry.angles_rad
    return len(read.files()) == 1 or not (isinstance(angles, AngleRange) and angles.count is None)
