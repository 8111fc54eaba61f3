"""Keeps the ledger in step with the watched folders."""

import shutil
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from tomoloom.base.digests import digest
from tomoloom.base.files import write_atomically
from tomoloom.base.memory import parse_memory
from tomoloom.base.text import printable
from tomoloom.results.software import generator
from tomoloom.runner import Run, prepare
from tomoloom.store.folder import SUMMARY
from tomoloom_flows.orchestration.settings import memory_beside_prefect
from tomoloom_flows.orchestration.whole_scans import require_whole
from tomoloom_flows.records.index import PAGE_ROWS, PICTURE
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.records.record import Findings, Record, State
from tomoloom_flows.unattended.options import ServeOptions
from tomoloom_flows.watching.arrivals import Arrivals
from tomoloom_flows.watching.scans import UNKNOWN_FILES, Input, Scan


class Backlog:
    def __init__(self, options: ServeOptions) -> None:
        self.options = options
        self.recipes = options.recipes()
        self.ledger = Ledger(options.out)
        settings = [parse_memory(options.memory), options.scheduler, generator()]
        self.setups = {name: digest([repr(recipe.document.content), settings]) for name, recipe in self.recipes.items()}
        watches = {name: recipe.outline.watch for name, recipe in self.recipes.items()}
        is_ours = options.results_test(self.recipes)
        self.arrivals = {name: Arrivals(watch, is_ours) for name, watch in watches.items() if watch}
        self._names: dict[Record, str] = {}
        """Of the scans that have been seen since the start. The ledger does not hold a patient's."""

    def records(self, state: State) -> list[Record]:
        """Of the experiments that are served now."""
        in_state = [record for record in self.ledger.records if record.state == state]
        return [record for record in in_state if record.experiment in (self.arrivals if record.scan else self.recipes)]

    def scan_of(self, record: Record) -> Scan | None:
        """None for a schedule's run, and for a scan that has not been seen since the start."""
        name = self._names.get(record)
        return Scan(self.arrivals[record.experiment], name) if name else None

    def has_scan(self, record: Record) -> bool:
        """Whether its scan is still there, as it was taken."""
        scan = self.scan_of(record)
        if scan is None or scan.arrivals.signature(scan.name) != record.signature:
            return False
        files = self.ledger.files_of(record)
        return record.state != "done" or not scan.file_digests() < files

    def arriving(self) -> list[tuple[str, str]]:
        """The experiment and the title of the scans that are being copied."""
        return [
            (experiment, Scan(arrivals, name).title_while_arriving())
            for experiment, arrivals in self.arrivals.items()
            for name in arrivals.arriving[:PAGE_ROWS]
        ]

    def queue(self, record: Record, flow_run: str | None = None) -> None:
        record.queue(self.summary_time(record), flow_run)
        self.ledger.save(record)

    def summary_time(self, record: Record) -> int:
        summary = self.options.out / record.folder / SUMMARY
        return summary.stat().st_mtime_ns if summary.exists() else 0

    def notice(self, experiment: str) -> None:
        """Queue what has arrived for an experiment, or has changed."""
        arrivals = self.arrivals[experiment]
        for name, signature in arrivals.look(partial(self._taken_with, experiment)).items():
            scan = Scan(arrivals, name)
            record = self.ledger.latest(experiment, name)
            change = self._change(record, scan) if record and record.state == "done" else None
            if record is None or change == "other":  # it may be another part, so the earlier result stays
                record = self._new_record(experiment, scan)
            elif not (change or record.content) and _has_outdated_title(record, scan):
                self.ledger.forget(record)
                shutil.rmtree(self.options.out / record.folder, ignore_errors=True)
                record = self._new_record(experiment, scan)
            record.signature = signature
            if change != "none":
                record.queue(self.summary_time(record))
                if self.recipes[experiment].outline.schedule:
                    record.state = "held"
            self.ledger.save(record)

    def retry_errors(self, is_by_hand: bool) -> None:
        """At a start, for those whose cause may have been mended. Not after a crash, or that might come again."""
        for record in self.records("failed"):
            if not self.scan_of(record):
                continue
            is_mended = record.setup != self.setups[record.experiment]
            if is_by_hand and not is_mended:
                is_mended = record.was_given_up or (record.was_refused and self._would_run(record))
            if is_mended:
                self.queue(record)

    def prepare(self, record: Record) -> Run:
        recipe = self.recipes[record.experiment]
        scan = self.scan_of(record)
        if scan:
            recipe = recipe.reading(scan.path, record.title)
        memory = memory_beside_prefect(self.options.memory)
        run = prepare(recipe, self.options.out / record.folder, memory, self.options.scheduler)
        if scan:
            require_whole(run, scan.path)
        return run

    def note_result(self, record: Record, run: Run, summary: dict[str, Any], picture: bytes | None) -> None:
        if picture:
            write_atomically(run.out / PICTURE, picture)
        if scan := self.scan_of(record):
            read = Input.of(run)
            record.content = run.digests.of(read.files)
            record.files = read.count
            record.first_file = read.first_file
            self.ledger.note_files(record, scan.file_digests())
        record.verdict = summary["verdict"]
        record.findings = Findings.of(summary)
        record.has_picture = picture is not None

    def replace_earlier(self, record: Record) -> None:
        """Once a scan has a new result. What is left of a half archived scan does not clear its part."""
        scan = self.scan_of(record)
        history = self.ledger.history(record.experiment, scan.name) if scan else [record]
        for earlier in history[: history.index(record)]:
            is_cleared_by_less = earlier.verdict in ("fail", "review") and record.files < earlier.files
            if earlier.state == "done" and not earlier.replaced and not is_cleared_by_less:
                earlier.replaced = True
                self.ledger.save(earlier)

    def _taken_with(self, experiment: str, name: str) -> str | None:
        record = self.ledger.latest(experiment, name)
        if record is None:
            return None
        self._names[record] = name
        return record.signature

    def _new_record(self, experiment: str, scan: Scan) -> Record:
        earlier = self.ledger.latest(experiment, scan.name)
        alias = scan.alias()
        if not alias and earlier and earlier.secret_key:  # its DICOM files have gone, but its name is still a patient's
            alias = earlier.scan
        if not (alias or earlier or scan.is_of_known_kind()):
            alias = scan.title_while_unknown()
        if alias:
            record = self.ledger.new(experiment, alias, alias)
            record.secret_key = self.ledger.secret_key(scan.name)
        else:
            stem = scan.name if scan.path.is_dir() else scan.name.removesuffix(scan.path.suffix)
            record = self.ledger.new(experiment, printable(scan.name), stem)
        if earlier:
            self._names.pop(earlier, None)
        self._names[record] = scan.name
        return record

    def _change(self, record: Record, scan: Scan) -> Literal["none", "grown", "other"]:
        """What has become of a scan since it was judged. Touching, copying over or archiving it is no change."""
        if record.replaced:
            return "other"
        files = scan.file_digests()
        if not files or files < self.ledger.files_of(record):
            return "none"
        with suppress(Exception):  # its run will say what is wrong with it
            now = Input.of(self.prepare(record))
            if now.count > record.files and now.first_file == record.first_file:
                return "grown"
            if now.has_content(record.content):
                return "none"
        return "other"

    def _would_run(self, record: Record) -> bool:
        with suppress(Exception):
            self.prepare(record)
            return True
        return False


def _has_outdated_title(record: Record, scan: Scan) -> bool:
    """Files that came later may tell what a scan is, and so what it may be called."""
    if not record.secret_key:
        return bool(scan.alias())
    return record.title.startswith(UNKNOWN_FILES) and bool(scan.alias() or scan.is_of_known_kind())
