"""Classes as clusters of voxels, by their value and by the values around them. scikit-learn fits them to a sample."""

from collections.abc import Iterator
from functools import lru_cache
from math import ceil
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, Doubt, Outputs, Reduce, Scene, Stage, Value, grid_of, like, spans, template
from tomoloom.arrays import classify, histogram, otsu
from tomoloom.materials import Cells, Overview, find_materials, known_air
from tomoloom_plugins.segment.gaussians import Gaussians, probabilities_of
from tomoloom_plugins.segment.one_peak import TWO_PEAKS_FROM, one_peak_doubt

_SMOOTHING_REACH = 2.5  # standard deviations, at which `smoothed` cuts its Gaussian off
_VOXELS_AT_ONCE = 2**16  # they stay in the cache

# These are plain choices.
_SAMPLES = 100_000
_WILD_SHARE = 2e-5  # at each end of the sample: these are clipped, so that a few wild voxels make no class
_MOST_ROUNDS = 500
_MEANS_TOLERANCE = 1e-6  # of k-means: the means' squared move in a round, over the sample's variance
_LIKELIHOOD_TOLERANCE = 1e-4  # of the mixture: the gain of the mean log-likelihood in a round
_LEAST_VARIANCE = 1e-6  # over the sample's, since a class may be a single value

Smoothing = Annotated[list[Annotated[float, Field(ge=0, le=8)]], Field(min_length=1, max_length=4)]


class _Clustering(Stage):
    classes: int = Field(2, ge=2, le=16)
    """How many classes there are, the air included."""
    smoothing_voxels: Smoothing = [0]  # noqa: RUF012
    """A voxel is described by the image under a Gaussian of each of these widths. With [0, 1], noise matters less."""

    def phases(self, scene: Scene) -> list[Stage]:
        return [_Fit(clustering=self), self]

    def access(self) -> Blocks:
        return Blocks("z", halo=ceil(_SMOOTHING_REACH * max(self.smoothing_voxels)))

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        features = len(self.smoothing_voxels)
        for_scores = 16 * (self.classes + features) * _VOXELS_AT_ONCE  # four float32 arrays of each
        return block_bytes + features * scene["image"][:thickness].nbytes + for_scores

    def describe(self, scene: Scene) -> Outputs:
        return {"labels": like(scene["image"], np.uint8, classes=self.classes)}

    def features(self, image: Array) -> list[Array]:
        """The flattened image under each Gaussian."""
        from tomoloom.operators import smoothed

        image = image.astype(np.float32, copy=False)
        if not np.isfinite(image).all():
            image = np.nan_to_num(image, posinf=0, neginf=0)
        return [(smoothed(image, width) if width else image).ravel() for width in self.smoothing_voxels]

    def scores(self, image: Array, class_laws: Array) -> Iterator[tuple[slice, Array]]:
        """Spans of the flattened image, each with the scores of its classes."""
        features = self.features(image)
        laws = Gaussians.from_table(class_laws, len(features))
        for span in spans(image.size, _VOXELS_AT_ONCE):
            yield span, laws.scores(np.array([feature[span] for feature in features]))

    def fit(self, samples: Array, first_guess: Array) -> tuple[Gaussians, int]:
        """The laws of (sample, feature) values of unit variance, and how many rounds it took to find them."""
        raise NotImplementedError

    def first_means(self, samples: Array, first_guess: Array) -> tuple[Array, Array]:
        """The share and the mean of each class, given each sample's class."""
        sizes = np.maximum(np.bincount(first_guess, minlength=self.classes), 1)
        sums = np.column_stack([np.bincount(first_guess, feature, self.classes) for feature in samples.T])
        return sizes / sizes.sum(), sums / sizes[:, None]


class KMeans(_Clustering):
    """Split the image into classes by k-means, numbered from 0 by rising mean."""

    name = "kmeans"

    def fit(self, samples: Array, first_guess: Array) -> tuple[Gaussians, int]:
        from sklearn import cluster

        _, means = self.first_means(samples, first_guess)
        fitted = cluster.KMeans(self.classes, init=means, max_iter=_MOST_ROUNDS, tol=_MEANS_TOLERANCE).fit(samples)
        # Its threads add up in any order, which changes the last bits of a float64.
        centers = fitted.cluster_centers_.astype(np.float32)
        # With equal shares and variances, the likeliest class is that of the nearest center.
        identities = np.array([np.eye(samples.shape[1])] * self.classes)
        return Gaussians.of(np.ones(self.classes), centers, identities), fitted.n_iter_

    def run(self, image: Array, class_laws: Array) -> Outputs:
        labels = np.empty(image.size, np.uint8)
        for span, scores in self.scores(image, class_laws):
            labels[span] = scores.argmax(axis=0)
        return {"labels": labels.reshape(image.shape)}


