"""A CT problem that is small enough for dense algebra."""

import numpy as np

import beads
import tomoloom
from tomoloom.solvers import LeastSquares
from tomoloom.solvers.transforms import Gradient, Wavelet

SHAPE = (3, 6, 6)
SPACING = (2.0, 1.0, 1.0)
GRADIENT = Gradient.on(SHAPE, SPACING)
WAVELET = Wavelet((1, 2), 2)
H = tomoloom.projector(
    beads.scanner(angles=np.arange(5, 180, 22), rows=3, columns=8, pixel=(2, 1), grid={"shape": SHAPE}), "cpu"
)
TRUTH = np.pad(np.ones((2, 3, 4), np.float32), ((1, 0), (1, 2), (1, 1)))

_random = np.random.default_rng(0)
G = np.abs(H(TRUTH) + _random.normal(0, 0.3, H.data_shape)).astype(np.float32)
W = _random.uniform(0.05, 0.3, H.data_shape).astype(np.float32)
LEAST_SQUARES = LeastSquares(G, W)
REFERENCE = _random.random(SHAPE, np.float32)
SUPPORT = (_random.random(SHAPE) < 0.8).astype(np.float32)


def dense(apply):
    """The matrix of a linear map of images."""
    return np.array([apply(unit.reshape(SHAPE)).ravel() for unit in np.eye(TRUTH.size, dtype=np.float32)], float).T


class Matrix(tomoloom.Operator):
    """Any linear problem, on any array library."""

    takes_device_arrays = True

    def __init__(self, matrix, image_shape):
        self.matrix = matrix
        self.image_shape = image_shape
        self.data_shape = matrix.shape[:1]
        self.xp = matrix.__array_namespace__()

    def _forward(self, image):
        return self.matrix @ self.xp.reshape(image, (-1,))

    def _adjoint(self, data):
        return self.xp.reshape(self.matrix.T @ data, self.image_shape)
