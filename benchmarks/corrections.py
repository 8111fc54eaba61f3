"""Corrections on 2,048-pixel-wide data in memory, beside algotom's, with the error that each leaves."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from peers import best_seconds
from tomoloom import Scene
from tomoloom.operators.threads import thread_count
from tomoloom.testing import apply
from tomoloom_plugins.acquire.phantom import Phantom
from tomoloom_plugins.acquire.scanner import Scanner
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.preprocess.remove_rings import RemoveRings

ROWS = 8


def scan(stop, **faults):
    phantom = apply(Phantom(kind="ellipsoids", size=1860, slices=ROWS, voxel_mm=0.01), Scene(), seed=7)
    geometry = {"angles_deg": {"stop": stop, "count": 1200}, "detector": {"columns": 2048}}
    return apply(Scanner(geometry=geometry, **faults), phantom)


def by_row(function):
    with ThreadPoolExecutor(thread_count()) as pool:
        return np.stack(list(pool.map(function, range(ROWS))), axis=1)


def row(work, ours, name, peer, error):
    label = f"{work} (error {error(ours()):.2g})"
    return label, best_seconds(ours), f"algotom `{name}` (error {error(peer()):.2g})", best_seconds(peer, 1)


def rows():
    from algotom.prep import calculation, correction, removal

    def rms(expected):
        return lambda found: np.sqrt(np.mean((found - expected) ** 2))

    clean, raw = apply(Normalize(), scan(180))["data"].values, scan(180, zingers_percent=0.01)
    counts, flat, dark = (raw[name].values for name in ("data", "flat", "dark"))
    exact = scan(180, photons=None)["data"].values

    def normalized(z):
        sinogram = correction.flat_field_correction(counts[:, z], flat[z], dark[z])
        return -np.log(removal.remove_zinger(sinogram, 0.1))

    ours = lambda: apply(Normalize(), raw)["data"].values  # noqa: E731
    yield row("Normalize", ours, "flat_field_correction`, `remove_zinger", lambda: by_row(normalized), rms(exact))

    ringed = apply(Normalize(), scan(180, rings_percent=2))
    data = ringed["data"].values
    yield row(
        "Remove rings",
        lambda: apply(RemoveRings(), ringed)["data"].values,
        "remove_stripe_based_sorting",
        lambda: by_row(lambda z: removal.remove_stripe_based_sorting(data[:, z], 21)),
        lambda found: np.std((found - clean).mean(axis=0)),
    )

    for work, stop, offset, name, peer in [
        ("half a turn", 180, 21.37, "find_center_vo", calculation.find_center_vo),
        (
            "half-acquisition",
            360,
            -700.63,
            "find_center_360",
            lambda sinogram: calculation.find_center_360(sinogram, 100)[0],
        ),
    ]:
        scene = apply(Normalize(), scan(stop, axis_offset_pixels=offset))
        yield row(
            f"Find the center, {work}",
            lambda scene=scene: apply(FindCenter(), scene)["center"].value,
            name,
            lambda scene=scene, peer=peer: peer(scene["data"].values.mean(axis=1)),
            rms(1023.5 + offset),
        )
