"""Forward plus adjoint through `tomoloom.projector`, beside ASTRA's CPU projector and RTK's."""

import numpy as np

import tomoloom
from peers import astra_seconds, best_seconds, rtk_seconds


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
    tilted = geometry("cone", 128, 192, 45) | {"laminography_deg": 25, "grid": {"shape": [128, 192, 192]}}
    ours, peer = pair_seconds(tomoloom.projector(tilted, "cpu")), rtk_seconds("pair", (128, 192), 45, 576, 1152)
    yield "Laminography pair, 128 x 192², 45 views", ours, "RTK, upright", peer
