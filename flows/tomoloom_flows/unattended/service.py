"""Takes scans and runs them, one at a time. It may be killed at any moment: the ledger has its state."""

import time
from dataclasses import replace
from typing import Any

from prefect.exceptions import Abort, Pause
from prefect.states import Cancelled, Crashed, Scheduled, State

from tomoloom_flows.orchestration.faults import in_words
from tomoloom_flows.orchestration.server import RESULTS_ROUTE
from tomoloom_flows.records.index import INDEX, Index, ServiceStatus, index_lock
from tomoloom_flows.records.notifications import Notifier, read_recipients
from tomoloom_flows.records.record import Record
from tomoloom_flows.records.state import ADDRESS
from tomoloom_flows.records.troubles import DISK, Troubles, require_room, say
from tomoloom_flows.unattended.attempt import Attempt, retry_or_give_up
from tomoloom_flows.unattended.backlog import Backlog
from tomoloom_flows.unattended.options import ServeOptions
from tomoloom_flows.unattended.queue import Queue
from tomoloom_flows.unattended.watchdog import last_hang

# Plain choices.
_LEAST_REST_S = 1
_MOST_REST_S = 60
_REST_PER_LOOK = 4  # so that looking takes no more than a fifth of the time


class Service:
    def __init__(self, options: ServeOptions, client: Any, has_own_server: bool = False, crash: str = "") -> None:
        """`crash` says how the process before this one ended, if it was not asked to."""
        self.options = options
        self.backlog = Backlog(options)
        self.queue = Queue(client, self.backlog)
        self._ledger = self.backlog.ledger
        self._index = Index(self._ledger)
        self._notifier = Notifier(self._ledger, read_recipients(options.notify))
        self.troubles = Troubles(self._notifier.warn)
        self._status = ServiceStatus(ui=str(client.api_url).rstrip("/").removesuffix("/api"))
        # Without a host, the link also works through a tunnel.
        self._results_url = RESULTS_ROUTE if has_own_server else options.out.as_uri()
        self._hang = last_hang(options.state)
        self._crash = f"the process that ran it died: {crash}" if crash else ""
        self._look()
        self.backlog.retry_errors(is_by_hand=not crash)

    def run(self) -> None:
        for name, recipe in self.backlog.recipes.items():
            say(f"{name} runs {_triggers_of(recipe.outline)}")
        with self.troubles.guarding(DISK):
            (self.options.state / ADDRESS).write_text(f"{self._status.ui}")
        self._show()
        say(f"Index: {self.options.out / INDEX}   Prefect: {self._status.ui}")
        try:
            while True:
                start = time.monotonic()
                if not self.round():
                    rest_s = _REST_PER_LOOK * (time.monotonic() - start)
                    time.sleep(min(max(rest_s, _LEAST_REST_S), _MOST_REST_S))
        finally:
            self._status = replace(self._status, ui=None)
            self._show()

    def round(self) -> bool:
        """Look for work, and do one piece of it. Gives whether there was any."""
        self._look()
        has_worked = False
        with self.troubles.guarding("the queue"):
            for record in self.backlog.records("running"):
                self._resume(record)
            self._hang = None
            self._crash = ""
            if due := self.queue.next():
                self._take(*due)
                has_worked = True
            else:
                for record in self.backlog.records("waiting"):
                    self._follow(record)
        with self.troubles.guarding("the schedule"):
            if self.queue.paused:
                raise OSError(f"that of {' and '.join(self.queue.paused)} has been stopped in Prefect's UI")
        with self.troubles.guarding("retention"):
            self.options.retention.apply(self._ledger)
        with self.troubles.guarding(DISK):
            require_room(self.options.out, self.options.least_free_percent)
        self._show()
        with self.troubles.guarding("notifications"):
            self._notifier.deliver()
        return has_worked

    def _look(self) -> None:
        for name in self.backlog.arrivals:
            with self.troubles.guarding(name):
                self.backlog.notice(name)

    def _take(self, record: Record, flow_run: Any) -> None:
        record.state = "running"
        record.setup = self.backlog.setups[record.experiment]
        self._save(record)
        self._show()
        try:
            state = self.queue.run(flow_run, record, Attempt(self.backlog, record, self._results_url))
        except (Exception, Abort, Pause) as failure:  # the next round resumes it
            self._crash = f"Prefect could not run it: {in_words(failure)}"
            raise OSError(self._crash) from None
        self._settle(record, state)

    def _resume(self, record: Record) -> None:
        """Settle one whose run was cut short."""
        flow_run = self.queue.flow_run_of(record)
        state: State[Any]
        if self._hang:  # another try would hold the others up as long again
            minutes = self.options.patience(self.backlog.recipes[record.experiment])
            state = Crashed(message=f"it made no progress for {minutes:g} minutes (--timeout); see {self._hang}")
        elif flow_run and flow_run.state.is_cancelling():
            state = Cancelled()
        elif flow_run and self._crash:
            state = retry_or_give_up(flow_run.run_count, self._crash)
        else:  # behind the others, in case it is what stopped the machine
            state = Scheduled()
        if flow_run:
            self.queue.client.set_flow_run_state(flow_run.id, state)
        self._settle(record, state)

    def _follow(self, record: Record) -> None:
        """While a scan waits, its flow run may be cancelled or deleted in the UI."""
        if not record.flow_run:
            return
        flow_run = self.queue.flow_run_of(record)
        if flow_run is None:
            record.start_over()
            self._ledger.save(record)
        elif flow_run.state.is_cancelled() or flow_run.state.is_cancelling():
            self._settle(record, flow_run.state)
        elif not flow_run.state.is_scheduled():
            self.queue.client.set_flow_run_state(flow_run.id, Scheduled())

    def _settle(self, record: Record, state: State[Any]) -> None:
        record.reason = state.message
        record.was_given_up = state.is_crashed()
        if state.is_scheduled():
            record.state = "waiting"
        elif state.is_completed():
            record.state = "done"
            record.reason = state.message if record.verdict else None
            self.backlog.replace_earlier(record)
        else:
            record.state = "failed"
        if state.is_cancelled() or state.is_cancelling():
            record.reason = "it was cancelled"
        else:
            self._notifier.tell_of(record)
        self._save(record)

    def _save(self, record: Record) -> None:
        self._ledger.save(record)
        reason = f": {record.reason}" if record.reason and record.state != "running" else ""
        say(f"{record.experiment}  {record.title}  {record.status}{reason}")

    def _show(self) -> None:
        with self.troubles.guarding("the index"), index_lock(self.options.out):
            warnings = self.troubles.warnings
            self._index.refresh(replace(self._status, arriving=self.backlog.arriving(), warnings=warnings))


def _triggers_of(outline: Any) -> str:
    where = f"on {outline.watch.folder / outline.watch.pattern} " if outline.watch else ""
    if not outline.schedule:
        return f"{where}as they arrive"
    when = outline.schedule.cron or f"of {outline.schedule.interval_s:g} s"
    return f"{where}by the schedule {when}"
