"""The service's dealings with the Prefect server: a deployment for each experiment, and their flow runs."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect import flow
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import Abort, ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.states import Cancelled, Completed, Pending
from tzlocal import get_localzone_name

from tomoloom.engine.experiment import Recipe
from tomoloom.engine.sweep import printable
from tomoloom.engine.triggers import Schedule
from tomoloom_flows.flow import FLOW
from tomoloom_flows.unattended.index import title
from tomoloom_flows.unattended.ledger import Record

_SCAN = {"type": "string", "title": "scan", "description": "A name in the watched folder, to take it again."}


class Deployments:
    def __init__(self, client: Any, recipes: dict[str, Recipe]) -> None:
        self.client, flow_id = client, client.create_flow_from_name(FLOW)
        self.ids = {
            name: client.create_deployment(
                flow_id,
                name,
                schedules=[_schedule(recipe.outline.schedule)] if recipe.outline.schedule else [],
                parameter_openapi_schema={
                    "type": "object",
                    "properties": {"scan": _SCAN} if recipe.outline.watch else {},
                },
                description="Run by `tomoloom serve`.",
            )
            for name, recipe in recipes.items()
        }

    def due(self) -> list[tuple[str, Any]]:
        """The flow runs that a schedule or a person asks for. Of a schedule's missed runs, only the last is made up."""
        runs = self.client.get_scheduled_flow_runs_for_deployments(list(self.ids.values()), datetime.now(UTC))
        names, last = (
            {id: name for name, id in self.ids.items()},
            {run.deployment_id: run for run in runs if run.auto_scheduled},
        )
        due = []
        for run in runs:
            if run.auto_scheduled and run is not last[run.deployment_id]:
                self.cancel(run.id, "A later run of the schedule is due.")
            else:
                due.append((names[run.deployment_id], run))
        return due

    def open(self, record: Record) -> str:
        """The record's flow run, ready to start, whatever an interrupted attempt left it as."""
        with suppress(ObjectNotFound):
            if record.flow_run:
                return self.accept(self.client.read_flow_run(UUID(record.flow_run)).id)
        parameters = {"scan": printable(record.scan)} if record.scan else {}
        created = self.client.create_flow_run_from_deployment(
            self.ids[record.experiment],
            name=printable(title(record)),
            parameters=parameters,
            state=Pending(),
            idempotency_key=record.ticket,
        )
        return str(created.id)

    def run(self, flow_run: str, work: Callable[[], None]) -> None:
        """Raises what `work` raises, whatever Prefect makes of it."""
        failures = []

        @flow(name=FLOW, persist_result=False, validate_parameters=False)
        def run_experiment(scan: str | None = None) -> None:
            try:
                work()
            except Exception as failure:
                failures.append(failure)
                raise

        try:
            run_flow(run_experiment, self.client.read_flow_run(flow_run), parameters={})
        except (Exception, Abort) as failure:
            raise (failures[0] if failures else OSError(f"Prefect could not run it: {failure!r}")) from None

    def is_cancelled(self, flow_run: str) -> bool:
        with suppress(Exception):  # a server that does not answer is no reason to stop
            state = self.client.read_flow_run(flow_run).state
            return state.is_cancelling() or state.is_cancelled()
        return False

    def accept(self, flow_run: Any) -> str:
        self.client.set_flow_run_state(flow_run, Pending(), force=True)
        return str(flow_run)

    def complete(self, flow_run: Any, message: str) -> None:
        self.client.set_flow_run_state(flow_run, Completed(message=message), force=True)

    def cancel(self, flow_run: Any, message: str) -> None:
        self.client.set_flow_run_state(flow_run, Cancelled(message=message), force=True)


def _schedule(schedule: Schedule) -> DeploymentScheduleCreate:
    if schedule.interval_s:  # from a fixed moment, or each restart would put the next run off
        anchor: Any = datetime(2000, 1, 1, tzinfo=UTC)
        kind: Any = IntervalSchedule(interval=timedelta(seconds=schedule.interval_s), anchor_date=anchor)
    else:
        kind = CronSchedule(cron=schedule.cron or "", timezone=schedule.timezone or get_localzone_name())
    return DeploymentScheduleCreate(schedule=kind, active=True)
