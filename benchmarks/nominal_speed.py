"""Aligning and comparing beside direct FDK: `python benchmarks/nominal_speed.py FOLDER [SIZE [MEMORY]]`.

The first call makes a scan of a housing in FOLDER, and a nominal of over 500,000 triangles. Later calls time the
steps of whole runs, each in a new process. What a nominal adds is `align`, and what `measure` takes longer.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
from scipy.spatial.transform import Rotation

import tomoloom
from designs import DESIGNS
from tomoloom.meshes import load_mesh

_VOXEL_MM = 0.1
_TRIANGLES = 500_000
_ATTENUATION = 0.05  # in 1/mm, as of aluminum
_NOISE = 0.005  # of a line integral


def geometry_of(size):
    return {
        "beam": "cone",
        "angles_deg": {"stop": 360, "count": round(size * 720 / 512)},
        "detector": {"rows": size, "columns": size, "pixel_mm": 4 * _VOXEL_MM},
        "source_to_axis_mm": 6 * size * _VOXEL_MM,
        "source_to_detector_mm": 24 * size * _VOXEL_MM,
    }


def make(folder, size):
    mesh = DESIGNS["housing"].mesh(_VOXEL_MM * size / 96, _TRIANGLES)
    mesh.export(folder / "part.stl")
    print(f"{len(mesh.faces):,} triangles")
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", (25, 40, 70), degrees=True).as_matrix()
    voxels = load_mesh(folder / "part.stl").moved(pose).voxels(tomoloom.Grid((size,) * 3, (_VOXEL_MM,) * 3))
    data = tomoloom.projector(geometry_of(size))(voxels * np.float32(_ATTENUATION))
    random = np.random.default_rng(0)
    for view in data:
        view += _NOISE * random.standard_normal(view.shape, np.float32)
    np.save(folder / "scan.npy", data)


def timed(folder, size, memory):
    read = {"path": "scan.npy", "values": "line_integrals", "geometry": geometry_of(size)}
    steps = [{"read": read}, {"fbp": {"method": "direct"}}, "threshold", {"measure": {}, "id": "without"}]
    steps += [{"align": {"nominal": "part.stl"}, "from": "threshold"}, "measure"]
    (folder / "experiment.yaml").write_text(json.dumps({"steps": steps}))
    shutil.rmtree(folder / "out", ignore_errors=True)
    command = ["run", folder / "experiment.yaml", "--out", folder / "out", "--memory", memory]
    process = psutil.Popen([sys.executable, "-m", "tomoloom_flows", *command], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        psutil.wait_procs([process], timeout=0.02)
    summary = json.loads((folder / "out/summary.json").read_text())
    seconds = {step["id"]: step["seconds"] for step in summary["steps"]}
    added = seconds["align"] + seconds["measure"] - seconds["without"]
    print({name: round(value, 1) for name, value in seconds.items()}, [doubt["name"] for doubt in summary["doubts"]])
    print(f"The nominal adds {added:.1f} s, which is {added / seconds['fbp']:.2f} times FDK. Peak: {peak / 1e9:.2f} GB")
    print("Largest deviation in voxels:", summary["values"]["largest_deviation_mm"]["value"] / _VOXEL_MM)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    size = int(sys.argv[2]) if sys.argv[2:] else 512
    if (folder / "scan.npy").exists():
        timed(folder, size, sys.argv[3] if sys.argv[3:] else "2GB")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        make(folder, size)
