"""`tomoloom serve` under kills, and with a long history: `python benchmarks/unattended.py [kills] [files] [folders]`.

`kills`: 200 scans and a cron schedule, across three kills. Each scan has its own attenuation, so a result that is
missing, doubled, mixed up or made from half a copy shows.

`files` and `folders`: what a small scan costs with no old scans and with 10,000, beside a bare `tomoloom run`. The old
ones lie in the watched folder, as files or each in a folder, and are in the ledger, the index and Prefect's database.
"""

import os
import re
import resource
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from uuid import uuid4

import h5py
import numpy as np
import tifffile

import tomoloom
from tomoloom.base.digests import digest
from tomoloom.experiment.triggers import Watch
from tomoloom_flows.records.ledger import Ledger
from tomoloom_flows.watching.arrivals import Arrivals

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import beads
from serving import Serving, index_rows, statuses, wait_for

SCANS = 200
SLOW_FILE = 3
SLOW_FOLDER = 10
BROKEN = 7
WHITE = 50_000
OLD_SCANS = 10_000
TIMED_SCANS = 7
SETTLE_S = 0.5
PATTERNS = {"files": "scan*.h5", "folders": "*/scan*.h5"}
STEPS = """
steps:
  - read: {geometry: {angles_deg: {stop: 180, count: 120}, detector: {pixel_mm: 1}}}
  - normalize: {white_level: 50000}
  - fbp
  - threshold
  - measure
  - accept: {rules: [{quantity: porosity_percent, max: 1}]}
"""
TIMED = 'steps: [{phantom: {size: 32, slices: 1}}, scan, normalize, fbp]\nschedule: {cron: "* * * * *"}'
PROJECTIONS = beads.project(beads.scanner())


def strength(number):
    return 1 + number / 80


def counts_of(number):
    return np.round(WHITE * np.exp(-strength(number) * PROJECTIONS)).astype(np.uint16)


def write_scan(path, number):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["exchange/data"] = counts_of(number)
    return path


def deliver(folder, number):
    """Each tenth scan is a folder of TIFFs. The slow ones take 30 s, and close their file between pieces."""
    path = folder / "incoming" / f"scan {number}"
    if number % 10 == 0:
        path.mkdir()
        for view, image in enumerate(counts_of(number)):
            tifffile.imwrite(path / f"view_{view}.tif", image)
            if number == SLOW_FOLDER:
                time.sleep(30 / len(PROJECTIONS))
        return
    pieces = np.array_split(np.fromfile(write_scan(folder / f"{number}.h5", number), np.uint8), 6)
    for piece in pieces[:3] if number == BROKEN else pieces:
        with path.with_suffix(".h5").open("ab") as copy:
            copy.write(piece.tobytes())
        if number == SLOW_FILE:
            time.sleep(5)


def finished(out):
    rows = [row for row in index_rows(out) if row["experiment"] == "line"]
    return [row["status"] for row in rows if row["status"] in ("pass", "fail", "review", "error")]


def await_the_middle_of_a_run(serving, after):
    wait_for(lambda: len(finished(serving.out)) >= after, 900)
    wait_for(lambda: any(not store.with_name("summary.json").exists() for store in serving.out.glob("line/*/store")))


def kills(folder):
    (folder / "incoming").mkdir()
    (folder / "line.yaml").write_text(STEPS + 'watch: {folder: incoming, pattern: "scan*"}')
    (folder / "minutely.yaml").write_text(TIMED)
    with Serving(folder, "line.yaml", "minutely.yaml") as first:
        assert first.api
        for number in (SLOW_FILE, SLOW_FOLDER):
            threading.Thread(target=deliver, args=(folder, number)).start()
        for number in set(range(150)) - {SLOW_FILE, SLOW_FOLDER}:
            deliver(folder, number)
        await_the_middle_of_a_run(first, after=40)
        next(child for child in first.process.children() if "service_process" in child.cmdline()[3]).kill()
        print("Killed the process that runs the scans", flush=True)
        await_the_middle_of_a_run(first, after=80)
        first.stop(kill=True)
        print("Killed the supervisor; no process was left", flush=True)
    with Serving(folder, "line.yaml", "minutely.yaml") as second:
        await_the_middle_of_a_run(second, after=120)
        for process in [*second.process.children(recursive=True), second.process]:
            process.kill()
        second.process.wait()
        print("Killed all processes at once, the server too", flush=True)
    for number in range(150, SCANS):
        deliver(folder, number)
    with Serving(folder, "line.yaml", "minutely.yaml") as third:
        wait_for(lambda: len(finished(third.out)) == SCANS, 900)
        wait_for(lambda: any(run["state_type"] == "COMPLETED" for run in third.flow_runs("minutely")))
        runs = third.flow_runs("line")
        assert third.stop() == 0

    log = "".join(serving.log.read_text() for serving in (first, second, third))
    endings = Counter(re.findall(r"  line  (.*?)  (?:pass|fail|review|error)", log))
    summaries = list(third.out.glob("line/*/summary.json"))
    states = Counter(run["state_type"] for run in runs)
    print(f"Index: {dict(Counter(finished(third.out)))}; {len(summaries)} results")
    print(f"Flow runs: {dict(states)}, {sum(run['run_count'] > 1 for run in runs)} resumed")
    assert states == {"COMPLETED": SCANS - 1, "FAILED": 1}
    assert len({run["name"] for run in runs}) == SCANS
    assert len(summaries) == SCANS - 1
    assert list(endings.values()) == [1] * SCANS
    for number in set(range(SCANS)) - {BROKEN}:
        result = tomoloom.open_result(third.out / f"line/scan_{number}")
        assert result.data.sizes["angle"] == len(PROJECTIONS)
        assert np.abs(result.data - strength(number) * PROJECTIONS).mean() < 1e-3
        beads.check(result.image, mu=beads.MU * strength(number))
    print("Each scan was judged once, and each result is that of its own, whole scan")


