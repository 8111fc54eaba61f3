"""Small scans for the tests of networks."""

from functools import cache

import numpy as np

import tomoloom
from tomoloom import Geometry, Operator, Scene
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.learn.examples import MakeExamples
from tomoloom_plugins.simulate.shapes import line_integrals, rasterize, scaled, solid

TINY = {"angles_deg": {"stop": 180, "count": 8}, "detector": {"columns": 24}, "grid": {"shape": [1, 16, 16]}}
ELLIPSES = {"angles_deg": {"stop": 180, "count": 30}, "detector": {"columns": 183}, "grid": {"shape": [1, 128, 128]}}
SMALL = {"widths": [8]}


@cache
def tiny_discs():
    return apply(MakeExamples(kind="discs", count=96, noise_percent=10, geometry=TINY), Scene())


def psnr(image, truth):
    return 10 * np.log10(np.ptp(truth) ** 2 / np.mean((np.asarray(image) - truth) ** 2))


def exact_scan(solids, geometry, noise):
    geometry = tomoloom.projector(geometry).geometry
    data = line_integrals(solids, geometry)
    data += noise * np.abs(data).mean() * np.random.default_rng(0).standard_normal(data.shape, np.float32)
    return scene_of(data=data, geometry=geometry, truth=rasterize(solids, geometry.grid))


def ellipse_scan(pixel=1.0, attenuation=1.0, noise=0.025, **changes):
    """By default, one that suits the shipped weights `ellipses`."""
    parts = [((0, 0), (0.8, 0.6), 0.4), ((0.3, 0.2), (0.2, 0.1), 0.6), ((-0.4, -0.1), (0.1, 0.3), 0.3)]
    solids = [solid((*center, 0), (*radii, 99), value, 20, "cylinder") for center, radii, value in parts]
    geometry = {**ELLIPSES, "detector": {"columns": 183, "pixel_mm": pixel}, **changes}
    return exact_scan(scaled(solids, 64 * pixel, attenuation), geometry, noise)


def scanner(beam, size=5, views=4, rows=1):
    return Geometry.circular(beam, np.arange(views) * 2.9 / views + 0.1, (rows, size), (1, 1), None, 30, 45)


class Blur(Operator):
    """Periodic, by its spectrum."""

    def __init__(self, response, dtype=np.float32):
        self.response = response
        self.dtype = dtype
        self.image_shape = self.data_shape = response.shape

    def _forward(self, image, conjugate=False):
        result = np.fft.ifft2(np.fft.fft2(image) * (self.response.conj() if conjugate else self.response))
        return (result if self.dtype is np.complex64 else result.real).astype(self.dtype)

    def _adjoint(self, data):
        return self._forward(data, True)
