"""Small experiments that watch a folder, and a backlog that is worked off without Prefect."""

import json
import time

import numpy as np

from tomoloom import Stage, Value
from tomoloom.report.thumbnails import picture_of
from tomoloom_flows.unattended.backlog import Backlog
from tomoloom_flows.unattended.options import ServeOptions

SETTLE_S = 0.02
VOLUMES = [
    {"read": {"values": "image"}},
    "threshold",
    "measure",
    {"accept": {"rules": [{"quantity": "defect_count", "max": 1.5}]}},
]
PEAKS = [VOLUMES[0], "peak", {"accept": {"rules": [{"quantity": "peak_mm", "max": 5}]}}]
"""A volume passes if its largest value is under 4, and fails if it is over 6."""


class Peak(Stage):
    name = "peak"

    def run(self, image):
        peak = float(np.max(image))
        return {"peak_mm": Value(peak, peak - 1, peak + 1)}


def filled(value, slices=4):
    return np.full((slices, 6, 6), value, np.float32)


def part(pores=0):
    """It passes with up to one pore."""
    volume = np.zeros((16, 24, 40), np.float32)
    volume[2:-2, 2:-2, 2:-2] = 1
    for pore in range(pores):
        volume[6:10, 10:14, 6 + 10 * pore :][:, :, :4] = 0
    return volume


def experiment(folder, name, steps=VOLUMES, pattern="*.npy", images=None, **more):
    (folder / "in").mkdir(exist_ok=True)
    watch = {"folder": "in", "pattern": pattern, "settle_s": SETTLE_S, "images": images}
    (folder / f"{name}.yaml").write_text(json.dumps({"steps": steps, "watch": watch, **more}))
    return folder / f"{name}.yaml"


def backlog_of(file, **options):
    return Backlog(ServeOptions([file], file.with_name("results"), **options))


def notice(backlog):
    """Gives the titles of the scans that wait once all have had time to rest."""
    for _ in range(3):
        for name in backlog.arrivals:
            backlog.notice(name)
        time.sleep(2 * SETTLE_S)
    return [record.title for record in backlog.records("waiting")]


def work_off(backlog):
    """Gives each record's title and status."""
    notice(backlog)
    for record in backlog.records("waiting"):
        record.setup = backlog.setups[record.experiment]
        try:
            run = backlog.prepare(record)
        except ValueError as refusal:
            record.state = "failed"
            record.was_refused = True
            record.reason = str(refusal)
        else:
            summary = run.execute()
            backlog.note_result(record, run, summary, picture_of(run.out))
            record.state = "done"
            record.reason = summary["reason"]
            backlog.replace_earlier(record)
        backlog.ledger.save(record)
    return [(record.title, record.status) for record in backlog.ledger.records]


def drain(service):
    """Takes a service round by round until it has no more work."""
    for _ in range(2):
        time.sleep(2 * SETTLE_S)
        while service.round():
            pass
    assert service.troubles.warnings == []
    return {record.title: record.status for record in service.backlog.ledger.records}
