"""`crop` and `bin` on a volume."""

import numpy as np
import pytest
import xarray as xr

from tomoloom import Grid, InputError, Scene, grid_of, volume_template
from tomoloom.testing import apply, block_test
from tomoloom_plugins.preprocess.crop import Bin, Crop

VALUES = np.random.default_rng(0).random((11, 9, 8), np.float32)
IMAGE = volume_template(Grid(VALUES.shape, (2.0, 0.5, 0.25), (3.0, -1.0, 7.0)), units="HU").copy(data=VALUES)
SCENE = Scene().updated({"image": IMAGE})


def test_a_cropped_volume_keeps_its_coordinates():
    stage = Crop(z=(2, 11), x=(1, 4))
    xr.testing.assert_identical(apply(stage, SCENE)["image"].rename(None), IMAGE[2:, :, 1:4])
    assert block_test(stage, SCENE) > 1


@pytest.mark.parametrize("factor", [2, (3, 1, 2)])
def test_a_binned_volume_is_as_xarray_coarsens_it(factor):
    factors = dict(zip("zyx", np.broadcast_to(factor, 3).tolist(), strict=True))
    image = apply(Bin(factor=factor), SCENE)["image"]
    xr.testing.assert_allclose(image, IMAGE.coarsen(factors, boundary="trim").mean())
    assert grid_of(image).voxel_mm == tuple(np.multiply((2.0, 0.5, 0.25), factor))
    assert block_test(Bin(factor=factor), SCENE) > 1


@pytest.mark.parametrize(
    ("stage", "cause"),
    [(Crop(rows=(0, 2)), "crop it with `z`"), (Crop(y=(3, 10)), "within 0 to 9"), (Bin(factor=(2, 2)), "or three")],
)
def test_what_does_not_fit_a_volume_is_explained(stage, cause):
    with pytest.raises(InputError, match=cause):
        apply(stage, SCENE)
