"""How often faulty and ordinary scans are doubted: `python benchmarks/scan_doubts.py [FAULT]...`.

Each scan is of a random part, 64 or 96 pixels wide, from the simulator in tests/support/lab.py. It goes through
`normalize`, `find_center`, `fbp` and the checks of `measure`. The limits were set on the seeds under FIRST_SEED.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import lab

FIRST_SEED = 10_000
SCANNERS = {"Cone, 360°": ("cone", 360), "Cone, 210°": ("cone", 210), "Parallel, 180°": ("parallel", 180)}
ORDINARY_SCANS = 100
FAULTY_SCANS = 10
# The doubt that names each fault, and words by which a refusal names it.
CAUSES = {
    "dark_views": ("dark_views", "are dark"),
    "blank_views": ("blank_views", "are blank"),
    "repeated_views": ("repeated_views", "is repeated"),
    "not_finite": ("not_finite", "NaN"),
    "saturated": ("saturated", "saturates"),
    "starved": ("starved", "starved"),
    "truncated": ("truncated", "wider than"),
    "limited_angle": ("limited_angle", "views cover"),
    "few_views": ("few_views", "too few views"),
    "horizontal_axis": ("horizontal_axis", "horizontal"),
    "leaning_axis": ("leaning_axis", "leans toward"),
    "rolled_axis": ("rolled_axis", "leans sideways"),
    "wrong_center": ("wrong_center", "column"),
    "drift": ("motion", "moved"),
    "slip": ("motion", "moved"),
    "shaking": ("motion", "moved"),
    "wrong_angles": ("inconsistent", "angles"),
}
MENDED_BY_FIND_CENTER = ("rolled_axis", "wrong_center")


def doubts(fault, scanner, count):
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        random = np.random.default_rng([seed, *fault.encode()])
        setup = lab.random_setup(random, int(random.choice([64, 64, 96])), *scanner)
        steps = ["fbp"] if fault in MENDED_BY_FIND_CENTER else ["find_center", "fbp"]
        yield lab.judged(getattr(lab, fault)(random, setup), *steps)


def cell(fault, scanner):
    if fault == "ordinary":
        return f"{np.mean([bool(found) for found in doubts(fault, scanner, ORDINARY_SCANS)]):.0%}"
    name, words = CAUSES[fault]
    results = list(doubts(fault, scanner, FAULTY_SCANS))
    rightly = np.mean([name in found or words in found.get("refused", "") for found in results])
    at_all = np.mean([bool(found) for found in results])
    return f"{rightly:.0%}" if rightly == at_all else f"{rightly:.0%} ({at_all:.0%})"


if __name__ == "__main__":
    print("Doubted or refused for the right cause, and in brackets for any; ordinary scans for any.\n")
    print(f"| Scan | {' | '.join(SCANNERS)} |\n|---|--:|--:|--:|")
    for fault in sys.argv[1:] or ["ordinary", *CAUSES]:
        print(f"| {fault} | {' | '.join(cell(fault, scanner) for scanner in SCANNERS.values())} |", flush=True)
