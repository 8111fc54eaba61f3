"""Whether scrap is caught: `python benchmarks/verdicts.py [GROUP]... [--first SEED] [--parts COUNT]`.

The groups are lot, cracks, skin, inserts, measured, and faulty, which is the lot with faults in its scans.

The parts come from benchmarks/lot, whose scanner shares no code with tomoloom. The constants of `threshold` and
`measure` were set on seeds under 30,000.
"""

import os
from argparse import ArgumentParser
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tomoloom
from lot import flaws
from lot.parts import MOST_POROSITY_PERCENT, SCRAP, Part, random_part
from lot.scanner import WHITE, Faults, scan

VERDICTS = ("pass", "review", "fail")
TOLERANCE = 0.25  # of a length or a volume
KNOWN_VOID_PERCENT = {
    "porous_volumes/100_fiberform.tif": 83.3,  # by the threshold that its authors give; the others by Otsu's
    "porous_volumes/snow.tif": 41.0,
    "qim3d_volumes/cement_128x128x128.tif": 17.2,
    "qim3d_volumes/bone_128x128x128.tif": 52.8,
}


@dataclass(frozen=True)
class Judged:
    part: Part
    summary: dict
    centers: np.ndarray
    """Of the defects that were found. Like their sizes, these are in voxels."""
    lengths: np.ndarray
    volumes: np.ndarray

    def holds(self, name, truth):
        value = self.summary["values"][name]
        return value["low"] <= truth <= value["high"]

    def ratios(self, flaw):
        """The length and the volume that were found at a flaw, over the true ones; zeros if nothing was."""
        near = np.flatnonzero(np.linalg.norm(self.centers - flaw.center, axis=1) < flaw.length / 2)
        if not len(near):
            return 0, 0
        row = near[self.lengths[near].argmax()]
        return self.lengths[row] / flaw.length, self.volumes[row] / flaw.missing


def judged(part, is_faulty=False):
    """By the manual's recipe, with no parameters but the scan's own and the limits."""
    counts, geometry = scan(part, Faults.random(part.seed) if is_faulty else Faults())
    limits = {
        "porosity_percent": MOST_POROSITY_PERCENT,
        "largest_diameter_mm": part.limit_mm,
        "largest_inclusion_mm": part.limit_mm,
    }
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder, "scan.npy"), counts)
        steps = [
            {"read": {"path": path, "geometry": geometry}},
            {"normalize": {"white_level": WHITE}},
            *("correct", "fbp", "threshold", "measure"),
            {"accept": {"rules": [{"quantity": name, "max": limit} for name, limit in limits.items()]}},
        ]
        result = tomoloom.run({"steps": steps}, Path(folder, "out"))
        centers = np.column_stack([result[f"defect_{dim}_mm"].values for dim in "xyz"]) / part.voxel_mm
        lengths = result.defect_largest_diameter_mm.values / part.voxel_mm
        volumes = result.defect_volume_mm3.values / part.voxel_mm**3
        return Judged(part, result.attrs["summary"], centers, lengths, volumes)


def share(flags):
    return f"{sum(flags)} of {len(flags)}"


def within_tolerance(ratios):
    return share([abs(ratio - 1) <= TOLERANCE for ratio in ratios])


def lot(seeds, is_faulty=False):
    results = []
    for seed in seeds:
        results.append(result := judged(part := random_part(seed), is_faulty))
        if result.summary["verdict"] != ("fail" if part.scrap else "pass"):
            what = f"{part.size}, {part.material}, {part.layout}, {part.scrap or 'sound'}"
            print(f"Seed {seed} ({what}): {result.summary['verdict']}. {result.summary['reason']}", flush=True)

    print("\n| Parts | Pass | Review | Fail |\n|---|--:|--:|--:|")
    for title, kinds in {"sound": [None], "scrap": SCRAP, **{kind: [kind] for kind in SCRAP}}.items():
        counts = Counter(result.summary["verdict"] for result in results if result.part.scrap in kinds)
        print(f"| {title} | {' | '.join(str(counts[verdict]) for verdict in VERDICTS)} |")
    porosities = [result.holds("porosity_percent", result.part.porosity_percent) for result in results]
    lengths = [result.holds("largest_diameter_mm", result.part.largest_mm) for result in results]
    print(f"\nThe intervals hold the porosity of {share(porosities)}, and the largest defect of {share(lengths)}.")
    for kind in ("crack", "surface crack", "sponge", "powder"):
        found = [result.ratios(flaw) for result in results for flaw in result.part.flaws if flaw.kind == kind]
        lengths, volumes = np.reshape(found, (-1, 2)).T
        print(f"Within 25%, of {kind}: the length of {within_tolerance(lengths)},", end=" ")
        print(f"and the volume of {within_tolerance(volumes)}.")


def faulty(seeds):
    lot(seeds, is_faulty=True)


def cracks(seeds):
    seeded(seeds, partial(flaws.crack, width=0.4), "Cracks of 6 to 10 by 0.4 voxels")


def skin(seeds):
    seeded(seeds, flaws.crack_under_face, "Such cracks just under a face")


def inserts(seeds):
    """The lot's sound parts with inserts, each made scrap by one hairline crack at an insert."""
    verdicts = {place: Counter() for place in flaws.PLACES_AT_INSERT}
    parts = (random_part(seed) for seed in seeds if seed % 2 == 0)
    for part, place in zip((part for part in parts if part.layout == "inserts"), cycle(verdicts)):
        random = np.random.default_rng([part.seed, 2])
        flaws.crack_at_insert(part.bodies[0], random, random.uniform(1.4, 2.4) * part.limit_mm / part.voxel_mm, place)
        verdicts[place][judged(part).summary["verdict"]] += 1
    for place, counts in verdicts.items():
        print(f"A crack {place}: {dict(counts)}")


def seeded(seeds, add_crack, title):
    """Six short hairline cracks in each of a tenth of the lot's sound parts."""
    ratios = []
    for seed in seeds[:: 2 * 10]:
        part = random_part(seed - seed % 2)
        random = np.random.default_rng([seed, 2])
        for body in random.choice(part.bodies, 6):
            with suppress(flaws.NoRoom):
                add_crack(body, random, random.uniform(6, 10))
        result = judged(part)
        ratios += [result.ratios(flaw)[0] for flaw in part.flaws if flaw.kind == "crack"]
    found = share([ratio > 0 for ratio in ratios])
    print(f"{title}: {found} are found, and {within_tolerance(ratios)} within 25% in length.")


def measured(_):
    print("| Volume | Known void | Total porosity |\n|---|--:|--:|")
    for name, known in KNOWN_VOID_PERCENT.items():
        read = {"path": Path(os.environ["TOMOLOOM_DATA"], name), "values": "image"}
        with TemporaryDirectory() as folder:
            result = tomoloom.run({"steps": [{"read": read}, "threshold", "measure"]}, folder)
        print(f"| {name} | {known}% | {result.attrs['summary']['values']['total_porosity_percent']['value']:.1f}% |")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["lot", "cracks", "skin", "measured"])
    parser.add_argument("--first", type=int, default=30_000)
    parser.add_argument("--parts", type=int, default=320)
    arguments = parser.parse_args()
    for group in arguments.groups:
        globals()[group](range(arguments.first, arguments.first + arguments.parts))
