"""`tomoloom run` as a flow run, on the user's Prefect server or on a temporary one."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock
from prefect import get_client
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_SERVER_API_AUTH_STRING,
    get_current_settings,
    temporary_settings,
)

from tomoloom.base.text import printable
from tomoloom.runner import Run
from tomoloom_flows.flow import run_experiment
from tomoloom_flows.orchestration.connecting import require_server
from tomoloom_flows.orchestration.job import Job
from tomoloom_flows.orchestration.tasks import literal

# A process has one temporary server, and other users of the machine can reach its port.
_TEMPORARY_LOGIN = f"tomoloom:{secrets.token_urlsafe()}"


def run_as_flow(run: Run, observers: Iterable[Any] = ()) -> dict[str, Any]:
    settings = get_current_settings()
    login: dict[Any, str] = {}
    if not settings.api.url:
        login = {PREFECT_API_AUTH_STRING: _TEMPORARY_LOGIN, PREFECT_SERVER_API_AUTH_STRING: _TEMPORARY_LOGIN}
    at_the_terminal = run_experiment.with_options(flow_run_name=literal(run.experiment.name), retries=0)
    experiment = printable(str(run.recipe.document.path or run.experiment.name))
    with temporary_settings(login), Job(lambda: run, observers).handed_to_flow():
        _connect(Path(settings.home))
        return at_the_terminal(Path(experiment), Path(printable(str(run.out))))


def _connect(home: Path) -> None:
    home.mkdir(parents=True, exist_ok=True)
    # Temporary servers that start together race to set up their database.
    with FileLock(home / "tomoloom.lock"), get_client(sync_client=True) as client:
        require_server(client)
