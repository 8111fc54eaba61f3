"""What has been taken, and what became of it. This, not Prefect's database, decides what is still to do."""

import hmac
import json
import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tomoloom import InputError
from tomoloom.base.digests import digest
from tomoloom.base.files import write_atomically
from tomoloom.base.text import folder_name, printable
from tomoloom.results.signatures import SIGNATURES, Signature, read_signatures
from tomoloom.store.folder import CASES, STORE, read_summary
from tomoloom_flows.records.record import FORMAT, Findings, Record
from tomoloom_flows.records.state import STATE

_TAKEN_BY_A_PLAIN_RUN = (STORE, CASES, "preview")
_RECORD = TypeAdapter(Record)


class Ledger:
    """A file for each record, replaced whole."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.records: list[Record] = []
        """In the order of their arrival."""
        self.changed: set[Record] = set()
        """Since the index was last written."""
        self._folder = out / STATE / "ledger"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._by_folder: dict[str, Record] = {}
        self._by_scan: dict[tuple[str, str], list[Record]] = defaultdict(list)
        self._signatures: dict[str, list[Signature]] = {}
        self._signed_bytes = 0
        stored = filter(None, map(self._read, list(self._folder.glob("*.json"))))
        for record in sorted(stored, key=lambda record: record.taken):
            self._enter(record)

    def history(self, experiment: str, name: str) -> list[Record]:
        """The records of the scan that has this path within the watched folder, the oldest first."""
        named = self._by_scan.get((experiment, printable(name)), [])
        return named + self._by_scan.get((experiment, self.secret_key(name)), [])

    def latest(self, experiment: str, name: str) -> Record | None:
        history = self.history(experiment, name)
        return history[-1] if history else None

    def secret_key(self, name: str) -> str:
        """Without the salt, which only the owner can read, the name cannot be found by trying names."""
        return hmac.digest(self._salt, printable(name).encode(), "sha256").hex()

    def new(self, experiment: str, scan: str | None, name: str) -> Record:
        """With a folder that nothing else has, whatever the file system makes of capitals."""
        stem = folder_name(name)
        if stem.lower() in _TAKEN_BY_A_PLAIN_RUN:
            stem += "_"
        folder = f"{experiment}/{stem}"
        numbers = count(2)
        while folder.lower() in self._by_folder or (self.out / folder).exists():
            folder = f"{experiment}/{stem}-{next(numbers)}"
        return Record(experiment, scan, folder)

    def save(self, record: Record) -> None:
        if record.folder.lower() not in self._by_folder:
            self._enter(record)
        self.changed.add(record)
        self._write(record)

    def forget(self, record: Record) -> None:
        self._path(record).unlink(missing_ok=True)
        del self._by_folder[record.folder.lower()]
        self._by_scan[record.experiment, record.secret_key or record.title].remove(record)
        self.records.remove(record)
        self.changed.update(self.records)  # the later ones move to other pages

    def note_files(self, record: Record, files: Iterable[str]) -> None:
        """Keeps a digest of each of its scan's files' name, size and time."""
        write_atomically(self._path(record).with_suffix(".files"), "\n".join(files))

    def files_of(self, record: Record) -> set[str]:
        with suppress(FileNotFoundError):
            return set(self._path(record).with_suffix(".files").read_text(errors="replace").split())
        return set()

    def signatures_of(self, record: Record) -> list[Signature]:
        return self._signatures.get(record.findings.identity, [])

    def read_new_signatures(self) -> None:
        """`tomoloom sign` appends a copy of each beside the ledger, so that no result folder has to be looked into."""
        path = self.out / STATE / SIGNATURES
        size = path.stat().st_size if path.exists() else 0
        if size == self._signed_bytes:
            return
        by_result = defaultdict(list)
        for signature in read_signatures(path.parent):
            by_result[signature.result].append(signature)
        for record in self.records:
            if by_result.get(record.findings.identity, []) != self.signatures_of(record):
                self.changed.add(record)
        self._signatures = dict(by_result)
        self._signed_bytes = size

    @cached_property
    def _salt(self) -> bytes:
        path = self._folder / "private" / "salt"
        if not path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_atomically(path, secrets.token_hex(), durably=True)
        return path.read_bytes()

    def _enter(self, record: Record) -> None:
        self.records.append(record)
        self.changed.add(record)
        self._by_folder[record.folder.lower()] = record
        self._by_scan[record.experiment, record.secret_key or record.title].append(record)

    def _path(self, record: Record) -> Path:
        return self._folder / f"{digest(record.folder)}.json"

    def _write(self, record: Record) -> None:
        write_atomically(self._path(record), _RECORD.dump_json(record))

    def _read(self, path: Path) -> Record | None:
        """None for one that a power cut has damaged: its scan is taken again."""
        try:
            fields = json.loads(path.read_bytes())
        except ValueError:
            return None
        if fields["format"] > FORMAT:
            raise InputError(f"{path} needs a newer tomoloom")
        if fields["format"] == FORMAT:
            return _RECORD.validate_python(fields)
        record = self._from_format_1(fields)
        self._write(record)
        return record

    def _from_format_1(self, fields: dict[str, Any]) -> Record:
        fields["queued"] = fields.pop("due")
        fields["setup"] = fields.pop("recipe")
        fields["was_given_up"] = fields.pop("faults") > 0
        fields["format"] = FORMAT
        record = Record(**fields)
        record.scan = record.scan and printable(record.scan)
        record.reason = record.reason and printable(record.reason)
        if record.state == "done":
            with suppress(InputError):  # its folder has been deleted
                record.findings = Findings.of(read_summary(self.out / record.folder))
        return record