def path_of(folder, layout, name):
    subfolder = name if layout == "folders" else ""
    return folder / "incoming" / subfolder / f"scan {name}.h5"


def cpu_seconds(serving):
    return sum(sum(process.cpu_times()[:2]) for process in [serving.process, *serving.process.children()])


def served_costs(folder, layout, first):
    """The median seconds, on the clock and of all processes, from a scan's arrival until the index has its verdict.

    On the clock, that includes `settle_s` and the wait for the next look.
    """
    clock = []
    cpu = []
    with Serving(folder, "line.yaml") as serving:
        assert serving.api
        for number in range(first, first + TIMED_SCANS + 1):
            time.sleep(1 + number % TIMED_SCANS / TIMED_SCANS)  # so that scans arrive at any time between two looks
            name = write_scan(path_of(folder, layout, str(number)), number).name
            start = time.monotonic()
            cpu_before = cpu_seconds(serving)
            wait_for(lambda name=name: re.search(f"{name}  (pass|fail|review)", serving.log.read_text()))
            wait_for(lambda number=number: f"scan_{number}/report.html" in (serving.out / "index.html").read_text())
            clock.append(time.monotonic() - start)
            time.sleep(0.5)  # the server takes in the tasks and the logs afterward
            cpu.append(cpu_seconds(serving) - cpu_before)
    assert "running" not in statuses(serving.out).values()
    return median(clock[1:]), median(cpu[1:])  # the first also loads the kernels


def bare_costs(folder):
    clock = []
    cpu = []
    for number in range(3):
        scan = write_scan(folder / f"bare {number}.h5", number)
        line = [sys.executable, "-m", "tomoloom_flows", "run", "line.yaml", "--set", f"read.path={scan}"]
        start = time.monotonic()
        cpu_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*line, "--out", f"bare-{number}"], cwd=folder, check=True, capture_output=True)
        clock.append(time.monotonic() - start)
        cpu.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before)
    return median(clock), median(cpu)


def add_history(folder, layout):
    """Copies of the last record and of its flow run."""
    names = []
    for number in range(OLD_SCANS):
        path = path_of(folder, layout, f"old {number}")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"judged long ago")
        names.append(path.relative_to(folder / "incoming").as_posix())
    arrivals = Arrivals(Watch(folder=folder / "incoming", pattern=PATTERNS[layout]))
    arrivals.scans()
    ledger = Ledger(folder / "results")
    last = ledger.records[-1]
    for number, name in enumerate(names):
        moment = last.taken - 1800 * (OLD_SCANS - number + 1)
        signature = digest(arrivals.states(name))
        result = f"line/old_{number}"
        (ledger.out / result).mkdir()
        ledger.save(replace(last, scan=name, folder=result, taken=moment, queued=moment, signature=signature))

    with closing(sqlite3.connect(folder / "results/.tomoloom/prefect/prefect.db")) as database, database:
        database.row_factory = sqlite3.Row
        run = dict(database.execute("select * from flow_run where state_type = 'COMPLETED'").fetchone())
        copies = [run | {"id": str(uuid4()), "idempotency_key": None} for _ in names]
        database.executemany(f"insert into flow_run values ({', '.join(f':{column}' for column in run)})", copies)
    os.sync()


def history(folder, layout):
    (folder / "incoming").mkdir()
    watch = f'watch: {{folder: incoming, pattern: "{PATTERNS[layout]}", settle_s: {SETTLE_S}}}'
    (folder / "line.yaml").write_text(STEPS + watch)
    costs = {"A bare `tomoloom run`": bare_costs(folder), "Served, no old scans": served_costs(folder, layout, 0)}
    add_history(folder, layout)
    costs[f"Served, {OLD_SCANS:,} old {layout}"] = served_costs(folder, layout, 20)
    print("| A small scan | On the clock | CPU |\n|---|--:|--:|")
    for name, (clock, cpu) in costs.items():
        print(f"| {name} | {clock:.2f} s | {cpu:.2f} s |")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["kills", *PATTERNS]:
        with TemporaryDirectory() as scratch:
            if part == "kills":
                kills(Path(scratch))
            else:
                history(Path(scratch), part)
