"""Parts against their nominal: `python benchmarks/nominal.py [sound] [scrap] [--first SEED] [--parts COUNT]`.

The scanner is that of benchmarks/lot, which shares no code with tomoloom. The constants of `align` and of the
comparison were set on seeds under 1000.
"""

import json
from argparse import ArgumentParser
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tomoloom
from designs import DESIGNS, FULL, Design, pad, scaled
from lot import flaws
from lot.parts import MATERIALS, Part
from lot.scanner import WHITE, scan
from lot.solids import AIR, BALL, CYLINDER, FOAM, PLASTIC, any_turn, solid, turn

SCRAP = ["short fill", "blocked channel", "core left in", "thin wall", "mirrored", "other part"]
_SAND = np.array([0, 0.55, 0])  # a sand core attenuates like this share of aluminum


@dataclass(frozen=True)
class Made:
    """Lengths are in mm."""

    name: str
    part: Part
    pose: np.ndarray
    unit: float
    """The length of one of the design's units."""
    truth: dict

    @property
    def design(self) -> Design:
        return DESIGNS[self.name]


def made(seed, scrap=None):
    """A sound part has a few pores, a bore that is a little off, and a pad or a dent of up to 1.2 voxels."""
    random = np.random.default_rng([seed, 2])
    name = list(DESIGNS)[seed % len(DESIGNS)]
    if scrap == "thin wall" and not DESIGNS[name].on_wall:
        name = "bracket"
    design = DESIGNS[name]
    size = int(random.choice([96, 112, 128], p=[0.7, 0.2, 0.1]))
    scale = size / 96
    material = str(random.choice(list(MATERIALS)))
    fill, narrowest, widest = MATERIALS[material]
    voxel_mm = random.uniform(narrowest, widest) / size

    solids = list(design.solids)
    wider = random.uniform(-0.15, 0.15) / scale
    solids[design.bore] = solids[design.bore].grown(np.array([wider, wider, 0]))
    height = random.choice([0, 1, -1]) * random.uniform(0.3, 1.2) / scale
    if height:
        solids.append(pad(design.on_flat, height))
    wall = design.wall if design.on_wall else design.wall - wider
    if scrap:
        solids, wall = _spoiled(solids, design, scrap, random, seed)
    solids = [scaled(item, scale, fill if item.fill is not _SAND else 1) for item in solids]

    is_upright = random.random() < 0.25
    rotation = turn("z", random.uniform(0, 360)) if is_upright else any_turn(random)
    shift = random.uniform(-2, 2, 3)
    mirror = np.diag([-1 if scrap == "mirrored" else 1, 1, 1])
    body = flaws.Body([item.moved(rotation @ mirror, shift) for item in solids], fill, size / 2)
    for _ in range(random.integers(0, 3) if not scrap else 0):
        flaws.pore(body, random, random.uniform(1.5, 3) * scale)
    bottom = np.concatenate([item.sample(random, 40_000) for item in body.solids if item.fill.any()])[:, 2].min()
    fixture = PLASTIC if is_upright and material != "plastic" else FOAM
    fixtures = [solid(CYLINDER, (0, 0, bottom - 0.06 * size), (0.44 * size, 0.44 * size, 0.06 * size), fixture)]

    unit = scale * voxel_mm
    truth = {
        "largest_deviation_mm": unit * max(abs(height), abs(wider)),
        "thinnest_wall_mm": unit * wall,
        "bore_diameter_mm": unit * 2 * (design.solids[design.bore].half[0] + wider),
        "span_distance_mm": unit * _span(design),
    }
    pose = np.r_[np.c_[rotation, voxel_mm * shift], [[0, 0, 0, 1]]]
    part = Part(seed, size, voxel_mm, material, "upright" if is_upright else "free", scrap, [body], fixtures, [])
    return Made(name, part, pose, unit, truth)


def _span(design):
    first, second = np.array(design.faces)
    is_on_box = design.solids[0].form != CYLINDER and abs(first[1]) == design.solids[0].half[1]
    return abs(first - second)[1 if is_on_box else 2]


