"""The parts of the network that learns from the scan itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tomoloom
from tomoloom.learn import Fold
from tomoloom.learn.folds import fold_count, is_held_out
from tomoloom.prior import Gradient, Huber, Penalty
from tomoloom.solvers import LeastSquares, Problem

torch = pytest.importorskip("torch")

from tomoloom.learn.refining import correcting  # noqa: E402
from tomoloom.learn.refining.evidence import Evidence  # noqa: E402
from tomoloom.learn.refining.layers import SYMMETRIES, VolumeUNet  # noqa: E402
from tomoloom.learn.refining.lessons import Lesson  # noqa: E402

SCAN = {"angles_deg": {"stop": 360, "count": 16}, "detector": {"rows": 10, "columns": 12}}
CONE = {"beam": "cone", "source_to_axis_mm": 100, "source_to_detector_mm": 200}


@settings(derandomize=True, max_examples=30)
@given(st.integers(2, 100))
def test_each_view_is_held_out_by_one_fold(views):
    assert (sum(is_held_out(views, number) for number in range(fold_count(views))) == 1).all()


def test_the_symmetries_differ_and_can_be_undone():
    volume = torch.arange(8).reshape(2, 2, 2)
    assert len({tuple(symmetry.applied(volume).ravel().tolist()) for symmetry in SYMMETRIES}) == 16
    assert all(torch.equal(symmetry.undone(symmetry.applied(volume)), volume) for symmetry in SYMMETRIES)


@pytest.mark.parametrize(("beam", "tolerance"), [({}, 1e-4), (CONE, 0.05)], ids=["parallel", "cone"])
def test_a_patch_has_the_gradient_of_the_whole_error(beam, tolerance):
    """The kernels for a cone magnify a strip of voxels as one, and a patch is cut into other strips."""
    H = tomoloom.projector({**SCAN, **beam, "detector": {**SCAN["detector"], "pixel_mm": 1}})
    random = np.random.default_rng(0)
    data = LeastSquares(*(0.5 + random.random(H.data_shape, np.float32) for _ in range(2)))
    problem = Problem(H, data, (Penalty(Huber(0.1), Gradient.on(H.image_shape)),))
    fold = Fold.of(problem, is_held_out(16, 0), Problem.zeros)
    box = np.s_[1:5, 6:11, 2:7]
    correction = np.zeros(H.image_shape, np.float32)
    correction[box] = random.standard_normal((4, 5, 5))
    whole = fold.held.H.adjoint(fold.weighted(fold.held.H(correction) - fold.residual()))
    found = Lesson.of(fold, H.spectrum()).gradient(correction[box], box)
    assert np.linalg.norm(found - whole[box]) < tolerance * np.linalg.norm(whole[box])


def test_tiles_leave_no_seams(monkeypatch):
    torch.manual_seed(0)
    network = VolumeUNet()
    network.exit.reset_parameters()
    evidence = Evidence(*np.random.default_rng(0).standard_normal((3, 18, 22, 18), np.float32))
    whole = correcting.corrected(network, evidence, evidence.levels(), SYMMETRIES[:4])
    monkeypatch.setattr(correcting, "TILE", (8, 10, 8))
    tiled = correcting.corrected(network, evidence, evidence.levels(), SYMMETRIES[:4])
    np.testing.assert_allclose(tiled, whole, atol=1e-5)
