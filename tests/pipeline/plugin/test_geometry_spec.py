"""The geometry as users write it."""

import numpy as np
import pytest

import tomoloom


@pytest.mark.parametrize(("center", "width"), [(100.5, 200), (89.5, 220), (69.4, 260), (129.6, 260)])
def test_the_default_grid_holds_what_a_full_turn_saw(center, width):
    geometry = {"angles_deg": {"stop": 360, "count": 90}, "center": center, "detector": {"columns": 200}}
    assert tomoloom.GeometrySpec(**geometry).build().grid.shape == (1, width, width)


def test_a_range_of_angles_may_include_its_stop():
    geometry = tomoloom.GeometrySpec(
        angles_deg={"stop": 90, "count": 4, "includes_stop": True}, detector={"columns": 8}
    )
    np.testing.assert_allclose(np.degrees(geometry.build().angles), [0, 30, 60, 90])
