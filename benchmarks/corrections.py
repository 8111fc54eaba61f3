"""The error that each correction leaves, beside algotom's: `python benchmarks/corrections.py`."""

import numpy as np
from algotom.prep import calculation, correction, removal

from tomoloom import Scene
from tomoloom.testing import apply
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.preprocess.remove_rings import RemoveRings
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

ROWS = 8


def scan(stop=180, **faults):
    phantom = apply(Phantom(kind="ellipsoids", size=1860, slices=ROWS, voxel_mm=0.01), Scene(), seed=17)
    geometry = {"angles_deg": {"stop": stop, "count": 1200}, "detector": {"columns": 2048}}
    return apply(Normalize(), scanned := apply(Scanner(geometry=geometry, **faults), phantom)), scanned


def by_row(function):
    return np.stack([function(row) for row in range(ROWS)], axis=1)


def errors():
    (ours, raw), exact = scan(zingers_percent=0.01), scan(photons=None)[0]["data"].values
    counts, flat, dark = (raw[name].values for name in ("data", "flat", "dark"))
    theirs = by_row(
        lambda z: removal.remove_zinger(correction.flat_field_correction(counts[:, z], flat[z], dark[z]), 0.1)
    )
    yield (
        "Line integrals",
        *(np.sqrt(np.mean((found - exact) ** 2)) for found in (ours["data"].values, -np.log(theirs))),
    )

    ringed, clean = scan(rings_percent=2)[0], scan()[0]["data"].values
    theirs = by_row(lambda z: removal.remove_stripe_based_sorting(ringed["data"].values[:, z], 21))
    ours = apply(RemoveRings(), ringed)["data"].values
    yield "Stripes", *(np.std((found - clean).mean(axis=0)) for found in (ours, theirs))

    for stop, offset in (180, -17.71), (360, -688.19):
        sinogram = (scene := scan(stop, axis_offset_pixels=offset)[0])["data"].values.mean(axis=1)
        theirs = calculation.find_center_vo(sinogram) if stop == 180 else calculation.find_center_360(sinogram, 100)[0]
        ours = apply(FindCenter(), scene)["center"].value
        yield f"Center, {stop} degrees", *(abs(found - 1023.5 - offset) for found in (ours, theirs))


if __name__ == "__main__":
    print("| Error of | tomoloom | algotom |\n|---|--:|--:|")
    for work, ours, theirs in errors():
        print(f"| {work} | {ours:.2g} | {theirs:.2g} |", flush=True)
