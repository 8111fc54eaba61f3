"""The child that takes scans and runs them, one at a time. It may be killed at any moment: the ledger has its state.

One process runs them all, because a new one for each would spend longer on its imports than on a small scan.
"""

import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter

from tomoloom import InputError
from tomoloom_flows.flow import require_server
from tomoloom_flows.startup import importing, load_library
from tomoloom_flows.unattended.attempt import Attempt, Cancelled, Changed, inherit_store, is_passing
from tomoloom_flows.unattended.backlog import Backlog
from tomoloom_flows.unattended.children import stop_with_parent
from tomoloom_flows.unattended.index import write_index
from tomoloom_flows.unattended.ledger import Record
from tomoloom_flows.unattended.orders import INDEX, SETTING_UP, Orders
from tomoloom_flows.unattended.watchdog import last_hang, watched

RETRY_AFTER_S = (5, 60, 600)
_POLL_S, _BUSY_POLL_S = 1, 20


class Service:
    def __init__(self, orders: Orders, client: Any, crash: str = "") -> None:
        """`crash` says how the process before this one ended, if it was not asked to."""
        from tomoloom_flows.unattended.deployments import Deployments

        self.orders, self.out, self.backlog = orders, orders.out, Backlog(orders)
        self.prefect = Deployments(client, self.backlog.recipes)
        self.ui: str | None = str(client.api_url).rstrip("/").removesuffix("/api")
        self._shown: Any = None
        self._asked = time.monotonic()
        self._troubles: dict[str, str] = {}
        self._resume(crash)

    def run(self) -> None:
        for name, recipe in self.backlog.recipes.items():
            watch, schedule = recipe.outline.watch, recipe.outline.schedule
            where = f" on {watch.folder / watch.pattern}" if watch else ""
            when = schedule and f"by the schedule {schedule.cron or f'of {schedule.interval_s:g} s'}"
            say(f"{name} runs{where} {when or 'as they arrive'}")
        self._despite_trouble("the index", self._show)
        say(f"Index: {self.out / INDEX}   Prefect: {self.ui}")
        try:
            while True:
                start = time.monotonic()
                if not self.round():  # looking takes no more than a fifth of the time
                    time.sleep(min(60, max(_POLL_S, 4 * (time.monotonic() - start))))
        finally:
            self.ui = None
            self._despite_trouble("the index", self._show)

    def round(self) -> bool:
        """Look for work, and do one piece of it. Gives whether there was any."""
        for name in self.backlog.arrivals:
            self._despite_trouble(name, self.backlog.notice, name)
        # Asking makes the server write, and a flow run that is created just then meets a locked database.
        if not self.backlog.next() or time.monotonic() - self._asked > _BUSY_POLL_S:
            self._asked = time.monotonic()
            self._despite_trouble("Prefect", self.prefect.answer, self.backlog)
        self._despite_trouble("the index", self._show)
        record = self.backlog.next()
        return record is not None and self._despite_trouble("the queue", self._take, record)

    def _resume(self, crash: str) -> None:
        """Settle what the process before this one was running. A start by hand gives failures another chance."""
        hang = last_hang(self.orders.state)
        for record in self.backlog.records("running", "failed"):
            if record.state == "failed":
                is_mended = record.recipe != self.backlog.versions[record.experiment]
                if record.scan and (is_mended or (record.faults and not crash)):
                    self.backlog.queue(record)
                continue
            if hang:  # another try would hold the others up as long again
                record.state, record.faults = "failed", 1
                record.reason = f"it made no progress for {self._patience(record):g} minutes (--timeout); see {hang}"
                self.prefect.crash(record.flow_run, record.reason)
            elif crash:
                _postpone(record, f"the process that ran it died: {crash}")
            else:  # behind the others, in case it is what stopped the machine
                record.state, record.due = "waiting", time.time() + 1
            self._save(record)

    def _despite_trouble(self, subject: str, action: Callable[..., None], *arguments: Any) -> bool:
        """A share, the disk or the server may be away for a while. That is said once, and is no scan's fault."""
        try:
            action(*arguments)
        except Exception as failure:
            if self._troubles.get(subject) != (trouble := _words(failure)):
                say(f"{subject}: {trouble}; trying on")
            self._troubles[subject] = trouble
            return False
        self._troubles.pop(subject, None)
        return True

    def _take(self, record: Record) -> None:
        flow_run = record.flow_run = self.prefect.open(record)
        record.state, record.recipe = "running", self.backlog.versions[record.experiment]
        self._save(record)
        self._despite_trouble("the index", self._show)
        try:
            self.prefect.run(flow_run, lambda: self._attempt(record, flow_run))
            record.state = "done"
        except Cancelled:
            record.fail("it was cancelled")
            self.prefect.cancel(flow_run, "Cancelled.")
        except Exception as failure:
            if isinstance(failure, Changed) or self.backlog.signature(record) != record.signature:
                record.fail("it changed or went away after it was taken; it is taken again once it rests")
                record.signature = ""
            elif is_passing(failure):
                _postpone(record, _words(failure))
            else:
                record.fail(_words(failure))
        self._save(record)

    def _attempt(self, record: Record, flow_run: str) -> None:
        def signature() -> str:
            return self.backlog.signature(record)

        with watched(self.orders.state, self._patience(record)) as alive:
            if signature() != record.signature:
                raise Changed
            earlier = [item for item in self.backlog.records("done", experiment=record.experiment) if not item.scan]
            if earlier and not record.scan:
                inherit_store(self.out / earlier[-1].folder, self.out / record.folder)
            run = self.backlog.prepare(record)
            Attempt(record, run, signature, lambda: self.prefect.is_cancelled(flow_run), alive)()

    def _patience(self, record: Record) -> float:
        """In minutes. Jobs may first have to wait in a queue."""
        cluster = self.backlog.recipes[record.experiment].outline.cluster
        return self.orders.timeout + (cluster.wait_minutes if cluster and cluster.kind != "local" else 0)

    def _save(self, record: Record) -> None:
        self.backlog.ledger.save(record)
        reason = f": {record.reason}" if record.reason and record.state != "running" else ""
        say(f"{record.experiment}  {record.title}  {record.status}{reason}")

    def _show(self) -> None:
        arriving = {name: arrivals.arriving for name, arrivals in self.backlog.arrivals.items()}
        records = list(self.backlog.ledger.records.values())
        if (shown := (arriving, self.ui, [(item.state, item.due, item.replaced) for item in records])) != self._shown:
            write_index(self.out, records, arriving, self.ui)
            self._shown = shown


