"""`local_thickness` beside PoreSpy's, on measured volumes: `python benchmarks/samples.py`.

PoreSpy's time is one call in memory. Ours is given for the same work, and for the whole step, which also reads the
labels and stores its volumes. Each volume is then mirrored to twice its size along each axis.
"""

import tempfile
import time
from functools import partial
from itertools import product

import numpy as np
import tifffile

import tomoloom
from common import data_folder
from peers import best_seconds
from tomoloom_plugins.measure.samples import balls
from tomoloom_plugins.measure.samples.limits import FAR
from tomoloom_plugins.measure.samples.openings import cover_with_balls

VOLUMES = {
    "FiberForm": "porous_volumes/100_fiberform.tif",
    "Snow": "porous_volumes/snow.tif",
    "Concrete": "porous_volumes/concrete_x-ray-bin16.tif",
    "Cement": "qim3d_volumes/cement_128x128x128.tif",
    "Bone": "qim3d_volumes/bone_128x128x128.tif",
}
PHASES = {"pores": "pore_size", "solid": "solid_thickness"}


def in_memory(mask):
    """On one thread."""
    radii = np.full(mask.shape, FAR, np.uint8)
    for backward in (False, True):
        balls.count_steps(~mask, np.full(mask.shape[1:], FAR, np.uint8), backward, radii)
    balls.inscribe(radii, np.ones(3))
    return cover_with_balls(radii, slice(0, len(radii)), np.ones(3))


def as_a_step(labels, phase):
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
    porespy.filters.local_thickness(np.indices((9, 9, 9)).sum(axis=0) > 3)  # it compiles its kernels
    print("| Volume | Phase | Voxels that differ | PoreSpy | Times as fast in memory | As a step |")
    print("|---|---|--:|--:|--:|--:|")
    for factor, (name, path) in product((1, 2), VOLUMES.items()):
        image = tifffile.imread(data_folder() / path)
        solid = np.pad(image > threshold_otsu(image), (0, (factor - 1) * len(image)), "symmetric")
        for phase, mask in (("pores", ~solid), ("solid", solid)):
            diameters, step = as_a_step(solid, phase)
            start = time.perf_counter()
            radii = porespy.filters.local_thickness(mask)
            theirs = time.perf_counter() - start
            bare = best_seconds(partial(in_memory, mask), 1)
            differing = np.count_nonzero(diameters != 2 * radii)
            cells = f"{differing} | {theirs:.2f} s | {theirs / bare:.1f} | {theirs / step:.1f}"
            print(f"| {name}, {len(mask)}³ | {phase} | {cells} |", flush=True)
