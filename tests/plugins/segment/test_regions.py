"""The stage `regions`."""

import numpy as np
import pytest

import tomoloom
from tomoloom import Grid, Value
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.segment.regions import Regions


def test_regions_have_values_of_their_own():
    labels = np.pad(np.ones((20, 20, 20), np.uint8), 2)
    labels[4:7, 4:7, 4:7] = labels[16:18, 11:13, 11:13] = 0
    named = {"low": {"z_mm": (-99, 0)}, "core": {"radius_mm": (0, 5), "z_mm": (0, 99)}}
    scene = apply(Regions(named=named), scene_of(labels=labels), 5)
    core = np.sum(np.hypot(*np.meshgrid(*Grid((1, 24, 24), (1, 1, 1)).axes[1:])) <= 5) * 10
    values = {name: fact.value for name, fact in apply(Measure(), scene, 5).facts.items() if isinstance(fact, Value)}
    assert values["low_porosity_percent"] == pytest.approx(100 * 27 / 4000)
    assert values["core_porosity_percent"] == pytest.approx(100 * 8 / core)
    assert (values["defect_count"], values["core_defect_count"], values["core_largest_volume_mm3"]) == (2, 1, 8)


@pytest.mark.parametrize(
    ("named", "words"), [({"far": {"x_mm": (50, 60)}}, "holds no voxel"), ({"a b": {}}, "cannot name a region")]
)
def test_faulty_regions(named, words):
    with pytest.raises((tomoloom.InputError, ValueError), match=words):
        apply(Regions(named=named), scene_of(image=np.zeros((4, 4, 4), np.float32)))
