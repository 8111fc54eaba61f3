"""Classes as clusters of voxels, by their value and by the values around them."""

from math import ceil
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Outputs, Reduce, Scene, Stage, Value
from tomoloom.engine.scene import like, template
from tomoloom_plugins.segment.otsu import classify, histogram, otsu

_SAMPLES = 100_000
_REACH = 3  # standard deviations of a Gaussian
Smoothing = Annotated[list[Annotated[float, Field(ge=0, le=8)]], Field(min_length=1, max_length=4)]


class _Clustering(Stage):
    """Each class has a Gaussian law: a row of `class_laws` holds a constant, the mean and the whitening matrix."""

    classes: int = Field(2, ge=2, le=16)
    smoothing_voxels: Smoothing = [0]  # noqa: RUF012
    """A voxel is described by the image under a Gaussian of each of these widths. With [0, 1], noise matters less."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [_Fit(clustering=self), self]

    def access(self) -> Blocks:
        return Blocks("z", halo=ceil(_REACH * max(self.smoothing_voxels)))

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return block_bytes + (len(self.smoothing_voxels) + 1) * scene["image"][:thickness].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"labels": like(scene["image"], np.uint8, classes=self.classes)}

    def features(self, image: Array) -> list[Array]:
        from scipy.ndimage import gaussian_filter

        image = np.nan_to_num(image.astype(np.float32), copy=False, posinf=0, neginf=0)
        return [gaussian_filter(image, width, truncate=_REACH) if width else image for width in self.smoothing_voxels]

    def scores(self, features: list[Array], index: int, laws: Array) -> Array:
        """The logarithm of each class's probability in a slice, but for a constant."""
        count, scores = len(features), np.empty((len(laws), *features[0].shape[1:]), np.float32)
        for score, law in zip(scores, laws.astype(np.float32), strict=True):
            offsets = [feature[index] - mean for feature, mean in zip(features, law[1:], strict=False)]
            score[:] = law[0]
            for weights in law[1 + count :].reshape(count, count).T:
                score -= sum(weight * offset for weight, offset in zip(weights, offsets, strict=True)) ** 2 / 2
        return scores

    def fit(self, samples: Array, means: Array) -> tuple[Array, Array, Array]:
        """Each class's share, mean and whitening matrix, for samples of unit spread."""
        raise NotImplementedError


class KMeans(_Clustering):
    """Split the image into classes by k-means, numbered from 0 by rising mean."""

    name = "kmeans"

    def fit(self, samples: Array, means: Array) -> tuple[Array, Array, Array]:
        from sklearn import cluster

        centers = cluster.KMeans(self.classes, init=means, n_init=1).fit(samples).cluster_centers_
        return np.ones(self.classes), centers, np.array([np.eye(samples.shape[1])] * self.classes)

    def run(self, image: Array, class_laws: Array) -> Outputs:
        features = self.features(image)
        return {"labels": np.array([_best(self.scores(features, z, class_laws)) for z in range(len(image))])}


class Mixture(_Clustering):
    """Fit a mixture of Gaussians to the image, and give `labels` and each class's `probabilities`."""

    name = "mixture"
    variance: Literal["shared", "own"] = "shared"
    """With a variance of its own, a noisy class also takes most of the voxels along its edges."""

    def describe(self, scene: Scene) -> Outputs:
        image = scene["image"]
        probabilities = template({"class": self.classes, **image.sizes}, coords=image.coords)
        return {**super().describe(scene), "probabilities": probabilities}

    def fit(self, samples: Array, means: Array) -> tuple[Array, Array, Array]:
        from sklearn.mixture import GaussianMixture

        kind, start = "tied" if self.variance == "shared" else "full", _start(samples, means)
        whitening = start["precisions_init"] if kind == "tied" else np.array([start["precisions_init"]] * self.classes)
        start |= {"precisions_init": whitening, "init_params": "random_from_data", "random_state": 0}
        model = GaussianMixture(self.classes, covariance_type=kind, tol=1e-4, max_iter=500, **start).fit(samples)
        count = samples.shape[1]
        return model.weights_, model.means_, np.broadcast_to(model.precisions_cholesky_, (self.classes, count, count))

    def run(self, image: Array, class_laws: Array) -> Outputs:
        features, labels = self.features(image), np.empty(image.shape, np.uint8)
        probabilities = np.empty((self.classes, *image.shape), np.float32)
        for z in range(len(image)):
            scores = self.scores(features, z, class_laws)
            labels[z], odds = _best(scores), np.exp(np.maximum(scores - scores.max(axis=0), -60))
            probabilities[:, z] = odds / odds.sum(axis=0)
        return {"labels": labels, "probabilities": probabilities}


def _start(samples: Array, means: Array) -> dict[str, Any]:
    nearest = np.argmin([np.sum((samples - mean) ** 2, axis=1) for mean in means], axis=0)
    scatter = np.atleast_2d(np.cov((samples - means[nearest]).T)) + 1e-6 * np.eye(samples.shape[1])
    counts = np.bincount(nearest, minlength=len(means)) + 1
    return {"weights_init": counts / counts.sum(), "means_init": means, "precisions_init": np.linalg.inv(scatter)}


def _best(scores: Array) -> Array:
    """argmax along the first axis, which numpy does slowly."""
    best, top = np.zeros(scores.shape[1:], np.uint8), scores[0]
    for number, score in enumerate(scores[1:], 1):
        best, top = np.maximum(best, (score > top) * np.uint8(number)), np.maximum(top, score)
    return best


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
        size, plane = scene["image"].size, image[0].size
        chosen = np.sort(np.random.default_rng(0).integers(size, size=_SAMPLES)) if size > _SAMPLES else np.arange(size)
        own = chosen[(chosen >= block.start * plane) & (chosen < block.stop * plane)]
        first = max(block.start - self.clustering.access().halo, 0) * plane
        return np.column_stack([feature.take(own - first) for feature in self.clustering.features(image)])

    def combine(self, parts: list[Array]) -> Outputs:
        samples, classes = np.concatenate(parts).astype(float), self.clustering.classes
        samples = np.clip(samples, *np.quantile(samples, [2e-5, 1 - 2e-5], axis=0))  # wild voxels make no class
        # In one dimension, Otsu's classes are the best that k-means can find.
        start = classify(samples[:, -1], otsu([histogram(samples[:, -1])], classes)[0])
        scale = samples.std()
        starts = np.array([samples[start == number].mean(axis=0) for number in range(classes)])
        shares, means, whitening = self.clustering.fit(samples / scale, starts / scale)
        constants = np.log(shares) + np.linalg.slogdet(whitening)[1]
        laws = np.c_[constants, means * scale, whitening.reshape(classes, -1) / scale][np.argsort(means.sum(axis=1))]
        return {"class_laws": laws, **{f"class_{number}_mean": Value(float(law[1])) for number, law in enumerate(laws)}}
