"""Removes the volumes of old or passed scans, if the user has asked for it. Reports, verdicts and exports stay."""

import time
from dataclasses import dataclass
from itertools import islice

from tomoloom.store.pruning import remove_volumes
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.records.record import Record

_DAY_S = 24 * 3600
_AT_A_TIME = 5  # a plain choice, so that new scans need not wait for thousands of old ones


@dataclass(frozen=True)
class Retention:
    keep_days: float | None = None
    keep_passed_days: float | None = None

    def apply(self, ledger: Ledger) -> None:
        if self.keep_days is None and self.keep_passed_days is None:
            return
        expired = (record for record in ledger.records if record.has_volumes and self._has_expired(record, ledger))
        removed = (record for record in expired if remove_volumes(ledger.out / record.folder))
        for record in islice(removed, _AT_A_TIME):
            record.has_volumes = False
            ledger.save(record)

    def _has_expired(self, record: Record, ledger: Ledger) -> bool:
        signatures = ledger.signatures_of(record)
        verdict = signatures[-1].verdict if signatures else record.verdict
        if record.state not in ("done", "failed") or verdict == "review":  # someone has yet to look at it
            return False
        limits = [self.keep_days, self.keep_passed_days] if verdict == "pass" else [self.keep_days]
        age_days = (time.time() - record.time) / _DAY_S
        return any(limit is not None and age_days >= limit for limit in limits)
