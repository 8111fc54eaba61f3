"""The strength and the noise of a scan, held against those that a network was trained for."""

import numpy as np

from tomoloom.base.errors import InputError
from tomoloom.base.types import Array
from tomoloom.learn.card import Card, Signal
from tomoloom.solvers.noise import noise_growth, noise_level

_SLACK = 1.5
_MOST_SLICES = 128


def level_of(sinograms: Array) -> Array:
    return np.array([np.abs(sinogram).mean() for sinogram in sinograms], np.float32)


def gains(sinograms: Array, card: Card) -> Array:
    """What each slice is multiplied by before the network, and divided by after it."""
    levels = level_of(sinograms) if card.any_contrast else np.ones(len(sinograms), np.float32)
    return 1 / np.maximum(levels, 1e-20)[:, None, None]


def signal_of(sinograms: Array, growth: float | None = None) -> Signal:
    levels, sample = level_of(sinograms), sinograms[:: 1 + len(sinograms) // _MOST_SLICES]
    growth = noise_growth(sample[:: 1 + len(sample) // 8]) if growth is None else growth
    noises = [noise_level(sinogram, np.exp(-growth * sinogram.clip(0))) for sinogram in sample]
    return Signal(level=(float(levels.min()), float(levels.max())), noise=(min(noises), max(noises)), growth=growth)


def require_like(sinograms: Array, card: Card) -> str:
    """Judges by the strongest of these slices. Returns a remark, if there is one to make."""
    if not card.signal:
        return ""
    strongest = sinograms[None, level_of(sinograms).argmax()]
    trained, found = card.signal, signal_of(strongest * gains(strongest, card), card.signal.growth)
    if not trained.level[0] / _SLACK**2 <= found.level[0] <= trained.level[1] * _SLACK:
        raise InputError(
            f"the weights are for line integrals that average {trained.level[0]:.3g} to {trained.level[1]:.3g}, "
            f"and the scan's average {found.level[0]:.3g}"
        )
    if found.noise[0] > _SLACK * trained.noise[1] + 1e-6:
        times = found.noise[0] / max(trained.noise[1], 1e-6)
        raise InputError(f"the scan has {times:.3g} times the most noise that the weights were trained for")
    if found.noise[0] < trained.noise[0] / _SLACK**2:
        return "The scan has much less noise than the weights were trained for, so they may smooth away real detail."
    return ""
