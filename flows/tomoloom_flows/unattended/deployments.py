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
from prefect.states import Cancelled, Completed, Crashed, Pending
from tzlocal import get_localzone_name

from tomoloom.base.text import printable
from tomoloom.experiment.recipe import Recipe
from tomoloom.experiment.triggers import Schedule
from tomoloom_flows.flow import FLOW
from tomoloom_flows.unattended.backlog import Backlog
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

    def answer(self, backlog: Backlog) -> None:
        """Queue what a schedule or a person asks for, or say why not."""
        for name, run in self._due():
            known = {record.flow_run: record for record in backlog.records(experiment=name)}
            latest = {printable(scan): record for scan, record in backlog.ledger.latest(name).items()}
            scan = str(run.parameters.get("scan") or "")
            record = known.get(str(run.id)) or latest.get(scan)
            if record and record.replaced:
                self.cancel(run.id, "The scan has changed since.")
            elif scan and not record:
                self.cancel(run.id, "No scan of this name has arrived.")
            elif not record and name in backlog.arrivals:
                for record in (held := backlog.records("held", experiment=name)):
                    backlog.queue(record)
                self._set(run.id, Completed(message=f"{len(held)} scans were waiting."))
            elif not record and run.auto_scheduled and backlog.records("waiting", experiment=name):
                self.cancel(run.id, "An earlier run is still waiting.")
            else:
                moment = run.expected_start_time.astimezone().strftime("%Y-%m-%d_%H%M%S")
                backlog.queue(record or backlog.ledger.new(name, None, moment), str(run.id))
                self._set(run.id, Pending())

    def _due(self) -> list[tuple[str, Any]]:
        """Of a schedule's missed runs, only the last is made up."""
        runs = self.client.get_scheduled_flow_runs_for_deployments(list(self.ids.values()), datetime.now(UTC))
        names = {id: name for name, id in self.ids.items()}
        last = {run.deployment_id: run for run in runs if run.auto_scheduled}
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
                self._set(self.client.read_flow_run(UUID(record.flow_run)).id, Pending())
                return record.flow_run
        parameters = {"scan": printable(record.scan)} if record.scan else {}
        created = self.client.create_flow_run_from_deployment(
            self.ids[record.experiment],
            name=printable(record.title),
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

    def cancel(self, flow_run: Any, message: str) -> None:
        self._set(flow_run, Cancelled(message=message))

    def crash(self, flow_run: Any, message: str) -> None:
        with suppress(ObjectNotFound):
            self._set(flow_run, Crashed(message=message))

    def _set(self, flow_run: Any, state: Any) -> None:
        self.client.set_flow_run_state(flow_run, state, force=True)


def _schedule(schedule: Schedule) -> DeploymentScheduleCreate:
    if schedule.interval_s:  # from a fixed moment, or each restart would put the next run off
        anchor: Any = datetime(2000, 1, 1, tzinfo=UTC)
        kind: Any = IntervalSchedule(interval=timedelta(seconds=schedule.interval_s), anchor_date=anchor)
    else:
        kind = CronSchedule(cron=schedule.cron or "", timezone=schedule.timezone or get_localzone_name())
    return DeploymentScheduleCreate(schedule=kind, active=True)
