"""Who settled a `review`, when and why.

A result folder's `signatures.jsonl` has a line of JSON for each signature, and is only ever appended to. No run and no
retention rule touches it. Each line names the result that was signed, so that it never passes for the signature of a
later, different result in the same folder. The verdict itself stays `review`.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from tomoloom.base.digests import digest
from tomoloom.base.errors import InputError
from tomoloom.store.folder import entries_in, read_summary

SIGNATURES = "signatures.jsonl"
_FORMAT = 1

Settlement = Literal["pass", "fail"]


@dataclass(frozen=True)
class Signature:
    by: str
    """The name that the signer gave."""
    account: str
    """The account that ran the command."""
    date: str
    """In ISO 8601, with the offset from UTC."""
    verdict: Settlement
    """What the signer decided."""
    reason: str
    result: str
    """The `identity_of` the result that was signed."""
    format: int = _FORMAT


def identity_of(summary: Mapping[str, Any]) -> str:
    """The same for every run that computes the same steps from the same scan."""
    return digest([summary["name"], summary["verdict"], sorted(entries_in(dict(summary)))])


def signatures_of(folder: Path, summary: Mapping[str, Any]) -> list[Signature]:
    """Those on the result that has this summary, the oldest first. The last one counts."""
    identity = identity_of(summary)
    return [signature for signature in read_signatures(folder) if signature.result == identity]


def read_signatures(folder: Path) -> list[Signature]:
    """All that a folder holds, on whichever result."""
    path = folder / SIGNATURES
    if not path.exists():
        return []
    signatures = []
    for line in path.read_text("utf-8-sig", errors="replace").split("\n"):
        try:
            fields = json.loads(line)
            is_newer = fields["format"] > _FORMAT
            signature = None if is_newer else Signature(**fields)
        except (ValueError, KeyError, TypeError):  # a power cut tore the line, so it was never confirmed
            continue
        if signature is None:
            raise InputError(f"{path} needs a newer tomoloom")
        signatures.append(signature)
    return signatures


def sign(folder: Path, verdict: Settlement, by: str, account: str, reason: str) -> Signature:
    """Settle the `review` in a result folder."""
    summary = read_summary(folder)
    if summary["verdict"] != "review":
        raise InputError(
            f"only a `review` can be signed, and the verdict in {folder} is {summary['verdict'] or 'none'}"
        )
    if not by.strip() or not reason.strip():
        raise InputError("a signature needs a name and a reason")
    read_signatures(folder)  # refuses a file of a newer format
    date = datetime.now().astimezone().isoformat(timespec="seconds")
    signature = Signature(by.strip(), account, date, verdict, reason.strip(), identity_of(summary))
    append_signature(folder, signature)
    return signature


def append_signature(folder: Path, signature: Signature) -> None:
    line = json.dumps(asdict(signature)).encode() + b"\n"
    with FileLock(folder / f".{SIGNATURES}.lock"), (folder / SIGNATURES).open("a+b") as file:
        file.seek(0)
        before = file.read()
        if before and not before.endswith(b"\n"):  # a torn line must not swallow this one
            file.write(b"\n")
        file.write(line)
        file.flush()
        os.fsync(file.fileno())
