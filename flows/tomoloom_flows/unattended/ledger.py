"""What has been taken, and what became of it. This, not Prefect's database, decides what is still to do."""

import json
import time
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal
from uuid import uuid4

from tomoloom import InputError
from tomoloom.base.digests import digest
from tomoloom.base.files import write_atomically
from tomoloom.base.text import folder_name
from tomoloom.store.folder import CASES, STORE
from tomoloom_flows.unattended.orders import STATE

_FORMAT = 1


@dataclass
class Record:
    """One scan, or one firing of a schedule."""

    experiment: str
    scan: str | None
    """Its path within the watched folder."""
    folder: str
    """Its result folder, within the output folder."""
    state: Literal["held", "waiting", "running", "done", "failed"] = "waiting"
    """One that is `held` waits for the schedule."""
    taken: float = field(default_factory=time.time)
    due: float = 0
    signature: str = ""
    """Of the scan's files' sizes and times."""
    content: str = ""
    """Of the bytes that were read."""
    files: int = 0
    first_file: str = ""
    """With the number of files that were read, its size and time tell a scan that has grown from a new one."""
    recipe: str = ""
    ticket: str = ""
    """Makes all attempts one flow run."""
    flow_run: str | None = None
    old_summary: int = 0
    """The time of the summary that its folder had before."""
    faults: int = 0
    """How many attempts have met a passing fault."""
    verdict: str | None = None
    reason: str | None = None
    """For the verdict or the failure."""
    has_picture: bool = False
    replaced: bool = False
    format: int = _FORMAT

    @property
    def title(self) -> str:
        return self.scan or self.folder.partition("/")[2]

    @property
    def status(self) -> str:
        """A scan that could not be judged is an `error`, so that nobody takes it for a part that failed."""
        words = {"done": self.verdict or "done", "failed": "error"}
        return "replaced" if self.replaced else words.get(self.state, self.state)

    def fail(self, reason: str) -> None:
        """For good: a new start does not try it again."""
        self.state, self.reason, self.faults = "failed", reason, 0

    def queue(self, old_summary: int, flow_run: str | None = None) -> None:
        self.state, self.due, self.ticket, self.flow_run = "waiting", time.time(), uuid4().hex, flow_run
        self.old_summary, self.faults, self.verdict, self.reason = old_summary, 0, None, None


class Ledger:
    """A file for each record, replaced whole."""

    def __init__(self, out: Path) -> None:
        self.out, self._folder = out, out / STATE / "ledger"
        self._folder.mkdir(parents=True, exist_ok=True)
        records = sorted(filter(None, map(_read, self._folder.glob("*.json"))), key=lambda record: record.taken)
        self.records = {record.folder.lower(): record for record in records}

    def latest(self, experiment: str) -> dict[str, Record]:
        return {item.scan: item for item in self.records.values() if item.experiment == experiment and item.scan}

    def new(self, experiment: str, scan: str | None, name: str) -> Record:
        """With a folder that nothing else has, whatever the file system makes of capitals."""
        stem = folder_name(name)
        stem += "_" * (stem.lower() in (STORE, CASES, "preview"))  # these belong to a plain run of the experiment
        folders = (f"{experiment}/{stem}" + f"-{number}" * (number > 1) for number in count(1))
        folder = next(free for free in folders if free.lower() not in self.records and not (self.out / free).exists())
        return Record(experiment, scan, folder)

    def save(self, record: Record) -> None:
        self.records[record.folder.lower()] = record
        write_atomically(self._folder / f"{digest(record.folder)}.json", json.dumps(asdict(record), indent=1))


def _read(path: Path) -> Record | None:
    """None for one that a power cut has damaged: its scan is taken again."""
    try:
        fields = json.loads(path.read_bytes())
    except ValueError:
        return None
    if fields["format"] > _FORMAT:
        raise InputError(f"{path} needs a newer tomoloom")
    return Record(**fields)
