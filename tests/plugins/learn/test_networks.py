"""The built-in networks, against the classical methods that they start as or should find."""

import numpy as np
import pytest

from learning import Blur, scanner
from tomoloom.learn import Card, Examples, Inputs, Network, Schedule
from tomoloom.operators.backend import projector_for
from tomoloom.plugin.registry import components
from tomoloom_plugins.learn.networks.designs import Fourier

torch = pytest.importorskip("torch")

from tomoloom.learn.bridge import Layer, Slices  # noqa: E402
from tomoloom.learn.module import NetworkWithTask  # noqa: E402
from tomoloom.learn.predictor import Predictor  # noqa: E402
from tomoloom.learn.scaled_operator import ScaledOperator  # noqa: E402
from tomoloom.learn.training.batches import Batches  # noqa: E402
from tomoloom.learn.training.loop import TrainingLoop  # noqa: E402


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
    network = components(Network)[kind](iterations=7, tied=tied, **threshold).build((8, 8), (6, 8))
    found = network(Inputs(torch.tensor(g).float().view(1, 1, 6, 8), ScaledOperator.measured(Slices(geometry))))
    np.testing.assert_allclose(found.detach().ravel(), f, atol=1e-4)
    assert (f == 0).any() == (kind == "ista")


@pytest.mark.slow
def test_the_fourier_network_learns_the_wiener_filter():
    random, size, noise = np.random.default_rng(0), 16, 0.2
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size)))
    response, power = np.exp(-3 * frequency**2), 1 / (0.2 + 10 * frequency**2)
    truth = np.fft.ifft2(np.fft.fft2(random.standard_normal((30_000, size, size))) * power**0.5).real
    data = np.fft.ifft2(np.fft.fft2(truth) * response).real + noise * random.standard_normal(truth.shape)

    module = NetworkWithTask(Card(network="image"))
    module.network = Fourier().build((size, size), (size, size))
    examples = Examples(data=data, truth=truth)
    batches = Batches(examples, np.arange(30_000) < 8, Fourier(), Schedule(steps=150, batch=512), scale=1, seed=0)
    TrainingLoop(Predictor(module, Layer(Blur(response))), batches).run(None, lambda *_: None)
    wiener = response * power / (response**2 * power + noise**2)
    learned = response[:, : size // 2 + 1] * module.network.diagonal.detach().numpy()
    np.testing.assert_allclose(learned, wiener[:, : size // 2 + 1], rtol=0.05)
