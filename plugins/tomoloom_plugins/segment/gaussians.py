"""A Gaussian law for each class, over the features of a voxel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tomoloom import Array

_LEAST_LOG_ODDS = -60  # arithmetic on still smaller float32 numbers is slow


@dataclass(frozen=True)
class Gaussians:
    """The logarithm of a class's share times its density is `constant - |(x - mean) @ whitening|² / 2`."""

    constants: Array
    means: Array
    """(class, feature)."""
    whitenings: Array
    """(class, feature, feature)."""

    @classmethod
    def of(cls, shares: Array, means: Array, whitenings: Array) -> Self:
        return cls(np.log(shares) + np.linalg.slogdet(whitenings).logabsdet, means, whitenings)

    @classmethod
    def from_table(cls, table: Array, features: int) -> Self:
        table = table.astype(np.float32)
        return cls(table[:, 0], table[:, 1 : 1 + features], table[:, 1 + features :].reshape(-1, features, features))

    def table(self) -> Array:
        """A row for each class: its constant, its mean and its whitening matrix."""
        return np.c_[self.constants, self.means, self.whitenings.reshape(len(self.means), -1)]

    def rescaled(self, center: float, scale: float) -> Self:
        """The laws of `center + scale * x`, in the order of their means."""
        order = np.argsort(self.means.sum(axis=1))
        means = center + scale * self.means[order].astype(float)
        return type(self)(self.constants[order], means, self.whitenings[order].astype(float) / scale)

    def scores(self, features: Array) -> Array:
        """From (feature, voxel) to (class, voxel): the logarithm of each class's probability, but for a constant.

        It uses no matrix product, whose rounding would depend on a voxel's place in its block.
        """
        scores = np.empty((len(self.means), features.shape[1]), np.float32)
        for score, constant, mean, whitening in zip(scores, self.constants, self.means, self.whitenings, strict=True):
            centered = features - mean[:, None]
            score[:] = constant
            for weights in whitening.T:
                whitened = (weights[:, None] * centered).sum(axis=0)
                score -= np.square(whitened) / 2
        return scores


def probabilities_of(scores: Array) -> Array:
    odds = np.exp((scores - scores.max(axis=0)).clip(_LEAST_LOG_ODDS, 0))
    return odds / odds.sum(axis=0)
