"""What the ledger knows of one scan."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal, Self
from uuid import uuid4

from tomoloom.base.text import printable
from tomoloom.results.glossary import term_of
from tomoloom.results.listing import ListedDoubt, ListedRule, ListedValue, Status
from tomoloom.results.signatures import identity_of

FORMAT = 2
"""Format 1 had no findings, and held the names of DICOM scans."""

State = Literal["held", "waiting", "running", "done", "failed"]


@dataclass(frozen=True)
class Findings:
    """The part of a summary that the index shows. It stays when the result folder is deleted."""

    identity: str = ""
    """By which signatures name the result."""
    doubts: list[ListedDoubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    values: dict[str, ListedValue] = field(default_factory=dict)
    rules: list[ListedRule] = field(default_factory=list)

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Self:
        doubts = [ListedDoubt(doubt["name"], printable(doubt["text"])) for doubt in summary.get("doubts", ())]
        notes = [printable(note) for note in summary["notes"][len(doubts) :]]
        values = {name: ListedValue(**value, unit=term_of(name).unit) for name, value in summary["values"].items()}
        rules = [
            ListedRule(rule["quantity"], rule["min"], rule["max"], rule["verdict"]) for rule in summary.get("rules", ())
        ]
        return cls(identity_of(summary), doubts, notes, values, rules)


@dataclass(eq=False)
class Record:
    """One scan, or one firing of a schedule."""

    experiment: str
    scan: str | None
    """Its path within the watched folder, or its alias."""
    folder: str
    """Its result folder, within the output folder."""
    state: State = "waiting"
    """One that is `held` waits for the schedule."""
    taken: float = field(default_factory=time.time)
    queued: float = 0
    signature: str = ""
    """Of the scan's files' sizes and times."""
    secret_key: str | None = None
    """Only a scan with an alias has one. The ledger knows it by this, since its alias changes with its content."""
    content: str = ""
    """A digest of the bytes that were read."""
    files: int = 0
    first_file: str = ""
    """With the number of files that were read, its size and time tell a scan that has grown from a new one."""
    setup: str = ""
    """A digest of the experiment, the options and the version that it last ran with."""
    ticket: str = ""
    """Makes all attempts one flow run."""
    flow_run: str | None = None
    old_summary: int = 0
    """The time of the summary that its folder had before."""
    was_refused: bool = False
    """It failed its check, before anything was computed."""
    was_given_up: bool = False
    """It failed through no fault of the scan's."""
    verdict: str | None = None
    reason: str | None = None
    """For the verdict or the failure."""
    findings: Findings = field(default_factory=Findings)
    has_picture: bool = False
    has_volumes: bool = True
    replaced: bool = False
    is_untold: bool = False
    """A notification of it has yet to go out."""
    format: int = FORMAT

    @property
    def title(self) -> str:
        return self.scan or self.folder.partition("/")[2]

    @property
    def time(self) -> float:
        return self.queued or self.taken

    @property
    def status(self) -> Status:
        """A scan that could not be judged is an `error`, so that nobody takes it for a part that failed."""
        if self.replaced:
            return "replaced"
        if self.state == "failed":
            return "error"
        if self.state == "done":
            return self.verdict or "done"  # type: ignore[return-value]
        return self.state

    def queue(self, old_summary: int, flow_run: str | None = None) -> None:
        """Any verdict stays until there is a new one."""
        self.state = "waiting"
        self.queued = time.time()
        self.old_summary = old_summary
        self.reason = None
        self.was_refused = False
        self.was_given_up = False
        self.has_volumes = True
        self.is_untold = False
        self.start_over(flow_run)

    def start_over(self, flow_run: str | None = None) -> None:
        """Lets go of its flow run."""
        self.ticket = uuid4().hex
        self.flow_run = flow_run
