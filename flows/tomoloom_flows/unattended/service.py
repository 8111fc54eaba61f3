"""The child that takes scans and runs them, one at a time. It may be killed at any moment: the ledger has its state.

One process runs them all, because a new one for each would spend longer on its imports than on a small scan.
"""

import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import TypeAdapter

from tomoloom import InputError
from tomoloom.engine.keys import digest
from tomoloom.engine.sweep import printable
from tomoloom.runner import Run, prepare
from tomoloom_flows.flow import memory_beside_prefect, require_server
from tomoloom_flows.unattended.arrivals import Arrivals
from tomoloom_flows.unattended.attempt import (
    Attempt,
    Cancelled,
    Changed,
    inherit_store,
    input_of,
    is_passing,
    summary_time,
)
from tomoloom_flows.unattended.children import stop_with_parent
from tomoloom_flows.unattended.index import status, title, write_index
from tomoloom_flows.unattended.ledger import Ledger, Record
from tomoloom_flows.unattended.orders import INDEX, SETTING_UP, Orders

RETRY_AFTER_S = (5, 60, 600)
_POLL_S, _BUSY_POLL_S = 1, 20


class Service:
    def __init__(self, orders: Orders, client: Any, crash: str = "") -> None:
        """`crash` says how the process before this one ended, if it was not asked to."""
        from tomoloom_flows.unattended.deployments import Deployments

        self.orders, self.out, self.recipes, self.ledger = orders, orders.out, orders.recipes(), Ledger(orders.out)
        self.versions = {name: digest(repr(recipe.document.content)) for name, recipe in self.recipes.items()}
        ours = [orders.state, self.out / INDEX, *(self.out / name for name in self.recipes)]
        watches = {name: recipe.outline.watch for name, recipe in self.recipes.items()}
        self.arrivals = {name: Arrivals(watch, ours) for name, watch in watches.items() if watch}
        self.prefect = Deployments(client, self.recipes)
        self.ui: str | None = str(client.api_url).rstrip("/").removesuffix("/api")
        self._shown: Any = None
        self._asked = time.monotonic()
        self._troubles: dict[str, str] = {}
        for record in self._records("running", "failed"):
            if record.state == "running" and crash:
                _postpone(record, f"the process that ran it died: {crash}")
                self._save(record)
            elif record.state == "running":  # behind the others, in case it is what stopped the machine
                record.state, record.due = "waiting", time.time() + 1
                self._save(record)
            elif record.scan and (record.recipe != self.versions[record.experiment] or (record.faults and not crash)):
                self._queue(record)

    def run(self) -> None:
        for name, recipe in self.recipes.items():
            watch, schedule = recipe.outline.watch, recipe.outline.schedule
            where = f" on {watch.folder / watch.pattern}" if watch else ""
            when = (
                f"by the schedule {schedule.cron or f'of {schedule.interval_s:g} s'}" if schedule else "as they arrive"
            )
            say(f"{name} runs{where} {when}")
        self._show()
        say(f"Index: {self.out / INDEX}   Prefect: {self.ui}")
        try:
            while True:
                start = time.monotonic()
                if not self.round():  # looking takes no more than a fifth of the time
                    time.sleep(min(60, max(_POLL_S, 4 * (time.monotonic() - start))))
        finally:
            self.ui = None
            self._show()

    def round(self) -> bool:
        """Look for work, and do one piece of it. Gives whether there was any."""
        for name in self.arrivals:
            self._despite_trouble(name, self._notice, name)
        # Asking makes the server write, and a flow run that is created just then meets a locked database.
        if not self._next() or time.monotonic() - self._asked > _BUSY_POLL_S:
            self._despite_trouble("Prefect", self._answer_requests)
        self._despite_trouble("the index", self._show)
        record = self._next()
        return record is not None and self._despite_trouble("the queue", self._take, record)

    def _next(self) -> Record | None:
        due = [record for record in self._records("waiting", "running") if record.due <= time.time()]
        return min(due, key=lambda record: record.due, default=None)

    def _despite_trouble(self, subject: str, action: Any, *arguments: Any) -> bool:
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

    def _notice(self, name: str) -> None:
        latest = self.ledger.latest(name)
        for scan, signature in (
            self.arrivals[name].look({scan: item.signature for scan, item in latest.items()}).items()
        ):
            record = latest.get(scan)
            change = self._change(record) if record and record.state == "done" else None
            if record and change == "none":
                record.signature = signature
                self.ledger.save(record)
                continue
            if record and change == "replaced":  # it may be another part, so the earlier verdict stays
                record.replaced = True
                self.ledger.save(record)
            if not record or record.replaced:
                path = self._path(name, scan)
                record = self.ledger.new(name, scan, scan if path.is_dir() else scan.removesuffix(path.suffix))
            record.signature = signature
            self._queue(record, held=self.recipes[name].outline.schedule is not None)

    def _change(self, record: Record) -> Literal["none", "grown", "replaced"]:
        """What has become of a scan since it was judged. It may only have been touched, or copied over itself."""
        try:
            content, files, first_file = input_of(self._prepare(record))
        except Exception:  # its run will say what is wrong with it
            return "replaced"
        if record.replaced:
            return "replaced"
        grown = files > record.files and first_file == record.first_file
        return "none" if content == record.content else "grown" if grown else "replaced"

    def _answer_requests(self) -> None:
        self._asked = time.monotonic()
        for name, run in self.prefect.due():
            known = {record.flow_run: record for record in self._records() if record.experiment == name}
            latest = {printable(scan): record for scan, record in self.ledger.latest(name).items()}
            scan = str(run.parameters.get("scan") or "")
            if record := known.get(str(run.id)) or latest.get(scan):
                if record.replaced:
                    self.prefect.cancel(run.id, "The scan has changed since.")
                    continue
                self._queue(record, str(run.id))
            elif scan:
                self.prefect.cancel(run.id, "No scan of this name has arrived.")
                continue
            elif name in self.arrivals:
                for record in (held := [record for record in latest.values() if record.state == "held"]):
                    self._queue(record)
                self.prefect.complete(run.id, f"{len(held)} scans were waiting.")
                continue
            elif run.auto_scheduled and any(record.experiment == name for record in self._records("waiting")):
                self.prefect.cancel(run.id, "An earlier run is still waiting.")
                continue
            else:
                moment = run.expected_start_time.astimezone().strftime("%Y-%m-%d_%H%M%S")
                self._queue(self.ledger.new(name, None, moment), str(run.id))
            self.prefect.accept(run.id)

    def _take(self, record: Record) -> None:
        flow_run = record.flow_run = self.prefect.open(record)
        record.state, record.recipe = "running", self.versions[record.experiment]
        self._save(record)
        self._show()

        def signature() -> str:
            return self.arrivals[record.experiment].signature(record.scan) if record.scan else ""

        def work() -> None:
            if signature() != record.signature:
                raise Changed
            earlier = [
                item for item in self._records("done") if (item.experiment, item.scan) == (record.experiment, None)
            ]
            if earlier and not record.scan:
                inherit_store(self.out / earlier[-1].folder, self.out / record.folder)
            Attempt(record, self._prepare(record), signature, lambda: self.prefect.is_cancelled(flow_run))()

        try:
            self.prefect.run(flow_run, work)
            record.state = "done"
        except Cancelled:
            record.state, record.reason, record.faults = "failed", "it was cancelled", 0
            self.prefect.cancel(flow_run, "Cancelled.")
        except Exception as failure:
            if isinstance(failure, Changed) or signature() != record.signature:
                record.state, record.signature, record.faults = "failed", "", 0
                record.reason = "it changed or went away after it was taken; it is taken again once it rests"
            elif is_passing(failure):
                _postpone(record, _words(failure))
            else:
                record.state, record.reason, record.faults = "failed", _words(failure), 0
        self._save(record)

    def _prepare(self, record: Record) -> Run:
        recipe = self.recipes[record.experiment]
        if record.scan:
            recipe = recipe.reading(self._path(record.experiment, record.scan), printable(record.scan))
        return prepare(
            recipe, self.out / record.folder, memory_beside_prefect(self.orders.memory), self.orders.scheduler
        )

    def _path(self, name: str, scan: str) -> Path:
        return self.arrivals[name].watch.folder / scan

    def _queue(self, record: Record, flow_run: str | None = None, held: bool = False) -> None:
        record.queue(summary_time(self.out / record.folder), flow_run)
        record.state = "held" if held else "waiting"
        self.ledger.save(record)

    def _records(self, *states: str) -> list[Record]:
        """Of the experiments that are served now."""
        return [
            record
            for record in self.ledger.records.values()
            if record.experiment in (self.arrivals if record.scan else self.recipes)
            and (record.state in states or not states)
        ]

    def _save(self, record: Record) -> None:
        self.ledger.save(record)
        reason = f": {record.reason}" if record.reason and record.state != "running" else ""
        say(f"{record.experiment}  {title(record)}  {status(record)}{reason}")

    def _show(self) -> None:
        arriving = {name: arrivals.arriving for name, arrivals in self.arrivals.items()}
        records = list(self.ledger.records.values())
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
    return str(failure) if isinstance(failure, InputError | OSError) else f"{type(failure).__name__}: {failure}"


def main(orders_json: str, patient: str, crash: str) -> None:
    """One that is `patient` waits for the server."""
    stop_with_parent()
    orders = TypeAdapter(Orders).validate_json(orders_json)
    with FileLock(orders.state / "service.lock"):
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
