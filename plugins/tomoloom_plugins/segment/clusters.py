"""Classes as clusters of voxels, by their value and by the values around them."""

from collections.abc import Iterator
from functools import lru_cache
from math import ceil
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Outputs, Reduce, Scene, Stage, Value, like, spans, template
from tomoloom.arrays import classify, histogram, otsu

_SAMPLES = 100_000
_REACH = 2.5  # standard deviations of a Gaussian
_STRETCH = 2**16  # voxels, which stay in the cache
_MOST_ROUNDS, _TOLERANCE = 500, 1e-3
Smoothing = Annotated[list[Annotated[float, Field(ge=0, le=8)]], Field(min_length=1, max_length=4)]


class _Clustering(Stage):
    """Each class has a Gaussian law: a row of `class_laws` holds a constant, the mean and the whitening matrix."""

    classes: int = Field(2, ge=2, le=16)
    """How many there are, the air included."""
    smoothing_voxels: Smoothing = [0]  # noqa: RUF012
    """A voxel is described by the image under a Gaussian of each of these widths. With [0, 1], noise matters less."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [_Fit(clustering=self), self]

    def access(self) -> Blocks:
        return Blocks("z", halo=ceil(_REACH * max(self.smoothing_voxels)))

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes + len(self.smoothing_voxels) * scene["image"][:thickness].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"labels": like(scene["image"], np.uint8, classes=self.classes)}

    def features(self, image: Array) -> list[Array]:
        """Each is flat."""
        from tomoloom.operators import smoothed

        image = image.astype(np.float32, copy=False)
        if not np.isfinite(image).all():
            image = np.nan_to_num(image, posinf=0, neginf=0)
        return [(smoothed(image, width) if width else image).ravel() for width in self.smoothing_voxels]

    def scored(self, image: Array, laws: Array) -> Iterator[tuple[slice, Array, Array]]:
        """A stretch of voxels at a time, with what `likeliest` makes of them."""
        from tomoloom_plugins.segment.kernels import likeliest

        features, laws = self.features(image), laws.astype(np.float32)
        for part in spans(image.size, _STRETCH):
            best, scores = likeliest(np.array([feature[part] for feature in features]), laws)
            yield part, best, scores

    def fit(self, samples: Array, members: Array) -> Array:
        """The laws of samples of unit spread, (feature, sample), from a first guess of each one's class."""
        raise NotImplementedError


class KMeans(_Clustering):
    """Split the image into classes by k-means, numbered from 0 by rising mean."""

    name = "kmeans"

    def fit(self, samples: Array, members: Array) -> Array:
        from tomoloom_plugins.segment.kernels import likeliest

        means, shares = np.zeros((self.classes, len(samples))), np.ones(self.classes)
        for _ in range(_MOST_ROUNDS):
            sizes = np.bincount(members, minlength=self.classes)[:, None]
            sums = np.column_stack([np.bincount(members, feature, self.classes) for feature in samples])
            means, before = np.where(sizes, sums / np.maximum(sizes, 1), means), means
            laws = _laws(shares, means, np.array([np.eye(len(samples))] * self.classes))
            if np.sum((means - before) ** 2) < _TOLERANCE**2:
                break
            members = likeliest(samples, laws)[0]
        return laws

    def run(self, image: Array, class_laws: Array) -> Outputs:
        return {"labels": np.concatenate([best for _, best, _ in self.scored(image, class_laws)]).reshape(image.shape)}


