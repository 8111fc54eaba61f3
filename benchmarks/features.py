"""Each feature as a user meets it, on a small and a large input: `python benchmarks/features.py [FEATURE]...`.

The command starts a new process. Python is `tomoloom.run` of the same experiment, in a process that has run others.
Both write a new result folder. Runs that compile are repeated. Run nothing else meanwhile.
"""

import json
import shutil
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import files
import tomoloom
import trials
from inputs import FAULTS, VOXEL_MM, Inputs, hub, rod
from projectors import geometry
from tomoloom import GeometrySpec
from tomoloom.base.memory import size_text

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from trajectories import as_vectors, tilted

SIDES = {"small": 100, "large": 420}
PLAN = Path(__file__).parents[1] / "configs/plan.yaml"
FORMATS = ["vgi", "mha", "nrrd-gzip", "txm", "hdf5", "mat"]
FEATURES = {}
"""Each has its title, and a function from the inputs to the input's size and the arguments of the command."""


def feature(title):
    def register(function):
        FEATURES[function.__name__] = title, function
        return function

    return register


def running(inputs, *steps):
    file = inputs.folder / "experiment.yaml"
    file.write_text(json.dumps({"steps": steps}, default=str))
    return "run", file


def hub_read(inputs):
    return {"read": {"path": inputs.hub_volume, "values": "image", "geometry": {"grid": {"voxel_mm": VOXEL_MM}}}}


def beamline_scan(inputs):
    return inputs.of_rod("beamline", inputs.scaled(0.2), inputs.scaled(3.5), inputs.scaled(2.7))


@feature("`inspect` of a cone-beam scan")
def inspect(inputs):
    scan = inputs.of_hub("sound")
    return scan, ["inspect", *scan.arguments, "--max-porosity", 1]


@feature("`correct` of tilt, motion and hardening")
def correct(inputs):
    scan = inputs.of_hub("faulty", hardening=0.05, **FAULTS)
    return scan, running(inputs, scan.read, "normalize", "correct")


@feature("`measure` with a drawing's limits")
def drawing(inputs):
    limits = {"square_mm": inputs.scaled(0.1 * VOXEL_MM), "size_classes_mm": {"large": 3}}
    return f"{inputs.side}³", running(inputs, hub_read(inputs), "threshold", {"measure": {"drawing": limits}})


@feature("`align` and `measure` against a mesh")
def nominal(inputs):
    align = {"align": {"nominal": inputs.hub_mesh}}
    return f"{inputs.side}³", running(inputs, hub_read(inputs), "threshold", align, "measure")


@feature("The guide's three measures of a foam")
def sample(inputs):
    side = inputs.scaled(0.8)
    raw = {"shape": [side] * 3, "dtype": "uint16"}
    read = {"read": {"path": inputs.foam(side), "raw": raw, "geometry": {"grid": {"voxel_mm": 0.01}}}}
    return f"{side}³", running(inputs, read, "threshold", "measure", "local_thickness", "pore_network")


@feature("`reconstruct` of a parallel scan")
def reconstruct(inputs):
    scan = beamline_scan(inputs)
    return scan, ["reconstruct", *scan.arguments]


@feature("`try-center`")
def try_center(inputs):
    scan = beamline_scan(inputs)
    return scan, ["try-center", *scan.arguments]


@feature("Two stacked scans, joined")
def joined(inputs):
    shape = inputs.scaled(0.3), inputs.scaled(1.5), inputs.scaled(1.2)
    lower = inputs.of_rod("lower", *shape, raised=-0.35 * shape[0])
    upper = inputs.of_rod("upper", *shape, raised=0.35 * shape[0])
    read = {"read": {"path": [lower.path, upper.path], "geometry": lower.geometry}}
    return lower, running(inputs, read, "normalize", "find_center", "fbp")


@feature("An interior scan with its overview")
def interior(inputs):
    shape = inputs.scaled(0.2), inputs.scaled(1.5), inputs.scaled(1.2)
    whole = inputs.of_rod("whole", *shape)
    zoom = inputs.of_rod("zoom", *shape, pixel_mm=0.4)
    steps = "normalize", "find_center", "fbp"
    return zoom, running(inputs, whole.read, *steps, "overview", zoom.read, *steps)


@feature("`fbp` of a helix")
def helix(inputs):
    rows = inputs.scaled(0.25)
    turns = 4
    stated = geometry("cone", rows, inputs.side, turns * inputs.side)
    stated["angles_deg"]["stop"] = turns * 360
    stated["helix_pitch_mm"] = rows * VOXEL_MM
    scan = inputs.scan("helix", rod(inputs.side * VOXEL_MM, turns * rows * VOXEL_MM), stated)
    return scan, running(inputs, scan.read, "normalize", "fbp")


