"""An interior scan has the right level, given the sample's diameter or an overview."""

import numpy as np
import pytest

import beads
import lab
import tomoloom
from large_parts import fields_of_view as fields
from tomoloom import InputError
from tomoloom.testing import block_test, scene_of
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.interior.overview import KeepOverview
from tomoloom_plugins.simulate import shapes

ROD = fields.porous_bar(np.random.default_rng(0), (60, 60, 200), 30, (40, 40, 6), center=(9, -6, 0))
BAR = fields.porous_bar(np.random.default_rng(0), (80, 40, 200), 30, (40, 20, 6), center=(9, -6, 0))


def scanned(solids, spec):
    data = fields.line_integrals(solids, spec)
    noise = np.random.default_rng(0).normal(0, 0.005, data.shape)
    return scene_of(data=np.float32(data + noise), geometry=tomoloom.projector(spec).geometry)


def interior(solids, beam="parallel", **more):
    return scanned(solids, fields.scanner(beam, rows=8, columns=40) | more)


def overview_of(solids, beam):
    spec = beads.scanner(beam, rows=12, columns=56, pixel=4)
    return lab.after(scanned(solids, spec), "fbp", "overview")["overview"]


def level_errors(scene, solids):
    """Near the axis and near the field's rim, as shares of the attenuation."""
    image = scene["image"]
    errors = (image - fields.true_image(solids, image))[2:-2] / fields.MU
    radii = np.hypot(image.x, image.y) / float(image.x[-1])
    return np.abs([errors.where(radii < 0.4).mean(), errors.where((radii > 0.7) & (radii < 0.9)).mean()])


@pytest.mark.parametrize(("beam", "more"), [("parallel", {}), ("cone", {}), ("fan", {"center": 8})])
def test_the_diameter_gives_the_level(beam, more):
    scan = interior(ROD, beam, **more)
    plain = lab.after(scan, "fbp")
    assert "truncated" in plain
    assert level_errors(plain, ROD).max() > 0.05

    scene = lab.after(scan, Fbp(sample_diameter_mm=120), lab.Checks())
    assert not lab.doubts_in(scene)
    assert level_errors(scene, ROD).max() < 0.02


def test_a_sample_that_is_not_round_is_doubted():
    assert "surroundings_unfit" in lab.after(interior(BAR), Fbp(sample_diameter_mm=120))


@pytest.mark.parametrize("beam", ["parallel", "cone"])
def test_an_overview_gives_the_level_of_any_shape_that_was_moved_and_scanned_with_another_beam(beam):
    moved = BAR.copy()
    moved[:, :2] += (-14, 8)
    overview = overview_of(BAR, beam)
    scene = lab.after(
        interior(moved, beam).updated({"overview": overview.copy(data=1.3 * overview.values)}), "fbp", lab.Checks()
    )
    assert not lab.doubts_in(scene)
    assert level_errors(scene, moved).max() < 0.02


def test_a_sample_that_would_touch_the_source_is_refused():
    with pytest.raises(InputError, match="would touch the source"):
        lab.after(interior(ROD, "cone"), Fbp(sample_diameter_mm=400))


def test_it_does_not_depend_on_the_blocks():
    scene = lab.after(interior(ROD), "fbp")
    assert block_test(Fbp(sample_diameter_mm=120), scene, (3,)) > 2
    assert block_test(KeepOverview(), scene, (3,)) > 2


@pytest.mark.slow
def test_both_scans_in_one_experiment(tmp_path):
    solids = np.array([BAR[0], shapes.solid((5, 3, 0), (3, 3, 3), -fields.MU)])
    steps = []
    for name, spec in (
        ("whole", beads.scanner(rows=8, columns=56, pixel=4)),
        ("zoom", fields.scanner("parallel", 16, 40)),
    ):
        path = fields.saved(tmp_path / f"{name}.npz", fields.line_integrals(solids, spec), np.random.default_rng(0))
        steps += [{"read": {"path": path, "geometry": spec}}, "normalize", "fbp", "overview"]
    result = tomoloom.run({"steps": [*steps[:-1], "threshold", "measure"]}, tmp_path / "out")
    assert not result.attrs["summary"]["doubts"]
    assert beads.value(result, "largest_diameter_mm") == pytest.approx(6, abs=0.5)
