"""Fifty scans and a cron schedule through `tomoloom serve`, killed midway: `python benchmarks/unattended.py`.

Each scan has its own attenuation, so a result that is missing, doubled, mixed up or made from half a copy shows.
"""

import sys
import threading
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import tifffile

import tomoloom

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import beads
from serving import Serving, flow_runs, statuses, wait_for

SCANS, SLOW_FILE, SLOW_FOLDER, BROKEN, WHITE = 50, 3, 10, 7, 50_000
WATCHED = """
steps:
  - read: {geometry: {angles_deg: {stop: 180, count: 120}, detector: {pixel_mm: 1}}}
  - normalize: {white_level: 50000}
  - fbp
  - threshold
  - measure
  - accept: {rules: [{quantity: porosity_percent, max: 1}]}
watch: {folder: incoming, pattern: "scan*"}
"""
TIMED = 'steps: [{phantom: {size: 32, slices: 1}}, scan, normalize, fbp]\nschedule: {cron: "* * * * *"}'
PROJECTIONS = beads.project(beads.scanner())


def strength(number):
    return 1 + number / 20


def deliver(folder, number):
    """Each tenth scan is a folder of TIFFs. The slow ones take 30 s, and close their file between pieces."""
    counts = np.round(WHITE * np.exp(-strength(number) * PROJECTIONS)).astype(np.uint16)
    path = folder / "incoming" / f"scan {number}"
    if number % 10 == 0:
        path.mkdir()
        for view, image in enumerate(counts):
            tifffile.imwrite(path / f"view_{view}.tif", image)
            time.sleep(30 / len(counts) * (number == SLOW_FOLDER))
        return
    with h5py.File(source := folder / f"{number}.h5", "w") as file:
        file["exchange/data"] = counts
    pieces = np.array_split(np.fromfile(source, np.uint8), 6)
    for piece in pieces[:3] if number == BROKEN else pieces:
        with path.with_suffix(".h5").open("ab") as copy:
            copy.write(piece.tobytes())
        time.sleep(5 * (number == SLOW_FILE))


def finished(out):
    return {scan: status for scan, status in statuses(out).items() if status in ("pass", "fail", "review", "error")}


def trial(folder):
    (folder / "incoming").mkdir()
    (folder / "line.yaml").write_text(WATCHED)
    (folder / "minutely.yaml").write_text(TIMED)
    slow = [threading.Thread(target=deliver, args=(folder, number)) for number in (SLOW_FILE, SLOW_FOLDER)]
    with Serving(folder, "line.yaml", "minutely.yaml") as first:
        assert first.api
        for thread in slow:
            thread.start()
        for number in set(range(35)) - {SLOW_FILE, SLOW_FOLDER}:
            deliver(folder, number)
        wait_for(lambda: len(finished(first.out)) >= 20, 300)
        wait_for(lambda: any(not store.with_name("summary.json").exists() for store in first.out.glob("line/*/store")))
        first.stop(kill=True)
    print(f"Killed (-9) with {dict(Counter(statuses(first.out).values()))}; no process was left")
    for number in range(35, SCANS):
        deliver(folder, number)
    with Serving(folder, "line.yaml", "minutely.yaml") as second:
        api, start, before = second.api, time.monotonic(), len(finished(second.out))
        wait_for(lambda: len(finished(second.out)) == SCANS, 300)
        print(
            f"The other {SCANS - before} took {time.monotonic() - start:.0f} s, with 10 s of waiting for them to rest"
        )
        wait_for(lambda: any(run["state_type"] == "COMPLETED" for run in flow_runs(api, "minutely")))
        runs, fired = flow_runs(api, "line"), flow_runs(api, "minutely")
        assert second.stop() == 0

    log = first.log.read_text() + second.log.read_text()
    summaries = list(second.out.glob("line/*/summary.json"))
    resumed = sum(run["run_count"] > 1 for run in runs)
    print(f"Index: {dict(Counter(finished(second.out).values()))}; {len(summaries)} results")
    print(f"Flow runs: {dict(Counter(run['state_type'] for run in runs))}, {resumed} resumed")
    print(f"Cron runs: {dict(Counter(run['state_type'] for run in fired))}")
    assert Counter(run["state_type"] for run in runs) == {"COMPLETED": SCANS - 1, "FAILED": 1}
    assert len({run["name"] for run in runs}) == SCANS
    assert (len(summaries), log.count("  error: ")) == (SCANS - 1, 1)
    for number in set(range(SCANS)) - {BROKEN}:
        result = tomoloom.open_result(second.out / f"line/scan_{number}")
        assert result.data.sizes["angle"] == len(PROJECTIONS)
        assert np.abs(result.data - strength(number) * PROJECTIONS).mean() < 1e-3
        beads.check(result.image, mu=beads.MU * strength(number))
    print("Each result is that of its own, whole scan")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        trial(Path(scratch))
