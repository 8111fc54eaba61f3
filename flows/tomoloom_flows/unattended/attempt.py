"""The flow's job under `serve`: one attempt at a record's result."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import quote

from prefect.states import AwaitingRetry, Cancelled, Crashed, Failed, State

from tomoloom import InputError, hookimpl
from tomoloom.report.thumbnails import picture_of
from tomoloom.runner import Run, SweepRun
from tomoloom.store.folder import REPORT, read_summary
from tomoloom.store.sharing import inherit_store
from tomoloom_flows.orchestration.faults import is_transient
from tomoloom_flows.orchestration.job import Finished, Job, current_flow_run, is_cancelling
from tomoloom_flows.orchestration.tasks import Tasks, log_failure
from tomoloom_flows.records.record import Record
from tomoloom_flows.unattended.backlog import Backlog
from tomoloom_flows.unattended.watchdog import watched

# Plain choices.
RETRY_AFTER_S = (5, 60, 600)
_ASK_EVERY_S = 3  # whether the run has been cancelled


class _Cancelled(Exception):
    """From Prefect's UI."""


class Attempt(Job):
    def __init__(self, backlog: Backlog, record: Record, results_url: str) -> None:
        super().__init__(partial(backlog.prepare, record), [self])
        self._backlog = backlog
        self._record = record
        self._scan = backlog.scan_of(record)
        self._out = backlog.options.out / record.folder
        self._report_url = f"{results_url}/{quote(record.folder)}/{REPORT}"
        self._asked = time.monotonic()
        self._alive: Callable[[], None] = lambda: None

    def execute(self) -> Finished:
        record = self._record
        options = self._backlog.options
        with watched(options.state, options.patience(self._backlog.recipes[record.experiment])) as self._alive:
            self._require_unchanged()
            if not record.scan:
                self._share_last_store()
            record.was_refused = True
            run = self.prepare()
            record.was_refused = False
            if self._backlog.summary_time(record) in (0, record.old_summary):
                run.execute(self.observers, partial(self._call, run, Tasks(run, self.redacted)))
            # Otherwise an earlier attempt was stopped just after it finished.
            summary = read_summary(self._out)
            picture = picture_of(self._out)
            self._backlog.note_result(record, run, summary, picture)
            return Finished(summary, self._out / REPORT, self._report_url, picture)

    def state_after(self, failure: Exception) -> State[Any]:
        if isinstance(failure, _Cancelled):
            return Cancelled(message="it was cancelled")
        try:
            self._require_unchanged()
        except (InputError, OSError) as true_cause:
            failure = true_cause
        cause = log_failure(failure, self.redacted)
        if is_transient(failure):
            return retry_or_give_up(current_flow_run().run_count, cause)
        return Failed(message=cause)

    @hookimpl
    def tomoloom_progress(self) -> None:
        self._alive()
        if time.monotonic() - self._asked > _ASK_EVERY_S:
            self._asked = time.monotonic()
            if is_cancelling():
                raise _Cancelled

    def _call(self, run: Run, tasks: Tasks, kind: str, name: str, work: Callable[[], Any]) -> Any:
        """No verdict is written on a scan that changed while it ran."""
        outcome = tasks(kind, name, work)
        self._alive()
        if isinstance(run, SweepRun) or name == run.experiment.steps[-1].id:
            self._require_unchanged()
        return outcome

    def _require_unchanged(self) -> None:
        if not self._record.scan:
            return
        signature = self._scan.arrivals.signature(self._scan.name) if self._scan else ""
        if not signature or signature != self._record.signature:
            self._record.signature = ""
            raise InputError("it changed or went away after it was taken; it is taken again once it rests")

    def _share_last_store(self) -> None:
        done = self._backlog.records("done")
        earlier = [other for other in done if other.experiment == self._record.experiment and not other.scan]
        if earlier:
            inherit_store(self._backlog.options.out / earlier[-1].folder, self._out)

    def redacted(self, text: str) -> str:
        if self._scan and self._record.secret_key:
            return self._scan.redacted(text, self._record.title)
        return text


def retry_or_give_up(attempts: int, cause: str) -> State[Any]:
    """Prefect's queue does the waiting. The retries of a flow itself would wait in this process, and hold up others."""
    if attempts > len(RETRY_AFTER_S):
        return Crashed(message=f"{cause} (tried {attempts} times)")
    pause_s = RETRY_AFTER_S[max(attempts, 1) - 1]
    due = datetime.now(UTC) + timedelta(seconds=pause_s)
    return AwaitingRetry(scheduled_time=due, message=f"{cause}; next try in {pause_s} s")
