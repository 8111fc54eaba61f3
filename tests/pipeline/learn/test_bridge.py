"""Operators as PyTorch layers."""

import numpy as np
import pytest

from learning import Blur, scanner
from tomoloom import InputError
from tomoloom.operators.backend import projector_for

torch = pytest.importorskip("torch")

from tomoloom.learn.bridge import Layer, Slices  # noqa: E402


def on_astra():
    """Its CPU projector, through the same calls as its GPU's."""
    pytest.importorskip("astra")
    from tomoloom.operators.gpu import AstraProjector

    return Layer(type("OnCpu", (AstraProjector,), {"slice_projector": "linear"})(scanner("parallel")))


LAYERS = {
    "parallel": lambda: Slices(scanner("parallel")),
    "fan": lambda: Slices(scanner("fan")),
    "cone": lambda: Layer(projector_for(scanner("cone", 4, 3, 2), "cpu")),
    "astra": on_astra,
    "complex": lambda: Layer(Blur(np.exp(1j * np.arange(12.0) ** 2).reshape(3, 4), np.complex64)),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.slow
def test_gradients_pass_gradcheck(name):
    layer, random = LAYERS[name](), torch.Generator().manual_seed(0)
    for apply, shape in ((layer, layer.image_shape), (layer.adjoint, layer.data_shape)):
        for dtype in [torch.float64, torch.complex128][: 1 + (name == "complex")]:
            values = torch.randn(2, *shape, dtype=dtype, generator=random, requires_grad=True)
            # The kernels are float32, and the map is linear, so a long step is the exact one.
            assert torch.autograd.gradcheck(apply, values, eps=1.0)
            assert torch.autograd.gradgradcheck(apply, values, eps=1.0, fast_mode=True)


@pytest.mark.parametrize("beam", ["parallel", "fan"])
def test_a_batch_and_a_matrix_give_what_the_operator_gives(beam):
    geometry, images = scanner(beam, 12, 7), torch.rand(2, 3, 12, 12)
    H, layer = projector_for(geometry, "cpu"), Slices(geometry)
    expected = np.reshape([H(image[None])[:, 0] for image in images.flatten(0, 1).numpy()], (2, 3, 7, 12))
    back = layer.adjoint(layer(images))
    np.testing.assert_allclose(layer(images), expected, atol=1e-4)
    layer.keep_on(torch.device("cpu"))
    np.testing.assert_allclose(layer(images), expected, atol=1e-4)
    np.testing.assert_allclose(layer.adjoint(layer(images)), back, rtol=1e-4, atol=1e-4)


def test_a_cone_beam_is_not_taken_for_slices():
    with pytest.raises(InputError, match="parallel or fan"):
        Slices(scanner("cone", 4, 3, 2))