class Mixture(_Clustering):
    """Fit a mixture of Gaussians to the image, and give `labels` and each class's `probabilities`."""

    name = "mixture"
    variance: Literal["shared", "own"] = "shared"
    """With a variance of its own, a noisy class also takes most of the voxels along its edges."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return super().memory(scene, block_bytes, thickness) + 16 * self.classes * _STRETCH

    def describe(self, scene: Scene) -> Outputs:
        image = scene["image"]
        probabilities = template({"class": self.classes, **image.sizes}, coords=image.coords)
        return {**super().describe(scene), "probabilities": probabilities}

    def fit(self, samples: Array, members: Array) -> Array:
        """By expectation and maximization. The first round shares one variance, since a class may start as a point."""
        from tomoloom_plugins.segment.kernels import likeliest

        chances, likelihood, points = members == np.arange(self.classes)[:, None], -np.inf, samples.astype(float)
        products = (points[:, None] * points).reshape(-1, points.shape[1])
        for number in range(_MOST_ROUNDS):
            sizes = (chances := chances.astype(float)).sum(axis=1, keepdims=True) + 1e-9
            shares, means = sizes[:, 0] / sizes.sum(), chances @ points.T / sizes
            scatter = (chances @ products.T / sizes).reshape(self.classes, len(points), -1)
            scatter += 1e-6 * np.eye(len(points)) - means[:, None] * means[:, :, None]
            if self.variance == "shared" or not number:
                scatter[:] = np.tensordot(shares, scatter, 1)
            laws = _laws(shares, means, np.linalg.cholesky(np.linalg.inv(scatter)))
            scores = likeliest(samples, laws)[1]
            chances = _probabilities(scores)
            likelihood, before = np.mean(scores.max(axis=0) - np.log(chances.max(axis=0)), dtype=float), likelihood
            if abs(likelihood - before) < _TOLERANCE / 10:
                break
        return laws

    def run(self, image: Array, class_laws: Array) -> Outputs:
        labels, probabilities = np.empty(image.size, np.uint8), np.empty((self.classes, image.size), np.float32)
        for part, best, scores in self.scored(image, class_laws):
            labels[part], probabilities[:, part] = best, _probabilities(scores)
        return {"labels": labels.reshape(image.shape), "probabilities": probabilities.reshape(-1, *image.shape)}


def _laws(shares: Array, means: Array, whitening: Array) -> Array:
    constants = np.log(shares) + np.linalg.slogdet(whitening)[1]
    return np.c_[constants, means, whitening.reshape(len(means), -1)].astype(np.float32)


def _probabilities(scores: Array) -> Array:
    odds = np.exp((scores - scores.max(axis=0)).clip(-60, 0))  # smaller numbers are slow
    odds /= odds.sum(axis=0)
    return odds


class _Fit(Stage):
    name = "clustering"
    clustering: _Clustering

    def access(self) -> Access:
        return Reduce("z", halo=self.clustering.access().halo)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return self.clustering.memory(scene, block_bytes, thickness)

    def describe(self, scene: Scene) -> Outputs:
        classes, count = self.clustering.classes, len(self.clustering.smoothing_voxels)
        laws = template({"law": classes, "law_field": 1 + count + count**2}, float)
        return {"class_laws": laws, **{f"class_{number}_mean": Value() for number in range(classes)}}

    def run(self, image: Array, block: slice, scene: Scene) -> Array:
        """The same voxels are sampled in blocks of any size."""
        chosen, plane = _sampled(scene["image"].size), image[0].size
        own = chosen[slice(*np.searchsorted(chosen, [block.start * plane, block.stop * plane]))]
        first = max(block.start - self.clustering.access().halo, 0) * plane
        return np.array([feature.take(own - first) for feature in self.clustering.features(image)])

    def combine(self, parts: list[Array]) -> Outputs:
        samples, classes = np.concatenate(parts, axis=1).astype(float), self.clustering.classes
        # Wild voxels make no class.
        samples = np.clip(samples, *np.quantile(samples, [2e-5, 1 - 2e-5], axis=1, keepdims=True))
        # In one dimension, Otsu's classes are the best that k-means can find.
        members = classify(samples[-1], otsu([histogram(samples[-1])], classes)[0])
        count, center, scale = len(samples), samples.mean(), samples.std()
        laws = self.clustering.fit(((samples - center) / scale).astype(np.float32), members).astype(float)
        means = center + scale * laws[:, 1 : 1 + count]
        laws = np.c_[laws[:, 0], means, laws[:, 1 + count :] / scale][np.argsort(means.sum(axis=1))]
        return {"class_laws": laws, **{f"class_{number}_mean": Value(float(law[1])) for number, law in enumerate(laws)}}


@lru_cache(1)
def _sampled(size: int) -> Array:
    return np.sort(np.random.default_rng(0).integers(size, size=_SAMPLES)) if size > _SAMPLES else np.arange(size)
