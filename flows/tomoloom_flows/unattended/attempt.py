"""One attempt at a record's result."""

import errno
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomoloom import InputError, hookimpl
from tomoloom.report.thumbnails import picture_of
from tomoloom.runner import Run
from tomoloom.store.folder import MARK, STORE, SUMMARY
from tomoloom.store.pruning import needed_by
from tomoloom.store.sources import Snapshot
from tomoloom_flows.flow import as_task, publish
from tomoloom_flows.unattended.index import PICTURE
from tomoloom_flows.unattended.ledger import Record

_LASTING = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EINVAL, errno.ELOOP, None}
_ASK_EVERY_S = 3


class Changed(Exception):
    """The scan was still arriving after all."""


class Cancelled(Exception):
    """From Prefect's UI."""


@dataclass
class Attempt:
    record: Record
    run: Run
    signature: Callable[[], str]
    is_cancelled: Callable[[], bool]
    alive: Callable[[], None]
    """To be called at each sign of progress."""
    _asked: float = 0

    def __call__(self) -> None:
        record, out = self.record, self.run.out
        if summary_time(out) not in (0, record.old_summary):  # an earlier attempt was stopped just after it finished
            summary = json.loads((out / SUMMARY).read_bytes())
            self._require_unchanged()
        else:
            self._asked = time.monotonic()
            summary = self.run.execute([self], self._step)
        if picture := picture_of(out):
            (out / PICTURE).write_bytes(picture)
        publish(summary, out, picture)
        record.verdict, record.reason, record.has_picture = summary["verdict"], summary["reason"], bool(picture)

    @hookimpl
    def tomoloom_progress(self) -> None:
        self.alive()
        if time.monotonic() - self._asked > _ASK_EVERY_S:
            self._asked = time.monotonic()
            if self.is_cancelled():
                raise Cancelled

    def _step(self, kind: str, name: str, work: Callable[[], Any]) -> Any:
        outcome = as_task(kind, name, work)
        self.alive()
        self._require_unchanged()
        return outcome

    def _require_unchanged(self) -> None:
        """No verdict is written on a scan that changed while it was read."""
        if self.record.scan:
            self.record.content, self.record.files, self.record.first_file = input_of(self.run)
            if self.signature() != self.record.signature:
                raise Changed


def input_of(run: Run) -> tuple[str, int, str]:
    """A record's `content`, `files` and `first_file`. The store remembers digests, so this seldom reads anything."""
    files = Snapshot.of(path for step in run.experiment.steps if step.stage.reads_scans for path in step.stage.files())
    first = files.paths[0].stat()
    return run.digests.of(files), len(files.paths), f"{first.st_size} {first.st_mtime_ns}"


def summary_time(out: Path) -> int:
    return (out / SUMMARY).stat().st_mtime_ns if (out / SUMMARY).exists() else 0


def is_passing(failure: BaseException) -> bool:
    """All but bad input is. A reader takes any fault for bad input, a share that drops out too, so causes count."""
    if not isinstance(failure, InputError):
        return True
    cause: BaseException | None = failure
    while cause:
        if isinstance(cause, TimeoutError | ConnectionError) or (
            isinstance(cause, OSError) and cause.errno not in _LASTING
        ):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def inherit_store(earlier: Path, out: Path) -> None:
    """Hard links to what an earlier result used, so that a schedule neither computes nor stores anything twice."""
    draft = out / f".{STORE}-draft"
    with suppress(OSError, InputError):  # without them, all is computed
        if not (out / STORE).exists():
            kept = {*needed_by(earlier), "digests", "exports", Path(MARK).stem}
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            for path in (path for path in (earlier / STORE).iterdir() if path.stem in kept):
                if path.is_dir():
                    shutil.copytree(path, draft / path.name, copy_function=os.link)
                else:
                    shutil.copy2(path, draft)
            draft.rename(out / STORE)
    shutil.rmtree(draft, ignore_errors=True)
