"""Which scans are to be run, and in what order: the ledger, kept in step with the watched folders."""

import time
from pathlib import Path
from typing import Literal

from tomoloom.base.digests import digest
from tomoloom.base.text import printable
from tomoloom.runner import Run, prepare
from tomoloom_flows.flow import memory_beside_prefect
from tomoloom_flows.unattended.arrivals import Arrivals
from tomoloom_flows.unattended.attempt import input_of, summary_time
from tomoloom_flows.unattended.ledger import Ledger, Record
from tomoloom_flows.unattended.orders import INDEX, LIST, Orders, require_whole


class Backlog:
    def __init__(self, orders: Orders) -> None:
        self.orders, self.out, self.recipes, self.ledger = orders, orders.out, orders.recipes(), Ledger(orders.out)
        self.versions = {name: digest(repr(recipe.document.content)) for name, recipe in self.recipes.items()}
        ours = [orders.state, *(self.out / name for name in (INDEX, LIST, *self.recipes))]
        watches = {name: recipe.outline.watch for name, recipe in self.recipes.items()}
        self.arrivals = {name: Arrivals(watch, ours) for name, watch in watches.items() if watch}

    def records(self, *states: str, experiment: str = "") -> list[Record]:
        """Of the experiments that are served now."""
        return [
            record
            for record in self.ledger.records.values()
            if record.experiment in (self.arrivals if record.scan else self.recipes)
            and (record.state in states or not states)
            and experiment in ("", record.experiment)
        ]

    def next(self) -> Record | None:
        due = [record for record in self.records("waiting", "running") if record.due <= time.time()]
        return min(due, key=lambda record: record.due, default=None)

    def queue(self, record: Record, flow_run: str | None = None, held: bool = False) -> None:
        record.queue(summary_time(self.out / record.folder), flow_run)
        record.state = "held" if held else "waiting"
        self.ledger.save(record)

    def notice(self, name: str) -> None:
        """Queue what has arrived for an experiment, or has changed."""
        latest = self.ledger.latest(name)
        arrived = self.arrivals[name].look({scan: record.signature for scan, record in latest.items()})
        for scan, signature in arrived.items():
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
            self.queue(record, held=self.recipes[name].outline.schedule is not None)

    def signature(self, record: Record) -> str:
        """Of its scan as it is now."""
        return self.arrivals[record.experiment].signature(record.scan) if record.scan else ""

    def prepare(self, record: Record) -> Run:
        recipe, memory = self.recipes[record.experiment], memory_beside_prefect(self.orders.memory)
        if not record.scan:
            return prepare(recipe, self.out / record.folder, memory, self.orders.scheduler)
        scan = self._path(record.experiment, record.scan)
        recipe = recipe.reading(scan, printable(record.scan))
        return require_whole(prepare(recipe, self.out / record.folder, memory, self.orders.scheduler), scan)

    def _change(self, record: Record) -> Literal["none", "grown", "replaced"]:
        """What has become of a scan since it was judged. It may only have been touched, or copied over itself."""
        if record.replaced:
            return "replaced"
        try:
            content, files, first_file = input_of(self.prepare(record))
        except Exception:  # its run will say what is wrong with it
            return "replaced"
        grown = files > record.files and first_file == record.first_file
        return "none" if content == record.content else "grown" if grown else "replaced"

    def _path(self, name: str, scan: str) -> Path:
        return self.arrivals[name].watch.folder / scan