class Mixture(_Clustering):
    """Fit a mixture of Gaussians to the image, and give `labels` and each class's `probabilities`."""

    name = "mixture"
    variance: Literal["shared", "own"] = "shared"
    """Whether all classes have one variance. With its own, a noisy class takes most voxels along its edges."""

    def describe(self, scene: Scene) -> Outputs:
        image = scene["image"]
        probabilities = template({"class": self.classes, **image.sizes}, coords=image.coords)
        return {**super().describe(scene), "probabilities": probabilities}

    def fit(self, samples: Array, first_guess: Array) -> tuple[Gaussians, int]:
        from sklearn.mixture import GaussianMixture

        shares, means = self.first_means(samples, first_guess)
        # All classes start with one variance, since a class may start as a single value.
        deviations = samples - means[first_guess]
        covariance = deviations.T @ deviations / len(samples) + _LEAST_VARIANCE * np.eye(samples.shape[1])
        precision = np.linalg.inv(covariance)
        shape = (self.classes, *precision.shape)
        is_shared = self.variance == "shared"
        fitted = GaussianMixture(
            self.classes,
            covariance_type="tied" if is_shared else "full",
            tol=_LIKELIHOOD_TOLERANCE,
            reg_covar=_LEAST_VARIANCE,
            max_iter=_MOST_ROUNDS,
            weights_init=shares,
            means_init=means,
            precisions_init=precision if is_shared else np.broadcast_to(precision, shape),
        ).fit(samples)
        whitenings = np.broadcast_to(fitted.precisions_cholesky_, shape)
        return Gaussians.of(fitted.weights_, fitted.means_, whitenings), fitted.n_iter_

    def run(self, image: Array, class_laws: Array) -> Outputs:
        labels = np.empty(image.size, np.uint8)
        probabilities = np.empty((self.classes, image.size), np.float32)
        for span, scores in self.scores(image, class_laws):
            labels[span] = scores.argmax(axis=0)
            probabilities[:, span] = probabilities_of(scores)
        return {"labels": labels.reshape(image.shape), "probabilities": probabilities.reshape(-1, *image.shape)}


class _Fit(Stage):
    """Samples the voxels, and gives the table `class_laws` of their Gaussians."""

    name = "clustering"
    clustering: _Clustering

    def access(self) -> Access:
        return Reduce("z", halo=self.clustering.access().halo)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return self.clustering.memory(scene, block_bytes, thickness) + _cells(scene).working_bytes // 2

    def describe(self, scene: Scene) -> Outputs:
        classes = self.clustering.classes
        features = len(self.clustering.smoothing_voxels)
        laws = template({"law": classes, "law_field": 1 + features + features**2}, float)
        return {"class_laws": laws, **{f"class_{number}_mean": Value() for number in range(classes)}}

    def run(self, image: Array, block: slice, scene: Scene) -> tuple[Array, Any]:
        """The block's samples as (sample, feature), and its part of the overview. Any blocks give the same samples."""
        slice_size = image[0].size
        sampled = _sampled_voxels(scene["image"].size)
        own = sampled[(sampled >= block.start * slice_size) & (sampled < block.stop * slice_size)]
        first_slice = max(block.start - self.clustering.access().halo, 0)
        places = own - first_slice * slice_size
        samples = np.column_stack([feature[places] for feature in self.clustering.features(image)])
        without_halo = image[block.start - first_slice : block.stop - first_slice]
        return samples, _cells(scene).sums(scene["image"].variable, block, without_halo)

    def combine(self, parts: list[tuple[Array, Any]], scene: Scene) -> Outputs:
        of_blocks, sums = zip(*parts, strict=True)
        samples = np.concatenate(of_blocks).astype(float)
        lowest, highest = np.quantile(samples, [_WILD_SHARE, 1 - _WILD_SHARE], axis=0)
        samples = np.clip(samples, lowest, highest)
        # In one dimension, Otsu's classes are the best that k-means can find.
        thresholds, separation = otsu([histogram(samples[:, -1])], self.clustering.classes)
        first_guess = classify(samples[:, -1], thresholds)

        center = samples.mean()
        scale = samples.std()
        laws, rounds = self.clustering.fit((samples - center) / scale, first_guess)
        laws = laws.rescaled(center, scale)
        outputs: Outputs = {"class_laws": laws.table()}
        outputs |= {f"class_{number}_mean": Value(float(mean[0])) for number, mean in enumerate(laws.means)}
        if rounds >= _MOST_ROUNDS:
            outputs["unsettled_classes"] = Doubt(f"The classes were still changing after {rounds} rounds of their fit.")
        if separation < TWO_PEAKS_FROM and self.clustering.classes == 2:
            overview = Overview.joined(_cells(scene), scene["image"].variable, sums)
            materials = find_materials(overview, known_air(scene), scene["image"].attrs.get("units", ""))
            outputs |= one_peak_doubt(materials, overview)
        return outputs


def _cells(scene: Scene) -> Cells:
    return Cells.over(grid_of(scene["image"]))


@lru_cache(1)
def _sampled_voxels(size: int) -> Array:
    """Their places in the flattened volume, in rising order."""
    if size <= _SAMPLES:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).integers(size, size=_SAMPLES))
