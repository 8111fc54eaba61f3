"""The work of one flow run.

On a work pool, the flow makes its job from its parameters. `tomoloom run` and `tomoloom serve` call the same flow, but
hand it a job of their own, since progress bars, a watchdog and a patient's path cannot be parameters on a server.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect.client.schemas.objects import FlowRunPolicy
from prefect.context import FlowRunContext
from prefect.states import Failed, State

from tomoloom.report.thumbnails import picture_of
from tomoloom.runner import Run
from tomoloom.store.folder import REPORT
from tomoloom_flows.orchestration.faults import is_transient
from tomoloom_flows.orchestration.tasks import Tasks, log_failure

handed_job: ContextVar["Job | None"] = ContextVar("handed_job", default=None)


@dataclass(frozen=True)
class Finished:
    summary: dict[str, Any]
    report: Path
    report_url: str
    picture: bytes | None


class Job:
    def __init__(self, prepare: Callable[[], Run], observers: Iterable[Any] = ()) -> None:
        self.prepare = prepare
        self.observers = observers

    def execute(self) -> Finished:
        run = self.prepare()
        summary = run.execute(self.observers, Tasks(run, self.redacted))
        report = run.out / REPORT
        return Finished(summary, report, report.as_uri(), picture_of(run.out))

    def state_after(self, failure: Exception) -> State[Any]:
        """Prefect retries a run that has failed. Bad input would only fail again."""
        if not is_transient(failure):
            update_flow_run(empirical_policy=FlowRunPolicy(retries=0))
        return Failed(message=log_failure(failure, self.redacted), data=failure)

    def redacted(self, text: str) -> str:
        """Without what must not be shown."""
        return text

    @contextmanager
    def handed_to_flow(self) -> Iterator[None]:
        token = handed_job.set(self)
        try:
            yield
        finally:
            handed_job.reset(token)


def current_flow_run() -> Any:
    return FlowRunContext.get().flow_run  # type: ignore[union-attr]


def update_flow_run(**changes: Any) -> None:
    client: Any = FlowRunContext.get().client  # type: ignore[union-attr]
    client.update_flow_run(current_flow_run().id, **changes)


def is_cancelling() -> bool:
    """Whether someone has cancelled the flow run in the UI."""
    with suppress(Exception):  # a server that does not answer is no reason to stop
        client: Any = FlowRunContext.get().client  # type: ignore[union-attr]
        state = client.read_flow_run(current_flow_run().id).state
        return state.is_cancelling() or state.is_cancelled()
    return False
