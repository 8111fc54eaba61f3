"""The service's queue, which is Prefect's: the scheduled runs of a deployment for each experiment.

A scan, a schedule, a retry and a person in the UI all ask for work in that one way.
"""

import math
import time
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.flow_engine import run_flow
from prefect.states import Cancelled, Completed, Scheduled, State

from tomoloom_flows.flow import run_experiment
from tomoloom_flows.orchestration.job import Job
from tomoloom_flows.orchestration.schedules import for_prefect
from tomoloom_flows.records.record import Record
from tomoloom_flows.unattended.backlog import Backlog

_SCAN = {"type": "string", "title": "scan", "description": "A scan as the index calls it, to take it again."}
_SERVED_FLOW = run_experiment.with_options(retries=0, validate_parameters=False)
# Plain choices.
_MOST_DUE = 20  # the ledger holds the rest, so that Prefect's answers stay within its pages of 200
_INSPECT_EVERY_S = 10


class Queue:
    def __init__(self, client: Any, backlog: Backlog) -> None:
        self.client = client
        self.backlog = backlog
        self.ids = {name: self._deploy(name) for name in backlog.recipes}
        self.paused: list[str] = []
        """The experiments whose schedules someone has stopped in the UI."""
        self._inspected = -math.inf

    def next(self) -> tuple[Record, Any] | None:
        """A record that is due, and its flow run."""
        due = self._due()
        unsubmitted = [record for record in self.backlog.records("waiting") if not record.flow_run]
        due += map(self._submit, unsubmitted[: max(_MOST_DUE - len(due), 0)])
        for flow_run in due:
            if record := self._record_of(flow_run):
                return record, flow_run
        if time.monotonic() - self._inspected > _INSPECT_EVERY_S:
            self.inspect_deployments()
        return None

    def run(self, flow_run: Any, record: Record, job: Job) -> State[Any]:
        parameters = {"experiment": record.experiment, "out": record.folder}
        with job.handed_to_flow():
            return run_flow(_SERVED_FLOW, flow_run, parameters, return_type="state")  # type: ignore[return-value]

    def flow_run_of(self, record: Record) -> Any:
        """None if it or its deployment has been deleted."""
        with suppress(ObjectNotFound):
            flow_run = self.client.read_flow_run(record.flow_run) if record.flow_run else None
            if flow_run and flow_run.deployment_id == self.ids[record.experiment]:
                return flow_run
        return None

    def inspect_deployments(self) -> None:
        """One that has been deleted is made again."""
        self.paused = []
        for name, recipe in self.backlog.recipes.items():
            try:
                deployment = self.client.read_deployment(self.ids[name])
            except ObjectNotFound:
                self.ids[name] = self._deploy(name)
                continue
            fires = not deployment.paused and any(schedule.active for schedule in deployment.schedules)
            if recipe.outline.schedule and not fires:
                self.paused.append(name)
        # This marks them as ready in the UI. It writes, and a flow run that is made just then waits 2 s for SQLite.
        self.client.get_scheduled_flow_runs_for_deployments(list(self.ids.values()), limit=1)
        self._inspected = time.monotonic()

    def _deploy(self, name: str) -> Any:
        outline = self.backlog.recipes[name].outline
        return self.client.create_deployment(
            self.client.create_flow_from_name(run_experiment.name),
            name,
            schedules=[for_prefect(outline.schedule)] if outline.schedule else [],
            parameter_openapi_schema={"type": "object", "properties": {"scan": _SCAN} if outline.watch else {}},
            description="Run by `tomoloom serve`.",
        )

    def _submit(self, record: Record) -> Any:
        try:
            flow_run = self.client.create_flow_run_from_deployment(
                self.ids[record.experiment],
                name=record.title,
                parameters={"scan": record.scan} if record.scan else {},
                state=Scheduled(),
                idempotency_key=record.ticket,
            )
        except PrefectHTTPStatusError as refusal:
            if refusal.response.status_code != HTTPStatus.NOT_FOUND:
                raise
            self.inspect_deployments()
            raise OSError(f"the deployment {record.experiment} had been deleted, and has been made again") from None
        record.flow_run = str(flow_run.id)
        self.backlog.ledger.save(record)
        return flow_run

    def _due(self) -> list[Any]:
        """Of a schedule's missed runs, only the last is made up. They may fill many pages."""
        while True:
            wanted = {
                "deployment_id": {"any_": list(self.ids.values())},
                "state": {"type": {"any_": [StateType.SCHEDULED]}},
                "next_scheduled_start_time": {"before_": datetime.now(UTC)},
            }
            due = self.client.read_flow_runs(
                flow_run_filter=FlowRunFilter.model_validate(wanted), sort=FlowRunSort.NEXT_SCHEDULED_START_TIME_ASC
            )
            firings = [run for run in due if run.auto_scheduled and not run.run_count]
            last = {run.deployment_id: run for run in firings}
            missed = [run for run in firings if run is not last[run.deployment_id]]
            if not missed:
                return due
            for run in missed:
                self.client.set_flow_run_state(run.id, Cancelled(message="A later run of the schedule is due."))

    def _record_of(self, flow_run: Any) -> Record | None:
        """The record that a flow run is to work on. If there is none, the flow run is ended with the reason."""
        backlog = self.backlog
        experiment = next(name for name, id in self.ids.items() if id == flow_run.deployment_id)
        id = str(flow_run.id)
        scan = flow_run.parameters.get("scan")
        latest_first = [record for record in reversed(backlog.ledger.records) if record.experiment == experiment]
        record = next((record for record in latest_first if record.flow_run == id), None)
        if record and record.state == "waiting":
            return record
        record = record or next((record for record in latest_first if scan and record.scan == scan), None)

        ending: State[Any]
        if scan and not (record and backlog.has_scan(record)):
            ending = Cancelled(message="No such scan is there, or it has changed since.")
        elif record and record.state == "waiting":
            ending = Cancelled(message="It is already waiting.")
        elif not record and experiment in backlog.arrivals:
            held = [record for record in backlog.records("held") if record.experiment == experiment]
            for record in held:
                backlog.queue(record)
            ending = Completed(message=f"{len(held)} scans were waiting.")
        else:
            moment = flow_run.expected_start_time.astimezone().strftime("%Y-%m-%d_%H%M%S")
            record = record or backlog.ledger.new(experiment, None, moment)
            backlog.queue(record, id)
            return record
        self.client.set_flow_run_state(flow_run.id, ending)
        return None
