"""The Prefect flow that runs an experiment. A site deploys it with prefect.yaml; `tomoloom serve` is built on it."""

import os

from tomoloom_flows.orchestration.settings import NO_TELEMETRY, memory_beside_prefect

os.environ.update(NO_TELEMETRY)

from pathlib import Path
from typing import Any

from prefect import flow

from tomoloom import InputError
from tomoloom.addresses.address import address_in
from tomoloom.base.text import printable
from tomoloom.runner import Run, prepare, recipe_of
from tomoloom_flows.orchestration.artifacts import publish
from tomoloom_flows.orchestration.job import Job, current_flow_run, handed_job, update_flow_run
from tomoloom_flows.orchestration.whole_scans import require_whole

# Plain choices. Each retry resumes from the steps that are in the store.
_RETRIES = 3
_RETRY_DELAY_S = 60


@flow(name="tomoloom", retries=_RETRIES, retry_delay_seconds=_RETRY_DELAY_S, persist_result=False)
def run_experiment(
    experiment: Path,
    out: Path,
    scan: Path | None = None,
    settings: list[str] | None = None,
    memory: str | None = None,
    scheduler: str | None = None,
) -> Any:
    """Run an experiment, with a task for each step, and give its summary.

    Args:
        experiment: An experiment file, or a result folder to run again.
        out: The result folder. In a deployment, give its full path.
        scan: A file or a folder, for the experiment's `read` step.
        settings: Changes to parameters, each as STEP.PARAM=VALUE.
        memory: Peak memory, such as 2GB. By default, 70% of the machine's or the job's.
        scheduler: The address of a Dask scheduler whose workers do the work.
    """

    def from_parameters() -> Run:
        if current_flow_run().deployment_id and not out.expanduser().is_absolute():
            raise InputError(f"give `out` as a full path, not as {out}: a worker may delete its working folder")
        if address_in(scan):
            raise InputError("`scan` is a file or a folder: give an address among the `settings`, as read.path=ADDRESS")
        recipe = recipe_of(experiment, settings or ())
        path = scan.expanduser().absolute() if scan else None
        if path:
            recipe = recipe.reading(path, printable(path.name))
        update_flow_run(name=printable(recipe.name))
        run = prepare(recipe, out, memory_beside_prefect(memory), scheduler)
        if path and recipe.outline.watch:
            require_whole(run, path)
        return run

    job = handed_job.get() or Job(from_parameters)
    try:
        return publish(job.execute())
    except Exception as failure:
        return job.state_after(failure)
