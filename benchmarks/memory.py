"""Runs under `--memory 1GB` beside the same in memory: `python benchmarks/memory.py [TRIAL]...`.

It needs 16 GB of memory, and 12 GB of disk in the temporary folder.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from trials import difference, run, scan

FEW = {"iterations": 3, "weight": 0.1}
GIVES = {"fbp": ["image"], "tv": ["image"], "bayes": ["image", "std", "draws"], "potts": ["image", "probabilities"]}
# The beam, the size, the views, and the steps. 800 cubed is 2 GB, and 371 cubed a tenth of that.
TRIALS = {
    "fbp": ("parallel", 800, 512, ["fbp", "threshold", "measure"]),
    "fbp_tenth": ("parallel", 371, 512, ["fbp", "threshold", "measure"]),
    "fdk": ("cone", 800, 256, ["fbp"]),
    "fdk_tenth": ("cone", 371, 256, ["fbp"]),
    "tv": ("cone", 416, 90, [{"tv": FEW}]),
    "bayes": ("cone", 336, 48, [{"bayes": FEW | {"draws": 2}}]),
    "potts": ("cone", 336, 48, [{"potts": FEW | {"rounds": 2, "classes": 2}}]),
}


def trial(name, folder):
    beam, size, views, steps = TRIALS[name]
    done = [scan(folder, beam, size, views)]
    before = run(folder / "read", done, "--memory", "1GB")
    for step in steps:
        done.append(step)
        stage = step if isinstance(step, str) else next(iter(step))
        roomy, tight = (
            run(folder / f"{stage}-{limit}", done, "--memory", limit, after=before) for limit in ("16GB", "1GB")
        )
        cells = [f"{each.peak_bytes / 1e9:.2f} GB, {each.seconds(stage):.1f} s" for each in (roomy, tight)]
        apart = (
            max(difference(tight, roomy, name) for name in GIVES[stage])
            if stage in GIVES
            else values_apart(tight, roomy)
        )
        ratio = tight.seconds(stage) / roomy.seconds(stage)
        print(
            f"| `{stage}`, {beam}, {size}³, {views} views | {' | '.join(cells)} | {ratio:.2f} | {apart:.0e} |",
            flush=True,
        )
        shutil.rmtree(roomy.out)
        before = tight


def values_apart(one, other):
    a, b = (json.loads((run.out / "summary.json").read_text())["values"] for run in (one, other))
    return max(abs(a[name]["value"] / item["value"] - 1) for name, item in b.items() if item["value"])


if __name__ == "__main__":
    print("| Work | With 16 GB | With 1 GB | Times as long | Difference |\n|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or TRIALS:
        with TemporaryDirectory() as folder:
            trial(name, Path(folder))
