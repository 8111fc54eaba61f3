"""Runs an experiment as a Prefect flow, with one task for each step, or for each case of a sweep."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from textwrap import indent
from typing import Any

from filelock import FileLock

from tomoloom import InputError
from tomoloom.base.memory import parse_memory
from tomoloom.base.text import number
from tomoloom.report.pictures import data_url
from tomoloom.report.thumbnails import picture_of
from tomoloom.runner import Run
from tomoloom.store.folder import REPORT
from tomoloom_flows.startup import importing

FLOW = "tomoloom"
_CLIENT_BYTES = 100_000_000
# Prefect reads these as it is imported. Without the first four it reports usage to its makers.
PRIVATE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
}
_DEFAULTS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",  # we use none, and it takes a second
    "PREFECT_LOGGING_LEVEL": "CRITICAL",  # we report failures ourselves, and the server keeps each task's state
}


def memory_beside_prefect(memory: str | None) -> int:
    return max(parse_memory(memory) - _CLIENT_BYTES, 0)


def configure() -> None:
    """To be called before Prefect is imported."""
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = {"no_proxy": ",".join(filter(None, ["127.0.0.1,localhost", unproxied]))} if unproxied != "*" else {}
    os.environ.update({**_DEFAULTS, **os.environ, **PRIVATE, **direct})


def run_as_flow(run: Run, observers: Iterable[Any] = ()) -> dict[str, Any]:
    configure()
    with importing():
        from prefect import flow

    summaries = []

    @flow(name=FLOW, flow_run_name=_literal(run.experiment.name), persist_result=False)
    def run_experiment() -> None:
        summaries.append(run.execute(observers, as_task))
        publish(summaries[0], run.out, picture_of(run.out))

    _connect()
    run_experiment()
    return summaries[0]


def as_task(kind: str, name: str, work: Callable[[], Any]) -> Any:
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    # The store decides what is done. The outcome bypasses Prefect, which would search through its arrays.
    outcomes = []

    @task(name=kind, task_run_name=_literal(name), cache_policy=NO_CACHE, persist_result=False)
    def run_step() -> None:
        outcomes.append(work())

    run_step()
    return outcomes[0]


def publish(summary: dict[str, Any], out: Path, picture: bytes | None) -> None:
    """The verdict and a picture, as artifacts of the flow run."""
    from prefect.artifacts import create_image_artifact, create_markdown_artifact

    values = [f"{name} = {number(item['value'])}" for name, item in summary["values"].items()]
    lines = [*filter(None, [summary["reason"]]), *summary["notes"], "", *values, "", str(out / REPORT)]
    text = indent("\n".join(lines), "    ")  # as code, so that users' text is not taken for Markdown
    verdict = summary["verdict"] or "No verdict"
    create_markdown_artifact(f"## {verdict}\n\n{text}", key="verdict", description=verdict)
    if picture:
        create_image_artifact(data_url(picture), key="slice", description="The central slice")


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
        require_server(client)


def require_server(client: Any) -> None:
    from prefect.exceptions import PrefectHTTPStatusError

    if failure := client.api_healthcheck():
        raise InputError(f"cannot reach the Prefect server at {client.api_url}: {failure}")
    try:
        client.api_version()  # the health check needs no password
    except PrefectHTTPStatusError as refusal:
        if refusal.response.status_code in (401, 403):
            raise InputError(f"{client.api_url} refuses us: set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY") from None
