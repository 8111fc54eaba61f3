"""Operators as layers, and networks against the classical methods that they unroll."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tomoloom import Geometry, Operator
from tomoloom.operators.backend import projector_for

torch = pytest.importorskip("torch")

from tomoloom.learn import networks  # noqa: E402
from tomoloom.learn.bridge import Layer, Slices  # noqa: E402
from tomoloom.learn.card import Card, Network, Schedule  # noqa: E402
from tomoloom.learn.inference import Examples, Running  # noqa: E402
from tomoloom.learn.model import Model  # noqa: E402
from tomoloom.learn.physics import Physics  # noqa: E402
from tomoloom.learn.splines import Spline, fit_spline, prune_spline  # noqa: E402
from tomoloom.learn.training import Training  # noqa: E402


def scanner(beam, size=5, views=4, rows=1):
    return Geometry.circular(beam, np.arange(views) * 2.9 / views + 0.1, (rows, size), (1, 1), None, 30, 45)


class Blur(Operator):
    """Periodic, by its spectrum."""

    def __init__(self, response, dtype=np.float32):
        self.response, self.dtype = response, dtype
        self.image_shape = self.data_shape = response.shape

    def _forward(self, image, conjugate=False):
        result = np.fft.ifft2(np.fft.fft2(image) * (self.response.conj() if conjugate else self.response))
        return (result if self.dtype is np.complex64 else result.real).astype(self.dtype)

    def _adjoint(self, data):
        return self._forward(data, True)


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


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("kind", "threshold"), [("descent", {}), ("ista", {"threshold": 0.05})])
def test_untrained_unrolled_networks_are_landweber_and_ista(kind, threshold, tied):
    geometry = scanner("parallel", 8, 6)
    H = np.stack([projector_for(geometry, "cpu")(unit.reshape(1, 8, 8)).ravel() for unit in np.eye(64)], axis=1)
    H = H / np.linalg.norm(H, 2)
    g, f = H @ np.random.default_rng(0).laplace(size=64), np.zeros(64)
    for _ in range(7):
        f += H.T @ (g - H @ f)
        f = np.sign(f) * np.maximum(np.abs(f) - threshold.get("threshold", 0), 0)
    network = networks.build(Network(kind=kind, iterations=7, tied=tied, **threshold))
    found = network(networks.Given(torch.tensor(g).float().view(1, 1, 6, 8), Physics.measured(Slices(geometry))))
    np.testing.assert_allclose(found.detach().ravel(), f, atol=1e-4)
    assert (f == 0).any() == (kind == "ista")


def test_the_fourier_network_learns_the_wiener_filter():
    random, size, noise = np.random.default_rng(0), 16, 0.2
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size)))
    response, power = np.exp(-3 * frequency**2), 1 / (0.2 + 10 * frequency**2)
    truth = np.fft.ifft2(np.fft.fft2(random.standard_normal((30_000, size, size))) * power**0.5).real
    data = np.fft.ifft2(np.fft.fft2(truth) * response).real + noise * random.standard_normal(truth.shape)

    model = Model(Card(network="image"))
    model.card = model.card.model_copy(update={"network": Network(kind="fourier")})
    model.network = networks.build(model.card.network, (size, size))
    training = Training(Running(model), Schedule(steps=150, batch=512), seed=0)
    blur = Layer(Blur(response))
    training.running.H = Physics(blur)
    training.run(Examples(data=data, truth=truth), np.arange(30_000) < 8, None, lambda *_: None)
    wiener = response * power / (response**2 * power + noise**2)
    learned = response[:, : size // 2 + 1] * model.network.diagonal.detach().numpy()
    np.testing.assert_allclose(learned, wiener[:, : size // 2 + 1], rtol=0.05)


def three_knots(x):
    return np.interp(x, [-2, -1, 0.2, 1.1, 2], [0.5, -0.5, 1, 0.2, 0.6])


@pytest.mark.parametrize("seed", range(5))
def test_a_spline_fit_recovers_three_knots(seed):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(-2, 2, 200))
    y = three_knots(x) + 0.02 * random.standard_normal(200)
    nodes, values = prune_spline(x, y, fit_spline(x, y, 3e-4)[0])
    assert 3 <= len(nodes) - 2 <= 4
    assert all(np.abs(nodes - knot).min() < 0.08 for knot in (-1, 0.2, 1.1))
    assert np.abs(np.interp(x, nodes, values) - three_knots(x)).max() < 0.06


def test_a_spline_fit_is_the_convex_minimum():
    import cvxpy

    random = np.random.default_rng(0)
    x = np.sort(random.uniform(-2, 2, 40))
    y, f = three_knots(x) + 0.1 * random.standard_normal(40), cvxpy.Variable(40)
    bends = cvxpy.diff(cvxpy.diff(f) / np.diff(x))
    least = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(f - y) / 80 + 1e-3 * cvxpy.norm1(bends))).solve()
    nodes, values = fit_spline(x, y, 1e-3)
    variation = np.abs(np.diff(np.diff(values) / np.diff(nodes))).sum()
    assert np.mean((np.interp(x, nodes, values) - y) ** 2) / 2 + 1e-3 * variation == pytest.approx(least, rel=1e-4)


@given(st.floats(-30, 30))
def test_a_new_spline_is_a_rectifier_with_one_bend(x):
    spline = Spline(2)
    np.testing.assert_allclose(spline(torch.full((1, 2, 1, 1), x)).detach(), max(x, 0), atol=1e-4)
    assert float(spline.bends().detach().abs().sum()) == pytest.approx(2, abs=1e-3)


def test_knots_that_hardly_matter_are_removed():
    spline = Spline(1, lambda x: x.abs().clamp(max=1.6) + 0.002 * torch.sin(40 * x))
    before = spline.values.detach().clone()
    assert spline.remove_knots(0.01) == 3
    assert (spline.values - before).abs().max() <= 0.01
