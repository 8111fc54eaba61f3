"""Runs the chosen cases, and prints a Markdown table with one row for each."""

import argparse
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from stages import CASES, Unavailable
from stages.timing import measure
from tomoloom import Reader, Stage
from tomoloom.plugin.registry import components

MOST_MOVES = 3
LEGEND = f"""
Each size has: the input; the step through Python; how many times as fast as the peer that is and, after a slash, how
many times as long as reading and writing its data once; the whole command, with its peak memory. Bold is slower than
the peer or, for a simple block-wise stage, more than {MOST_MOVES} times the reading and writing."""


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m stages", description=__doc__)
    parser.add_argument("names", nargs="*", help="the first words of cases, or a file of them such as data_cases")
    parser.add_argument("--size", choices=["small", "large"])
    parser.add_argument("--quick", action="store_true", help="skip the command line")
    parser.add_argument("--folder", type=Path, help="keep the earlier steps here, for the next time")
    options = parser.parse_args(arguments)
    for file in sorted(Path(__file__).parent.glob("*_cases.py")):
        import_module(f"stages.{file.stem}")
    sizes = [options.size] if options.size else ["small", "large"]

    print("| Case | Peer |", *(f"{size.title()} | Step | Peer / I/O | Command |" for size in sizes))
    print("|---|---|" + "---|--:|--:|--:|" * len(sizes))
    with TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        for case in CASES:
            if not options.names or any(_is_named(case, name) for name in options.names):
                print(_row(case, sizes, folder, options.quick), flush=True)
    if not options.names:
        print(LEGEND)
        names = [*components(Stage), *(f"read {name}" for name in components(Reader))]
        if lacking := [name for name in names if not any(_is_named(case, name) for case in CASES)]:
            print("\nWithout a case:", ", ".join(sorted(lacking)))


def _is_named(case, name):
    return f"{case.name.replace(',', '')} ".startswith(f"{name} ") or case.trial.__module__ == f"stages.{name}"


def _row(case, sizes, folder, quick):
    try:
        timings = [measure(case, size == "large", folder, quick) for size in sizes]
    except (Unavailable, ImportError) as cause:
        return f"| {case.name} | skipped: {cause} |"
    cells = [cell for timing in timings for cell in _cells(timing, case.simple)]
    return f"| {' | '.join([case.name, timings[-1].peer or 'none', *cells])} |"


def _cells(timing, simple):
    ratios = ["-"]
    if timing.peer_seconds:
        ratios = [_ratio(timing.peer_seconds / timing.seconds, timing.seconds > timing.peer_seconds)]
    if timing.moving_seconds:
        moves = timing.seconds / timing.moving_seconds
        ratios.append(_ratio(moves, simple and moves > MOST_MOVES))
    run = timing.command
    command = f"{_duration(run.wall_seconds)}, {run.peak_bytes / 1e9:.2f} GB" if run else ""
    return timing.size, _duration(timing.seconds), " / ".join(ratios), command


def _ratio(ratio, misses):
    text = f"{ratio:.1f}" if ratio < 10 else f"{ratio:,.0f}"
    return f"**{ratio:.2f}**" if misses else text


def _duration(seconds):
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
