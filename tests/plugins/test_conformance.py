"""Every built-in stage gives the same result however its work is cut: in blocks of any size, or on disk in tiles."""

from functools import cache

import numpy as np
import pytest

from learning import SMALL, TINY
from tomoloom import Scene, Spilling, Stage
from tomoloom.plugin.registry import components
from tomoloom.testing import apply, block_test
from tomoloom_plugins.preprocess.correct.stage import Correcting

STAGES = components(Stage)
SCANNER = {
    "axis_offset_pixels": 0.7,
    "blur_pixels": 0.5,
    "zingers_percent": 0.1,
    "drift_percent": 5,
    "rings_percent": 0.2,
    "dead_pixels_percent": 0.5,
}
CHAIN = {
    "phantom": {"size": 40, "count": 6, "defect_size": (0.08, 0.12)},
    "scan": SCANNER,
    "crop": {"columns": (1, 44), "every": 1},
    "normalize": {},
    "bin": {"factor": (2, 1)},
    "remove_rings": {},
    "find_center": {},
    "beam_hardening": {"coefficients": [0.01]},
    "paganin": {"delta_beta": 100, "energy_kev": 20, "distance_mm": 1000},
    "fbp": {},
    "threshold": {"classes": 3},
    "compare": {},
    "kmeans": {},
    "mixture": {},
    "clean": {},
    "watershed": {},
    "regions": {"named": {"top": {"z_mm": (0, 9)}}},
    "measure": {},
    "local_thickness": {"fills_volume": True},
    "pore_network": {"fills_volume": True},
}
"""Each of these stages is tested on the scene that those before it leave."""
SOLVERS = {
    **{name: {"iterations": 2} for name in ("landweber", "sirt", "sart", "cgls", "mlem")},
    **{name: {"iterations": 2, "weight": 0.1} for name in ("regularized", "tikhonov", "tv")},
    "bayes": {"iterations": 2, "weight": 0.1, "draws": 2},
    "potts": {"iterations": 2, "weight": 0.1, "rounds": 2},
}
"""Each of these is tested on the scene that `fbp` gets."""
WITH_OWN_TESTS = {"align", "plan", "read", "overview", "try_center", "examples", "learned", "unet"}
"""Further down in this file, or beside their other tests."""
CORRECTING = {name for name, stage in STAGES.items() if issubclass(stage, Correcting)}
"""They share one pass over the views, and only a faulty scan has it. preprocess/correct tests that."""
IN_ONE_PIECE = {"find_center", "simulate_mri"}
"""They have phases, but each of those sees everything."""

SLOW = pytest.mark.slow
BEAMS = ["parallel", pytest.param("fan", marks=SLOW), pytest.param("cone", marks=SLOW)]


def in_chain(name, beam):
    geometry = {"geometry": {"beam": beam}} if name == "scan" else {}
    return STAGES[name](**CHAIN[name], **geometry)


@cache
def scene_before(name, beam):
    position = list(CHAIN).index(name)
    if position == 0:
        return Scene()
    previous = list(CHAIN)[position - 1]
    return apply(in_chain(previous, beam), scene_before(previous, beam))


def test_every_stage_whose_work_can_be_cut_is_tested_here():
    def can_be_cut(stage):
        return stage.access is not Stage.access or stage.phases is not Stage.phases or issubclass(stage, Spilling)

    tested = {*CHAIN, *SOLVERS, *WITH_OWN_TESTS, *CORRECTING, *IN_ONE_PIECE}
    assert {name for name, stage in STAGES.items() if can_be_cut(stage)} == tested


@pytest.mark.parametrize("name", [name for name in CHAIN if name not in IN_ONE_PIECE])
@pytest.mark.parametrize("beam", BEAMS)
def test_stages_with_blocks(name, beam):
    assert block_test(in_chain(name, beam), scene_before(name, beam)) > 7


@SLOW
@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_solvers_on_disk(name, beam):
    assert block_test(STAGES[name](**SOLVERS[name]), scene_before("fbp", beam)) > 4


@pytest.mark.parametrize("method", ["direct", "fourier"])
def test_fbp_with_slices_between_the_rows(method):
    scene = apply(STAGES["phantom"](size=32, count=0, inclusions=0), Scene())
    scene = apply(STAGES["scan"](photons=None, geometry={"detector": {"pixel_mm": 0.13}}), scene)
    assert block_test(STAGES["fbp"](method=method), scene) > 7


@pytest.mark.parametrize(
    "parameters", [{"values": "line_integrals", "geometry": {"angles_deg": {"stop": 180}}}, {"values": "image"}]
)
def test_read(parameters, tmp_path):
    np.save(tmp_path / "array.npy", np.random.default_rng(0).random((20, 9, 12)))
    assert block_test(STAGES["read"](path=tmp_path / "array.npy", **parameters), Scene()) > 7


def test_plan():
    scene = scene_before("local_thickness", "parallel")
    scene = scene.updated({"true_defect_length_mm": scene["true_defect_diameter_mm"]})
    assert block_test(STAGES["plan"](), scene) > 7


@pytest.mark.parametrize("name", sorted(IN_ONE_PIECE))
def test_stages_in_one_piece_have_no_blocks(name):
    scene = scene_before(name, "parallel") if name in CHAIN else Scene()
    assert block_test(STAGES[name](), scene) == 0


@SLOW
def test_examples():
    pytest.importorskip("torch")
    assert block_test(STAGES["examples"](kind="discs", count=20, geometry=TINY), Scene()) > 7


@SLOW
@pytest.mark.parametrize(
    ("name", "parameters", "network"),
    [("unet", {}, "image"), ("learned", {"weights": "trained"}, {"kind": "unet", **SMALL})],
)
def test_networks(name, parameters, network):
    pytest.importorskip("torch")
    scene = apply(STAGES["examples"](kind="discs", count=20, geometry=TINY), Scene())
    scene = apply(STAGES["fbp"](), scene)
    truth = scene["truth"]
    scene = scene.updated({"true_labels": (truth > truth.mean()).astype(np.uint8)})
    scene = apply(STAGES["train"](network=network, task=SMALL, steps=2), scene)
    assert block_test(STAGES[name](**parameters), scene) > 7
