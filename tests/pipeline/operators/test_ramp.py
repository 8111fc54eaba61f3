import numpy as np
import pytest

import beads
from tomoloom.operators.ramp import Ramp
from tomoloom.plugin.geometry_spec import GeometrySpec


@pytest.mark.parametrize("beam", ["parallel", "fan", "cone"])
def test_the_gpus_array_code_pads_as_the_kernels_do(beam):
    geometry = GeometrySpec(**beads.scanner(beam, columns=33), center=12.3).build()
    ramp = Ramp(geometry)
    views = slice(2, 7)
    data = np.random.default_rng(0).random(geometry.shape, np.float32)[views]
    np.testing.assert_allclose(ramp._padded_on_device(data, views), ramp.padded(data, views), rtol=1e-5)
