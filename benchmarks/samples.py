"""`local_thickness` beside PoreSpy's, on measured volumes: `python benchmarks/samples.py`.

Ours is the whole step, which also finds the sample, and reads and stores its volumes. PoreSpy's is one call in memory.
"""

import tempfile
from functools import partial

import numpy as np
import tifffile

import tomoloom
from peers import best_seconds
from stages import measured

VOLUMES = {
    "FiberForm": "porous_volumes/100_fiberform.tif",
    "Snow": "porous_volumes/snow.tif",
    "Concrete": "porous_volumes/concrete_x-ray-bin16.tif",
    "Cement": "qim3d_volumes/cement_128x128x128.tif",
    "Bone": "qim3d_volumes/bone_128x128x128.tif",
}
PHASES = {"pores": "pore_size", "solid": "solid_thickness"}


def ours(labels, phase):
    """The diameters, and the seconds of the faster of two runs."""
    seconds = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/labels.npy", labels.astype(np.float32))
            read = {"path": f"{folder}/labels.npy", "values": "image"}
            thickness = {"of": phase, "fills_volume": True}
            steps = [{"read": read}, {"threshold": {"levels": 0.5}}, {"local_thickness": thickness}]
            result = tomoloom.run({"steps": steps}, f"{folder}/out")
            seconds.append(result.attrs["summary"]["steps"][-1]["seconds"])
            diameters = result[PHASES[phase]].values
    return diameters, min(seconds)


if __name__ == "__main__":
    import porespy
    from skimage.filters import threshold_otsu

    porespy.settings.tqdm["disable"] = True
    print("| Volume | Phase | Mean, voxels | Voxels that differ | tomoloom | PoreSpy | Times as fast |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, path in VOLUMES.items():
        image = tifffile.imread(measured(path))
        solid = image > threshold_otsu(image)
        for phase, mask in (("pores", ~solid), ("solid", solid)):
            diameters, seconds = ours(solid, phase)
            peer = partial(porespy.filters.local_thickness, mask)
            differing = np.count_nonzero(diameters != 2 * peer())
            theirs = best_seconds(peer, 1)
            cells = f"{diameters[mask].mean():.1f} | {differing} | {seconds:.2f} s | {theirs:.2f} s"
            print(f"| {name} | {phase} | {cells} | {theirs / seconds:.1f} |", flush=True)
