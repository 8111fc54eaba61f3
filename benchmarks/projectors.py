"""Forward plus adjoint through `tomoloom.projector`, beside ASTRA's CPU projector and RTK's."""

import sys
from pathlib import Path

import numpy as np

import tomoloom
from peers import astra_seconds, best_seconds, rtk_seconds
from tomoloom.operators import projector_for

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from trajectories import tilted


def geometry(beam, rows, columns, views):
    distances = {"source_to_axis_mm": 3 * columns, "source_to_detector_mm": 6 * columns}
    return {
        "beam": beam,
        "angles_deg": {"stop": 180 if beam == "parallel" else 360, "count": views},
        "detector": {"rows": rows, "columns": columns, "pixel_mm": 1.0},
        **(distances if beam != "parallel" else {}),
    }


def pair_seconds(operator):
    image = np.random.default_rng(0).random(operator.image_shape, np.float32)
    return best_seconds(lambda: operator.adjoint(operator(image)), 5)


def rows():
    for slices, size, views in [(64, 256, 256), (45, 331, 201), (128, 512, 360), (16, 256, 256), (1, 512, 512)]:
        ours = pair_seconds(tomoloom.projector(geometry("parallel", slices, size, views), "cpu"))
        peer = astra_seconds(["FP", "BP"], size, views, slices)
        yield f"Parallel pair, {slices} x {size}², {views} views", ours, "ASTRA `linear`", peer
    for slices, size, views in [(256, 256, 90), (151, 201, 133), (64, 384, 120)]:
        ours = pair_seconds(tomoloom.projector(geometry("cone", slices, size, views), "cpu"))
        peer = rtk_seconds("pair", (slices, size), views, 3 * size, 6 * size)
        yield f"Cone pair, {slices} x {size}², {views} views", ours, "RTK", peer
    yield from tilted_rows()


def tilted_rows():
    """RTK's time does not depend on the tilt, so it is taken on an upright detector."""
    for name, slices, size, views, tilt in [
        ("Tilted cone", 173, 229, 77, lambda scan: tilted(scan, roll_deg=1.7, pitch_deg=1.1)),
        ("Tilted cone", 90, 410, 61, lambda scan: tilted(scan, roll_deg=-5, pitch_deg=4, yaw_deg=3)),
        ("Laminography", 141, 203, 53, lambda scan: scan.inclined(np.radians(25))),
    ]:
        upright = tomoloom.projector(geometry("cone", slices, size, views), "cpu").geometry
        ours = pair_seconds(projector_for(tilt(upright), "cpu"))
        peer = rtk_seconds("pair", (slices, size), views, 3 * size, 6 * size, timed_views=12)
        yield f"{name} pair, {slices} x {size}², {views} views", ours, "RTK, upright", peer
