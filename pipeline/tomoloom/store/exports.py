"""Files that a stage writes for people, outside the store. A ledger tells ours from anyone else's."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.base.files import write_atomically
from tomoloom.store.folder import STORE


@dataclass(frozen=True)
class Destination:
    out: Path
    writer: str = ""
    """The entry of the step that writes."""
    home: Path | None = None
    """For a case of a sweep: the folder that holds the store."""

    def require_free(self, target: Path) -> None:
        occupied = target.exists() and (target.is_file() or any(target.iterdir()))
        if occupied and _state(target) != self._record(target)[1]:
            raise InputError(
                f"{target} exists, and is not as this experiment wrote it: move it, or choose another path"
            )
        if not (parent := next(parent for parent in target.parents if parent.exists())).is_dir():
            raise InputError(f"cannot write {target}: {parent} is a file")

    def is_current(self, target: Path) -> bool:
        return target.exists() and self._record(target) == [self.writer, _state(target)]

    @contextmanager
    def writing(self, target: Path) -> Iterator[Path]:
        """A path to write a file or folder to. It takes the target's place once it is complete."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".tomoloom-draft-", dir=target.parent) as folder:
            yield (draft := Path(folder, target.name))
            self.require_free(target)
            if target.is_dir():
                shutil.rmtree(target)
            draft.replace(target)
        self._ledger(target).parent.mkdir(exist_ok=True)
        write_atomically(self._ledger(target), json.dumps([self.writer, _state(target)]))

    def _ledger(self, target: Path) -> Path:
        home = self.home or self.out
        name = target.relative_to(home) if target.is_relative_to(home) else target
        return home / STORE / "exports" / digest(str(name))

    def _record(self, target: Path) -> list[str]:
        ledger = self._ledger(target)
        return json.loads(ledger.read_bytes()) if ledger.exists() else ["", ""]


def _state(target: Path) -> str:
    files = [file for file in sorted(target.rglob("*")) if file.is_file()] if target.is_dir() else [target]
    return digest([(str(file.relative_to(target)), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
