"""Every built-in stage gives the same result in blocks of any size."""

import numpy as np
import pytest

from tomoloom import Blocks, Scene, Stage
from tomoloom.plugin.registry import components
from tomoloom.testing import apply, block_test, scene_of

# These work in one piece, and write files or need inputs of their own.
TESTED_ELSEWHERE = {
    "export",
    "mesh",
    "contours",
    "classify",
    "study",
    "lesions",
    "disc",
    "examples",
    "train",
    "learned",
    "unet",
}


def chain(beam, folder):
    np.save(folder / "scan.npy", np.random.default_rng(0).random((20, 9, 12)))
    return {
        "read": {"path": folder / "scan.npy", "values": "line_integrals", "geometry": {"angles_deg": {"stop": 180}}},
        "phantom": {"size": 40, "count": 6, "defect_size": (0.08, 0.12)},
        "scan": {
            "geometry": {"beam": beam},
            "axis_offset_pixels": 0.7,
            "blur_pixels": 0.5,
            "zingers_percent": 0.1,
            "drift_percent": 5,
            "rings_percent": 0.2,
            "dead_pixels_percent": 0.5,
        },
        "crop": {"columns": (1, 44), "every": 1},
        "normalize": {},
        "bin": {"factor": (2, 1)},
        "remove_rings": {},
        "find_center": {},
        "beam_hardening": {"coefficients": [0.01]},
        "paganin": {"delta_beta": 100, "energy_kev": 20, "distance_mm": 1000},
        **{name: {"iterations": 2} for name in ("landweber", "sirt", "sart", "cgls", "mlem")},
        **{name: {"iterations": 2, "weight": 0.1} for name in ("regularized", "tikhonov", "tv")},
        "bayes": {"iterations": 2, "weight": 0.1, "draws": 2},
        "potts": {"iterations": 2, "weight": 0.1, "rounds": 2},
        "tsvd": {"rank": 1},
        "fbp": {},
        "threshold": {"classes": 3},
        "compare": {},
        "kmeans": {},
        "mixture": {},
        "clean": {},
        "watershed": {},
        "regions": {"named": {"top": {"z_mm": (0, 9)}}},
        "measure": {},
        "accept": {"rules": [{"quantity": "porosity_percent", "max": 1}]},
    }


@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_built_in_stages(beam, tmp_path):
    stages, scene, steps = components(Stage), Scene(), chain(beam, tmp_path)
    for_ct = {name for name, stage in stages.items() if ".modalities." not in stage.__module__}
    assert steps.keys() == for_ct - TESTED_ELSEWHERE
    for name, parameters in steps.items():
        stage = stages[name](**parameters)
        most_blocks = block_test(stage, scene)
        assert most_blocks == 0 or most_blocks > 7, f"`{name}` was hardly cut into blocks"
        scene = apply(stage, scene)


@pytest.mark.parametrize("method", ["direct", "fourier"])
def test_fbp_with_slices_between_the_rows(method):
    stages = components(Stage)
    scene = apply(stages["phantom"](size=32, count=0, inclusions=0), Scene())
    scene = apply(stages["scan"](photons=None, geometry={"detector": {"pixel_mm": 0.13}}), scene)
    block_test(stages["fbp"](method=method), scene)


def test_a_stage_that_forgets_its_halo_is_caught():
    class Blur(Stage):
        name = "blur"

        def access(self):
            return Blocks("z")

        def run(self, image):
            return {"image": image + np.roll(image, 1, axis=0)}

    with pytest.raises(AssertionError, match="changes in blocks"):
        block_test(Blur(), scene_of(image=np.random.default_rng(0).random((8, 3, 3))))
