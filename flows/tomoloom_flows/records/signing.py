"""`tomoloom sign`: settles a `review`, and has the report and the index show it."""

import getpass
from pathlib import Path

from filelock import FileLock, Timeout

from tomoloom.report.signing import show_signatures
from tomoloom.results.signatures import Settlement, Signature, append_signature, sign
from tomoloom_flows.records.index import Index, ServiceStatus, index_lock
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.records.state import ADDRESS, SERVICE_LOCK, STATE


def settle(folder: Path, verdict: Settlement, by: str | None, reason: str) -> Signature:
    account = getpass.getuser()
    signature = sign(folder, verdict, account if by is None else by, account, reason)
    show_signatures(folder)
    out = folder.resolve().parent.parent
    if (out / STATE).is_dir():
        # A service that runs would write the index too, but only once it has finished the scan at hand.
        with index_lock(out):
            append_signature(out / STATE, signature)
            Index(Ledger(out)).refresh(ServiceStatus(ui=_ui_of_running_service(out / STATE)))
    return signature


def _ui_of_running_service(state: Path) -> str | None:
    try:
        with FileLock(state / SERVICE_LOCK, timeout=0):
            return None
    except Timeout:
        return (state / ADDRESS).read_text() if (state / ADDRESS).exists() else None
