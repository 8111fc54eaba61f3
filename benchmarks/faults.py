"""Kills at random moments, and a disk that really fills: `python benchmarks/faults.py [TRIAL]...`. Linux only."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import xxhash

import tomoloom
from tomoloom.experiment.recipe import Recipe
from tomoloom.runner import Run
from trials import command, dask_cluster, run, scan, wait_for

TIGHT = "--memory", "432MB"  # `tv` then works on disk, and `measure` still fits


def steps(folder, weight=0.1):
    tv = {"tv": {"weight": weight, "iterations": 4}}
    return [scan(folder, "cone", 56, 32, slices=256), "fbp", tv, "threshold", "measure", "export"]


def bits(out):
    """Of every chunk of every step, and of the values."""
    summary, digest = tomoloom.open_result(out).attrs["summary"], xxhash.xxh3_128()
    for step in summary["steps"]:
        for path in sorted(out.glob(f"store/{step['entry']}.zarr/*/c.*")):
            digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest(), json.dumps(summary["values"])


def kills(folder, count, options, victim=lambda process: process.pid):
    """Each moment is drawn from the time that a clean run takes once it has claimed its folder."""
    experiment, draw = steps(folder), random.Random(count)
    for name in ("warm", "clean"):
        clean = run(folder / name, experiment, *options)
    span, expected = sum(clean.seconds(step) for step in ("read", "fbp", "tv", "threshold", "measure")), bits(clean.out)
    while count:
        shutil.rmtree(out := folder / "killed", ignore_errors=True)
        with subprocess.Popen(command(out, experiment, *options), stdout=subprocess.DEVNULL) as process:
            wait_for((out / "store").exists)
            start, moment = time.perf_counter(), draw.uniform(0, span)
            with suppress(subprocess.TimeoutExpired):
                assert process.wait(moment) == 0
                span = time.perf_counter() - start  # it was over before the moment came
                continue
            os.kill(killed := victim(process), signal.SIGKILL)
        if killed == process.pid:
            with suppress(tomoloom.InputError):
                assert bits(out) == expected, "an unfinished run opened"
            run(out, experiment, *options)
        else:
            assert process.returncode == 0, "the run did not outlive its worker"
        assert bits(out) == expected
        print(f"killed {'the run' if killed == process.pid else 'a worker'} at {moment:.2f} of {span:.2f} s: same bits")
        count -= 1


def run_kills(folder):
    kills(folder, 8, TIGHT)


def cluster_kills(folder):
    with dask_cluster(folder, 2) as client:

        def worker(_):
            client.wait_for_workers(2)
            return random.choice(list(client.run(os.getpid).values()))

        options = *TIGHT, "--scheduler", client.scheduler.address
        kills(folder / "of_runs", 5, options)
        kills(folder / "of_workers", 7, options, worker)


def full_disk(folder):
    """Runs itself again with a file system of 250 MB that no other process sees."""
    script = 'mount -t tmpfs -o size=250m none "$1" && exec "$2" "$3" --filling "$1" "$1-scan"'
    (small := folder / "small").mkdir()
    unshared = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", small, sys.executable, __file__]
    subprocess.run(unshared, check=True)


def filling(small, folder):
    """Another program takes all the space that is left, at each moment of progress in turn."""
    experiment, ballast = Recipe({"steps": steps(folder)}), small / "ballast"

    class Filler:
        left = -1

        @tomoloom.hookimpl
        def tomoloom_progress(self):
            self.left -= 1
            if self.left == 0:
                with suppress(OSError):
                    ballast.write_bytes(bytes(shutil.disk_usage(small).free))

    Run(experiment, folder / "clean", TIGHT[1]).execute([filler := Filler()])
    expected = bits(folder / "clean")
    for moment in range(1, -filler.left, 3):
        shutil.rmtree(out := small / "out", ignore_errors=True)
        filler.left, outcome = moment, "finished"
        try:
            Run(experiment, out, TIGHT[1]).execute([filler])
        except OSError as failure:
            outcome = str(failure)
            assert not (out / "summary.json").exists()
        ballast.unlink()
        cached = [step["id"] for step in Run(experiment, out, TIGHT[1]).execute()["steps"] if step["cached"]]
        assert bits(out) == expected
        print(f"{outcome}\n    then the same bits, with {len(cached)} steps kept")


TRIALS = {"run_kills": run_kills, "cluster_kills": cluster_kills, "full_disk": full_disk}

if __name__ == "__main__":
    os.environ["TOMOLOOM_CHECKPOINT_S"] = "0"  # so that kills fall into checkpoints too
    if sys.argv[1:2] == ["--filling"]:
        sys.exit(filling(*map(Path, sys.argv[2:])))
    for name in sys.argv[1:] or TRIALS:
        with TemporaryDirectory() as temporary:
            TRIALS[name](Path(temporary))
