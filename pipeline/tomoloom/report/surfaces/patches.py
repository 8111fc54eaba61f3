"""Draws colored points of a surface as a solid."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from tomoloom.base.types import Array
from tomoloom.report.pictures import JPEG_QUALITY, data_url

# All are plain choices.
_SECTION = (85, 85, 90)
_PIXELS = 440
_FILLED = 0.94  # of a picture's side
_PATCH = 0.8  # spacings from a probe to the rim of its patch
_AMBIENT = 0.55  # of the light
OBLIQUE = np.array([0.55, -0.68, 0.48])  # toward the eye
_RING_PIXELS = 13
_ASKEW = 0.4  # how far the eye leans toward OBLIQUE when it faces a place
_CUT_SPACINGS = 2  # in front of that place, beyond which the surface is cut away
_SAMPLES_PER_PIXEL = 1.5  # along a patch, so that it leaves no holes
_DEPTHS_PER_PIXEL = 4


@dataclass(frozen=True)
class Surface:
    """Each probe is drawn as a small square in its tangent plane."""

    points: Array
    normals: Array
    spacing: float
    colors: Array

    def opened_at(self, point: Array, normal: Array) -> str:
        """Facing a place, without what would hide it. The inside of the surface then stands for the section."""
        axis = np.eye(3)[np.abs(normal).argmax()]
        axis *= np.sign(axis @ normal)
        eye = axis + _ASKEW * (OBLIQUE - (OBLIQUE @ axis) * axis)
        return self.drawn(eye, (self.points - point) @ axis < _CUT_SPACINGS * self.spacing, point)

    def drawn(self, eye: Array, kept: Array | None = None, ringed: Array | None = None) -> str:
        eye = eye / np.linalg.norm(eye)
        right = np.cross([0, 0, 1], eye)
        right /= np.linalg.norm(right)
        frame = np.column_stack([right, np.cross(right, eye), eye])  # columns, rows, and nearness
        places = self.points @ frame
        middle = (places.min(axis=0) + places.max(axis=0)) / 2
        scale = _FILLED * _PIXELS / (np.ptp(places[:, :2], axis=0).max() + 2 * self.spacing)
        normals = self.normals @ frame
        shown = np.flatnonzero(normals[:, 2] > 0 if kept is None else kept)
        seen = _nearest((places[shown] - middle) * scale + _PIXELS / 2, normals[shown], _PATCH * self.spacing * scale)

        facing = normals[shown, 2:]
        colors = np.where(facing > 0, self.colors[shown] * (_AMBIENT + (1 - _AMBIENT) * facing), _SECTION)
        picture = Image.fromarray(np.r_[colors, [(255, 255, 255)]].astype(np.uint8)[seen])
        if ringed is not None:
            center = ((ringed @ frame - middle) * scale + _PIXELS / 2)[:2]
            ImageDraw.Draw(picture).ellipse([*(center - _RING_PIXELS), *(center + _RING_PIXELS)], None, "black", 2)
        file = BytesIO()
        picture.save(file, "JPEG", quality=JPEG_QUALITY)
        return data_url(file.getvalue(), "jpeg")


def _nearest(places: Array, normals: Array, half_side: float) -> Array:
    """For each pixel, the number of the nearest patch, or -1. `places` are in pixels."""
    along = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    across = np.cross(normals, along)
    steps = np.linspace(-half_side, half_side, int(np.ceil(2 * half_side * _SAMPLES_PER_PIXEL)) + 1)
    keys = np.full(_PIXELS**2, -1)
    numbers = np.arange(len(places))
    for step in steps:
        x, y, nearness = (places[:, None] + step * along[:, None] + steps[:, None] * across[:, None]).T
        pixels = y.clip(0, _PIXELS - 1).astype(int) * _PIXELS + x.clip(0, _PIXELS - 1).astype(int)
        layers = ((nearness - places[:, 2].min() + 2 * half_side) * _DEPTHS_PER_PIXEL).astype(int)
        ranks = layers * len(places) + numbers  # one maximum then finds the nearest, and tells which it is
        np.maximum.at(keys, pixels.ravel(), ranks.ravel())
    return np.where(keys < 0, -1, keys % max(len(places), 1)).reshape(_PIXELS, _PIXELS)