def _postpone(record: Record, cause: str) -> None:
    record.faults += 1
    if record.faults > len(RETRY_AFTER_S):
        record.state, record.reason = "failed", f"{cause} (tried {record.faults} times)"
    else:
        pause = RETRY_AFTER_S[record.faults - 1]
        record.state, record.due, record.reason = "waiting", time.time() + pause, f"{cause}; next try in {pause} s"


def say(text: str) -> None:
    """A file's name cannot forge a line, or steer the terminal."""
    plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    with suppress(OSError, UnicodeError):
        print(f"{datetime.now():%H:%M:%S}  {plain}", flush=True)


def _words(failure: Exception) -> str:
    text = re.sub(r"\n +", " ", str(failure))
    return text if isinstance(failure, InputError | OSError) else f"{type(failure).__name__}: {text}"


def main(orders_json: str, patient: str, crash: str) -> None:
    """One that is `patient` waits for the server."""
    stop_with_parent()
    orders = TypeAdapter(Orders).validate_json(orders_json)
    with FileLock(orders.state / "service.lock"):
        load_library()
        with importing():
            from prefect import get_client

        with get_client(sync_client=True) as client:
            while patient and client.api_healthcheck():
                time.sleep(0.3)
            require_server(client)
            (orders.state / SETTING_UP).unlink(missing_ok=True)
            Service(orders, client, crash).run()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        pass
    except InputError as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(2)
