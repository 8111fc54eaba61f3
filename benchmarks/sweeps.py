"""A sweep of many small cases, beside a loop that runs each case alone in one result folder.

`python benchmarks/sweeps.py [CASES]` gives, on Linux, the memory that a sweep keeps for each step of each case.
"""

import resource
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import tomoloom

STEPS = [{"phantom": {"size": 64, "slices": 1}}, "scan", "normalize", "fbp", "compare"]
SWEEP = {"fbp.filter": ["ramp", "hann", "cosine"], "scan.photons": [1e3, 3e3, 1e4, 3e4, 1e5], "seed": list(range(20))}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rows():
    cases = [[f"{axis}={value}" for axis, value in zip(SWEEP, case, strict=True)] for case in product(*SWEEP.values())]
    with TemporaryDirectory() as folder:
        tomoloom.run({"steps": STEPS}, Path(folder, "warm"))
        first, again = (
            seconds(lambda: tomoloom.run({"steps": STEPS, "sweep": SWEEP}, Path(folder, "sweep"))) for _ in range(2)
        )
        tenth = [case for case in cases if case[-1] in ("seed=0", "seed=1")]
        loop = 10 * seconds(lambda: [tomoloom.run({"steps": STEPS}, folder, settings=case) for case in tenth])
    yield f"A sweep of {len(cases)} cases of 64²", first, "A loop of runs, from a tenth of them", loop
    yield "The same sweep again", again, "The same loop", loop


def remembered_bytes(cases):
    """With the steps of an inspection, which give the most arrays and values."""
    phantom = {"size": 24, "slices": 8, "count": 1, "inclusions": 0, "defect_size": [0.1, 0.12]}
    accept = {"rules": [{"quantity": "porosity_percent", "max": 1}]}
    steps = [{"phantom": phantom}, "scan", "normalize", "fbp", "threshold", "measure", {"accept": accept}]
    peaks = []
    for count in (2, cases):
        with TemporaryDirectory() as folder:
            tomoloom.run({"steps": steps, "sweep": {"seed": {"count": count}}}, folder)
        peaks.append(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return (peaks[1] - peaks[0]) / (cases * len(steps))


if __name__ == "__main__":
    cases = int(sys.argv[1]) if sys.argv[1:] else 500
    print(f"{remembered_bytes(cases):,.0f} bytes for each step of {cases:,} cases")