@feature("`fbp` with a tilted detector")
def tilt(inputs):
    upright = GeometrySpec(**geometry("cone", inputs.scaled(0.7), inputs.side, inputs.scaled(1.2))).build()
    scan = inputs.scan("tilted", hub(inputs.side * VOXEL_MM), as_vectors(tilted(upright, 2, 1.5)))
    return scan, running(inputs, scan.read, "normalize", "fbp")


@feature("`cgls` of laminography, 10 iterations")
def laminography(inputs):
    side = inputs.scaled(0.5)
    stated = geometry("cone", side, side, side // 2) | {"laminography_deg": 25}
    scan = inputs.scan("laminography", hub(0.7 * side * VOXEL_MM), stated)
    return scan, running(inputs, scan.read, "normalize", {"cgls": {"iterations": 10}})


@feature("`learned: {weights: self}`")
def self_trained(inputs):
    scan = inputs.of_rod("few", inputs.scaled(0.08), inputs.scaled(0.3), inputs.scaled(0.3))
    return scan, running(inputs, scan.read, "normalize", "find_center", {"learned": {"weights": "self"}})


@feature("`plan` of a mesh, four scans")
def plan(inputs):
    size = 48 + inputs.scaled(0.15)
    settings = [f"phantom.path={inputs.hub_mesh}", f"phantom.size={size}", "phantom.wall_voxels=1", "seed=0"]
    settings += ["phantom.flaws.0.count=10", "phantom.turn_deg=[25, 15, 0]", "scan.spectrum.filters_mm={Cu: 1}"]
    settings += ["sweep.scan.spectrum.kvp=[150, 225]"]
    return f"{size}³", ["run", PLAN, *(f"--set={setting}" for setting in settings)]


@feature("`read` of six volume formats in turn")
def readers(inputs):
    steps = []
    for name in FORMATS:
        file, write, *_ = files.READERS[name]
        path = inputs.file(
            f"{name}{Path(file).suffix}", lambda path, write=write: write(path, files.noise(inputs.side, inputs.side))
        )
        steps.append({"read": {"path": path, "values": "image"}, "id": name})
    return f"{inputs.side}³", running(inputs, *steps)


@feature("`export` in five formats in turn")
def exports(inputs):
    choices = [{"format": name} for name in ("nrrd", "hdf5", "raw")]
    choices += [{"format": name, "bits": 16} for name in ("tiff", "nifti")]
    steps = [{"export": choice, "id": choice["format"]} for choice in choices]
    return f"{inputs.side}³", running(inputs, hub_read(inputs), *steps)


def python_seconds(out):
    """Of the experiment that the command has left in this folder."""
    experiment = (out / "experiment.yaml").rename(out.with_name("again.yaml"))
    shutil.rmtree(out)
    start = time.perf_counter()
    tomoloom.run(experiment, out)
    return time.perf_counter() - start


def row(name, inputs, options):
    title, prepare = FEATURES[name]
    size, arguments = prepare(inputs)
    out = inputs.folder / "out"
    done = trials.timed(out, trials.command_line(out, *arguments))
    disk = trials.bytes_in(out)
    if options.steps:
        print({step["id"]: round(step["seconds"], 1) for step in done.summary["steps"]}, file=sys.stderr)
        print("Doubts:", [doubt["name"] for doubt in done.summary["doubts"]], file=sys.stderr)
    python = "" if options.command_only else f"{python_seconds(out):.1f} s"
    shutil.rmtree(out)
    cells = title, str(size), f"{done.wall_seconds:.1f} s", python, size_text(done.peak_bytes), size_text(disk)
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(FEATURES)}")
    parser.add_argument("--size", choices=SIDES)
    parser.add_argument("--command-only", action="store_true")
    parser.add_argument("--steps", action="store_true", help="also print each step's time, and the doubts")
    parser.add_argument("--folder", type=Path, help="keep the inputs here, for the next time")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        for size in [options.size] if options.size else SIDES:
            inputs = Inputs((options.folder or Path(temporary)).absolute() / size, SIDES[size])
            inputs.folder.mkdir(parents=True, exist_ok=True)
            print(f"\n| Feature | {size.title()} input | Command | Python | Memory | Disk |\n|---|---|--:|--:|--:|--:|")
            for name in options.names or FEATURES:
                print(row(name, inputs, options), flush=True)
