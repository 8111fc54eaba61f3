"""The scattered fields at the receivers, and their linearization about a contrast."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tomoloom import Array, Operator
from tomoloom_plugins.modalities.microwave.fields import Fields


class _AtFrequency(NamedTuple):
    sent: Array
    """The total field of each source, as (source, cell)."""
    received: Array
    """What each mode of the receivers gets from each cell, as (cell, mode). By reciprocity, it is a total field too."""
    mix: Array
    """From the modes to each source's receivers, as (source, receiver, mode)."""


class Scattering(Operator):
    """The derivative of the scattered fields by the contrast. At no contrast, it is Born's approximation."""

    dtype = np.complex64

    def __init__(self, frequencies: list[Fields], sources: Array, receivers: Array, contrast: Array) -> None:
        """`receivers` is (source, receiver), and `contrast` is (y, x)."""
        self.image_shape = contrast.shape
        self.data_shape = (len(frequencies), *receivers.shape)
        self._parts: list[_AtFrequency] = []
        places, place_numbers = np.unique(receivers, return_inverse=True)
        scattered = []
        for fields in frequencies:
            mix, modes = _receiving(fields, places.tobytes())
            mix = mix[place_numbers.reshape(receivers.shape)]
            incident = np.concatenate([fields.incident(sources), modes])
            total = fields.total(incident, contrast).reshape(len(incident), -1)
            sent, received = np.split(total, [len(sources)])
            self._parts.append(_AtFrequency(sent, np.ascontiguousarray(received.T), mix))
            scattered.append(np.matvec(mix, (sent * contrast.ravel()) @ modes.reshape(len(modes), -1).T))
        self.scattered = np.array(scattered, self.dtype)
        """The fields that this contrast gives, with no approximation."""

    def _forward(self, image: Array) -> Array:
        return np.array([np.matvec(part.mix, (part.sent * image.ravel()) @ part.received) for part in self._parts])

    def _adjoint(self, data: Array) -> Array:
        conjugate = sum(
            (part.sent * (np.vecmat(g, part.mix) @ part.received.T)).sum(axis=0)
            for g, part in zip(data, self._parts, strict=True)
        )
        return np.conj(conjugate).reshape(self.image_shape)


@lru_cache(maxsize=32)
def _receiving(fields: Fields, places: bytes) -> tuple[Array, Array]:
    """It is the same for every contrast. The places come as bytes, which can be a key."""
    return fields.receiving(np.frombuffer(places, complex))
