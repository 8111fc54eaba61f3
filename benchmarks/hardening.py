"""What is left of cupping and streaks: `python benchmarks/hardening.py [shading] [pores] [harm] [flaws] [speed]`.

The scans come from tests/support/tube.py, whose spectrum and scatter have other forms than the fitted model. No
constant was set on these random ones.
"""

import sys
import time
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np

from tomoloom import in_parallel, spans
from tomoloom.testing import apply
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.preprocess.beam_hardening import BeamHardening
from tomoloom_plugins.preprocess.correct.coarse import CoarseScan
from tomoloom_plugins.preprocess.projections import Projections
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.segment.threshold import Threshold

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import tube
from tube import Bench, ball, rod

SCANS = 8
PORE_RADIUS = 0.045


def corrected(bench, data):
    return apply(BeamHardening(), bench.scene(data))


def random_bench(random, number):
    return Bench(
        columns=int(random.choice([112, 128, 160])),
        rows=40,
        beam=str(random.choice(["cone", "cone", "parallel"])),
        kv=random.uniform(150, 225),
        copper_mm=random.uniform(0.1, 1.5),
        width_mm=random.uniform(24, 34),
        scatter=random.uniform(0.005, 0.02),
        scatter_form=tube.SCATTER_FORMS[number % len(tube.SCATTER_FORMS)],
        blur_pixels=random.uniform(0.3, 0.7),
        photons=1e5,
        seed=number,
    )


def random_solids(random, material):
    if material != "steel":
        return tube.pinned(material, radius=random.uniform(0.08, 0.14))
    solids = [rod("steel", *random.uniform(-0.05, 0.05, 2), random.uniform(0.55, 0.8, 2), 1)]
    return [*solids, rod("steel", 0.2, 0, 0.15, 1, share=-1)] if random.random() < 0.5 else solids


def shading():
    print("| Part | Unevenness before | Share that is left | In a clean scan |\n|---|--:|--:|--:|")
    for seed, material in enumerate(["steel", "aluminum", "plastic"]):
        random = np.random.default_rng([4000, seed])
        rows = []
        for number in range(SCANS):
            bench = random_bench(random, number)
            solids = random_solids(random, material)
            data = bench.line_integrals(solids)
            scans = (data, corrected(bench, data)["data"].values, bench.clean.line_integrals(solids))
            rows.append([tube.shading(bench, solids, scan) for scan in scans])
        before, after, clean = np.transpose(rows)
        cells = (
            f"{np.median(row):.0%} ({row.min():.0%} to {row.max():.0%})"
            for row in (before, after / before, clean / before)
        )
        print(f"| {material} | {' | '.join(cells)} |", flush=True)


def pores():
    """Like pores between the pins, beside one, and far from both, by `measure`."""
    places = {"between": (0, 0, 0.08), "beside": (0.32, 0.26, -0.08), "far": (-0.1, -0.45, 0)}
    for seed, material in enumerate(["aluminum", "plastic"]):
        random = np.random.default_rng([4001, seed])
        ratios = []
        false_defects = 0
        for number in range(SCANS // 2):
            bench = random_bench(random, number)
            solids = [
                *random_solids(random, material),
                *(ball(material, at, PORE_RADIUS, -1) for at in places.values()),
            ]
            scene = corrected(bench, bench.line_integrals(solids))
            for stage in (Fbp(), Threshold(), Measure()):
                scene = apply(stage, scene)
            centers = np.column_stack([scene[f"defect_{dim}_mm"] for dim in "xyz"]) / (bench.width_mm / 2)
            is_near = np.linalg.norm(centers - np.array(list(places.values()))[:, None], axis=2) < PORE_RADIUS
            volume_mm3 = 4 / 3 * np.pi * (PORE_RADIUS * bench.width_mm / 2) ** 3
            ratios.append(is_near @ scene["defect_volume_mm3"].values / volume_mm3)
            false_defects += np.count_nonzero(~is_near.any(axis=0))
        ranges = (
            f"{name} {min(row):.0%} to {max(row):.0%}" for name, row in zip(places, np.transpose(ratios), strict=True)
        )
        print(f"Volumes in {material}: {', '.join(ranges)}; {false_defects} false defects", flush=True)


def harm():
    random = np.random.default_rng(4002)
    for name, solids in tube.UNEVEN_PARTS.items():
        bench = random_bench(random, 0).clean
        data = bench.line_integrals(solids)
        change = np.linalg.norm(corrected(bench, data)["data"].values - data) / np.linalg.norm(data)
        print(f"Clean, {name}: changed by {change:.2%}", flush=True)


def flaws():
    random = np.random.default_rng(4003)
    sound = random_solids(random, "steel")[:1]
    kinds = {
        "pore": ball("steel", (0.1, 0, 0), 0.07, -1),
        "crack": ball("steel", (0.1, 0, 0), (0.3, 0.035, 0.15), -1),
        "sponge in the core": ball("steel", (0, 0, 0), (0.25, 0.25, 0.2), -0.1),
    }
    for name, flaw in kinds.items():
        flawed = [*sound, flaw]
        benches = [replace(random_bench(random, number), width_mm=24) for number in range(SCANS // 2)]
        scans = [corrected(bench, bench.line_integrals(flawed))["data"].values for bench in benches]
        kept = [tube.contrast(bench, sound, flawed, data) for bench, data in zip(benches, scans, strict=True)]
        print(f"In hardened steel, a {name} has {min(kept):.0%} to {max(kept):.0%} of its true contrast", flush=True)


def speed():
    """The fits, and one pass over 768 views of 512 x 512 pixels. The scan is a small one, enlarged."""
    small = Bench(columns=128, rows=128, scatter=0.01, photons=None)
    large = replace(small, columns=512, rows=512)
    pins = tube.pinned("aluminum", half_height=0.5)
    for name, bench, solids in [("clean", small.clean, pins), ("one material", small, pins[:1]), ("pins", small, pins)]:
        views = bench.line_integrals(solids).repeat(4, 1).repeat(4, 2)
        whole = Projections(large.geometry, lambda some, rows, views=views: views[np.arange(768)[some] // 4, rows])
        scan = CoarseScan.of(whole)
        start = time.perf_counter(), time.process_time()
        for kind in BeamHardening().corrections():
            if correction := kind.fitted(scan):
                scan = correction.on_coarse(scan)
        fitted = time.perf_counter(), time.process_time()
        if scan.whole is not whole:
            in_parallel(lambda some, scan=scan: scan.whole[some, :].size, spans(768, 4))
        end = time.perf_counter(), time.process_time()
        seconds = [*np.subtract(fitted, start), *np.subtract(end, fitted)]
        print("{}: fit {:.1f} s ({:.1f} s of CPU), pass {:.1f} s ({:.1f} s)".format(name, *seconds), flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["shading", "pores", "harm", "flaws", "speed"])
    for group in parser.parse_args().groups:
        globals()[group]()