def _spoiled(solids, design, scrap, random, seed):
    wall = design.wall
    if scrap == "short fill":
        solids.append(solid(BALL, design.tip, random.uniform(7, 12), AIR))
    elif scrap == "blocked channel":
        channel = design.solids[design.channel]
        solids.append(replace(channel, half=np.r_[channel.half[:2] + 0.5, random.uniform(1.5, 4)], fill=FULL))
    elif scrap == "core left in":
        cavity = solids[design.cavity]
        inside = np.minimum(cavity.half, [99, 99, 11])
        solids.insert(design.cavity + 1, replace(cavity, half=inside, fill=_SAND))
    elif scrap == "thin wall":
        wall = design.wall * random.uniform(0.35, 0.6)
        solids.append(pad(design.on_wall, wall - design.wall))
    elif scrap == "other part":
        solids = list(DESIGNS.values())[(seed + 1 + seed // 5 % 4) % len(DESIGNS)].solids
    return solids, wall


def judged(item, folder):
    """With the usual rules alone, and a least wall. A scan that is in the folder is used again."""
    part = item.part
    folder.mkdir(exist_ok=True, parents=True)
    if not (folder / "scan.npy").exists():
        counts, geometry = scan(part)
        np.save(folder / "scan.npy", counts)
        (folder / "geometry.json").write_text(json.dumps(geometry))
        item.design.mesh(item.unit).export(folder / "part.stl")
    features = {
        "bore": {"bore_at_mm": (item.unit * np.array(item.design.on_bore)).tolist()},
        "span": {"faces_at_mm": (item.unit * np.array(item.design.faces)).tolist()},
    }
    rules = [{"quantity": "porosity_percent", "max": 1}, {"quantity": "largest_diameter_mm", "max": 6 * item.unit}]
    if part.scrap in (None, "thin wall"):
        rules.append({"quantity": "thinnest_wall_mm", "min": 0.75 * item.design.wall * item.unit})
    steps = [
        {"read": {"path": folder / "scan.npy", "geometry": json.loads((folder / "geometry.json").read_text())}},
        {"normalize": {"white_level": WHITE}},
        *("find_center", "fbp", "threshold"),
        {"align": {"nominal": folder / "part.stl", "features": features}},
        "measure",
        {"accept": {"rules": rules}},
    ]
    return tomoloom.run({"steps": steps}, folder / "out")


def misplacement(item, result):
    """In voxels: the furthest that the pose puts the nominal's surface off the true one, and a point off its place."""
    probes = result["nominal_probes"].values
    moves = np.c_[probes[:, :3], np.ones(len(probes))] @ (result["pose"].values[0] - item.pose)[:3].T
    across = np.einsum("ij,ij->i", moves, probes[:, 3:] @ item.pose[:3, :3].T)
    return np.array([np.abs(across).max(), np.linalg.norm(moves, axis=1).max()]) / item.part.voxel_mm


def line(item, summary):
    part = item.part
    doubts = " ".join(doubt["name"] for doubt in summary["doubts"])
    return f"{part.seed:5} {item.name:9}{part.size:4} {part.material:9}{part.layout:8}{summary['verdict']:7}{doubts}"


def sound(seeds, folder):
    verdicts = Counter()
    poses = []
    errors = {}
    for seed in seeds:
        item = made(seed)
        result = judged(item, folder / f"sound-{seed}")
        summary = result.attrs["summary"]
        verdicts[summary["verdict"]] += 1
        poses.append(misplacement(item, result))
        for name, truth in item.truth.items():
            value, low, high = (summary["values"][name].get(end) or 0 for end in ("value", "low", "high"))
            errors.setdefault(name, []).append(((value - truth) / item.part.voxel_mm, low <= truth <= high))
        print(
            *(f"{error:5.2f}" for error in [*poses[-1], *(row[-1][0] for row in errors.values())]), line(item, summary)
        )
    print("Sound parts:", dict(verdicts))
    for title, column in zip(("across the surface", "in any direction"), np.transpose(poses), strict=True):
        print(f"Poses within 0.2 voxel {title}: {np.sum(column <= 0.2)} of {len(column)}; worst {column.max():.2f}")
    for name, rows in errors.items():
        error, holds = np.transpose(rows)
        limit = 0.1 if name.startswith(("bore", "span")) else 0.2
        print(
            f"{name}: mean {error.mean():+.3f}, root mean square {np.sqrt(np.mean(error**2)):.3f}, worst"
            f" {np.abs(error).max():.2f} voxels; {np.mean(np.abs(error) <= limit):.0%} within {limit};"
            f" the interval holds {holds.mean():.0%}"
        )


def scrap(seeds, folder):
    verdicts = {kind: Counter() for kind in SCRAP}
    for seed in seeds:
        kind = SCRAP[seed % len(SCRAP)]
        item = made(seed, kind)
        summary = judged(item, folder / f"scrap-{seed}").attrs["summary"]
        verdicts[kind][summary["verdict"]] += 1
        wall = summary["values"]["thinnest_wall_mm"]["value"] or 0
        error = f"{(wall - item.truth['thinnest_wall_mm']) / item.part.voxel_mm:5.2f}" if kind == "thin wall" else ""
        print(f"{kind:16}{error:5}", line(item, summary))
    for kind, counts in verdicts.items():
        print(f"{kind}:", dict(counts))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="*", default=["sound", "scrap"])
    parser.add_argument("--first", type=int, default=3000)
    parser.add_argument("--parts", type=int, help="by default, 100 sound ones and 48 of scrap")
    parser.add_argument("--keep", type=Path, help="a folder for the scans and results")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for what, count in ((sound, 100), (scrap, 48)):
            if what.__name__ in given.what:
                what(range(given.first, given.first + (given.parts or count)), given.keep or Path(scratch))
