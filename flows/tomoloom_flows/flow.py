"""Runs an experiment as a Prefect flow, with one task for each step."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from tomoloom import InputError
from tomoloom.runner import Run

# Prefect reads these as it is imported. Without the first four it reports usage to its makers.
PRIVATE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
}
_DEFAULTS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",  # we report failures ourselves, and the server keeps each task's state
}


def run_as_flow(run: Run, observers: Iterable[Any] = ()) -> dict[str, Any]:
    os.environ.update({**_DEFAULTS, **os.environ, **PRIVATE})
    from prefect import flow, task
    from prefect.artifacts import create_markdown_artifact
    from prefect.cache_policies import NO_CACHE

    def call(kind: str, name: str, work: Callable[[], Any]) -> Any:
        # The store decides what is done. The outcome bypasses Prefect, which would search through its arrays.
        outcomes = []

        @task(name=kind, task_run_name=_literal(name), cache_policy=NO_CACHE, persist_result=False)
        def run_step() -> None:
            outcomes.append(work())

        run_step()
        return outcomes[0]

    @flow(name="tomoloom", flow_run_name=_literal(run.experiment.name), persist_result=False)
    def run_experiment() -> dict[str, Any]:
        summary = run.execute(observers, call)
        if summary["verdict"]:
            create_markdown_artifact(f"**{summary['verdict']}**: `{summary['reason']}`", key="verdict")
        return summary

    _connect()
    return run_experiment()


def _literal(name: str) -> str:
    """Prefect takes a run's name as a format string."""
    return name.replace("{", "{{").replace("}", "}}")


def _connect() -> None:
    from prefect import get_client
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    Path(settings.home).mkdir(parents=True, exist_ok=True)
    # Temporary servers that start together race to set up their database.
    with FileLock(Path(settings.home) / "tomoloom.lock"), get_client(sync_client=True) as client:
        if failure := client.api_healthcheck():
            raise InputError(f"cannot reach the Prefect server at {settings.api.url}: {failure}")
