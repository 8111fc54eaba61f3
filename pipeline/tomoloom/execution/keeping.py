"""What a result folder keeps of the arrays that its steps gave."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from pydantic import ValidationError

from tomoloom.addresses.address import Address
from tomoloom.base.errors import InputError
from tomoloom.execution.streaming import is_large_scan
from tomoloom.experiment.outline import Keep
from tomoloom.experiment.recipe import Experiment, Step
from tomoloom.plugin.aliases import with_aliases
from tomoloom.plugin.params import nested_in
from tomoloom.plugin.registry import components
from tomoloom.plugin.stage import Stage, identity, parameters
from tomoloom.store.entry import Manifest

_CHEAP_SECONDS_PER_BYTE = 60 / 1e9  # a minute for a gigabyte; a plain choice


def unkept(keep: Keep, step: Step, manifest: Manifest, variables: Mapping[str, xr.DataArray]) -> list[str]:
    """The names of a step's arrays that leave the store when the run ends, if they ever were in it."""
    if keep == "all":
        return []
    if keep == "report":
        return [name for name, array in variables.items() if is_large_scan(array) or array.dims[-3:] == ("z", "y", "x")]

    def is_cheap(name: str) -> bool:
        return step.stage.reads_scans or manifest.seconds < _CHEAP_SECONDS_PER_BYTE * variables[name].nbytes

    return [name for name in manifest.repeatable if name in manifest.streamed or is_cheap(name)]


def may_leave_out(experiment: Experiment, step: Step) -> bool:
    """Whether the step's large scans may go: the summary must say all that it takes to run the steps up to it again."""
    if experiment.keep == "all":
        return False
    by_id = {other.id: other for other in experiment.steps}
    while _is_recorded_whole(step.stage):
        if step.parent is None:
            return True
        step = by_id[step.parent]
    return False


def stage_from(name: str, given: dict[str, Any]) -> Stage:
    """From what a summary says of a step."""
    stages = components(Stage)
    if name not in stages:
        raise InputError(f"the stage `{name}` is not installed")
    try:
        return stages[name].model_validate(given)
    except ValidationError:
        raise InputError(f"the stage `{name}` no longer takes the parameters that it had") from None


def _is_recorded_whole(stage: Stage) -> bool:
    """Not so a stage that a script or a notebook defines, or one whose path is hidden because it names a patient.

    Nor one that reads from an address: it is recorded without its credentials, and opening a result downloads nothing.
    """
    is_remote = stage.reads_scans and any(isinstance(item, Address) for item in nested_in(stage))
    if is_remote or type(stage).__module__ == "__main__":
        return False
    try:
        return identity(stage_from(stage.name, with_aliases(parameters(stage)))) == identity(stage)
    except InputError:
        return False
