"""What the flattened image says about itself: its two levels, its noise and its blur."""

from dataclasses import astuple, dataclass, fields, replace
from math import ceil, log, pi, sqrt
from typing import Any, Self

import numpy as np
import xarray as xr

from tomoloom import Access, Array, Outputs, Reduce, Scene, template
from tomoloom.materials import known_air, spread
from tomoloom_plugins.measure.phase import SLAB, Phase
from tomoloom_plugins.measure.prepare.maps import UNSEEN, Maps

_MOST_SLABS = 16
_SAMPLES = 150_000
_BYTES_PER_SAMPLE = 170  # by tracemalloc
_BYTES_PER_VOXEL = 19
_DEEP = 6  # voxels from an edge, where its blur is taken to have ended
_WIDEST_APERTURE = 5
_SMOOTHING_VARIANCE = 0.5  # of the weights 1, 2, 1
_RIPPLE_VARIANCE = 1.25  # of a value less the mean of four others, for a noise of 1
# These were set on the castings of benchmarks/decisions.py.
_LEAST_SPOT = 0.03  # of the contrast; weaker spots are not told from a reconstruction's artifacts
_BEYOND_EXPECTED_PEAK = 1.3  # standard deviations
_SLANTED_EDGE = 0.75  # depths along the axes make a slanted edge look wider
_NOISY_FROM = 0.08
_RIVALS_CONTRAST_FROM = 0.09  # after smoothing
_CONFUSION_PER_NOISE = 0.3
_OVERSAMPLED_FROM = 1.2  # voxels of blur: then the noise is too coarse to show in the ripples
_HIDES_PORES_FROM = 0.035
_HIDDEN_PER_NOISE = 0.08
_LEAST_BLUR = 0.7
_DEEPEST_PERCENTILE = 85  # in thin walls, the voxels from this depth give the level
_FEWEST_DRAWS = 1000
_FEWEST_IN_VOID = 20  # samples, to give its level
_CLEAR_OF_BLUR = 3  # voxels from an edge
_SAME_LEVEL = 0.05  # of the contrast
_KNOWN_AIR_ERROR = 0.03  # of the contrast
_GUESSED_AIR_ERROR = 0.15
_BLUR_ENDS_AT = 0.02  # of the contrast
_DIM_SKIN_PERCENTILE = 80
_SKIN_SLICES = 6  # in the middle of a slab, which are far enough from its ends to be folded whole

Sample = tuple[Array, Array]
"""The rows of `sampled`, and the depths of voxels in the skin."""


@dataclass(frozen=True)
class Contrast:
    """Noises are in units of the step from the defects' level to the material's."""

    defect: float = 0
    material: float = 1
    defect_error: float = 0
    noise: float = 0
    smooth_noise: float = 0
    """After smoothing with the weights 1, 2, 1."""
    blur: float = 0
    """The standard deviation of an edge's blur, in voxels."""
    noise_peak: float = 0
    """How deep a spot is that noise hardly makes anywhere in the material."""
    is_gray: float = 0
    """Otherwise the labels are all there is."""
    skin_depth: float = 0
    """How dim sound material still is under the faces, once their blur is folded in. A mask or a coating does that."""

    @classmethod
    def of(cls, scene: Scene) -> Self:
        return cls(*scene["contrast"].values.tolist())

    @property
    def scale(self) -> float:
        return 1 / (self.material - self.defect)

    def significant(self, relative_noise: Any = 1) -> Any:
        """The depth from which a spot counts, where the noise is so many times the usual."""
        return np.maximum(self.noise_peak * relative_noise, _LEAST_SPOT)

    @property
    def aperture(self) -> int:
        """How far from an edge the sums reach, in voxels."""
        return min(max(ceil(3 * self.blur), 2), _WIDEST_APERTURE)

    @property
    def is_noisy(self) -> bool:
        """Then the labels hold specks of noise."""
        return self.noise > _NOISY_FROM

    @property
    def confused_share(self) -> float:
        """The share of the part that may be taken for pores or hide them, once the noise rivals the contrast."""
        return min(_CONFUSION_PER_NOISE * max(self.smooth_noise - _RIVALS_CONTRAST_FROM, 0), 1)

    @property
    def hidden_share(self) -> float:
        """The share of the part that may be pores which strong noise hides."""
        return _HIDDEN_PER_NOISE * max(self.smooth_noise - _HIDES_PORES_FROM, 0)

    def volume_of_spot(self, depth: float, dimensions: int) -> float:
        """In voxels, of the pore that makes a spot this deep in the smoothed image."""
        return depth * (2 * pi * (_SMOOTHING_VARIANCE + self.blur**2)) ** (dimensions / 2)

    def volume_under_skin(self, dimensions: int) -> float:
        """Of the smallest pore that is half void. Near the surface no fainter spot stands out."""
        if not self.is_gray:
            return 0
        variance = max(self.blur, _LEAST_BLUR) ** 2
        if self.is_noisy:
            variance += _SMOOTHING_VARIANCE
        return (2 * pi * variance) ** (dimensions / 2) / 2


class Survey(Phase):
    """Samples a lattice of voxels in a few slabs. A slab belongs to the block that holds its first slice."""

    def access(self) -> Access:
        return Reduce("z", size=6 * SLAB)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _BYTES_PER_VOXEL * scene["labels"][:SLAB].size + _BYTES_PER_SAMPLE * _SAMPLES + scene["maps"].nbytes

    def describe(self, scene: Scene) -> Outputs:
        return {"contrast": template({"field": len(fields(Contrast))}, float)}

    def run(self, block: slice, scene: Scene) -> list[Sample]:
        if not self.is_gray:
            return []
        labels = scene["labels"]
        starts = range(0, len(labels), SLAB * ceil(len(labels) / SLAB / _MOST_SLABS))
        stride = ceil(sqrt(len(starts) * labels[: SLAB // 2].size / _SAMPLES))
        slabs = [slice(start, start + SLAB) for start in starts if block.start <= start < block.stop]
        if not slabs:
            return []
        maps = Maps.of(scene, self.cells(scene))
        return [self._sample(scene, maps, slab, stride) for slab in slabs]

    def _sample(self, scene: Scene, maps: Maps, slab: slice, stride: int) -> Sample:
        from tomoloom_plugins.measure.prepare.flatten import flattened, interpolated, smoothed
        from tomoloom_plugins.measure.prepare.putty import DENSEST
        from tomoloom_plugins.measure.prepare.sampling import OTHER, sampled

        image = flattened(self.image(scene).variable[slab].values, slab.start, maps)
        if self.finds_part:
            roles = (image < 0.5).view(np.uint8)
            is_other = (maps.place == UNSEEN) | (maps.ground > 0)
            is_near_other = interpolated(is_other, image.shape, slab.start, maps.factors) > 0
            roles[is_near_other & (image < DENSEST)] = OTHER
        else:
            roles = self.is_defect_class(scene, slab).view(np.uint8)
        if self.label > 1:  # the air around the part is not what surrounds an inclusion
            roles[scene["labels"].variable[slab].values == 0] = OTHER
        margin = max(len(image) - SLAB // 2, 0) // 2
        smooth = smoothed(image)
        rows = sampled(image, smooth, np.ascontiguousarray(roles), margin, stride, _DEEP)
        has_skin = self.finds_part and not maps.is_porous
        return rows, _skin_depths(image, smooth, slab.start, maps) if has_skin else np.empty(0)

    def combine(self, parts: list[list[Sample]], scene: Scene) -> Outputs:
        samples = [sample for part in parts for sample in part]
        contrast = Contrast()
        if samples:
            rows, depths = (np.concatenate(arrays, axis=-1) for arrays in zip(*samples, strict=True))
            contrast = _contrast(rows, self._air(scene), scene["labels"].size)
            if depths.size:
                contrast = replace(contrast, skin_depth=max(np.percentile(depths, _DIM_SKIN_PERCENTILE), 0))
        numbers = np.array(astuple(contrast), float)
        return {"contrast": xr.DataArray(numbers, dims="field", attrs={"is_gray": int(contrast.is_gray)})}

    def _air(self, scene: Scene) -> float | None:
        """The defects' level in the flattened image, where it is known."""
        if self.finds_part:
            return 0.0
        return None if self.label else known_air(scene)


def _skin_depths(image: Array, smooth: Array, first: int, maps: Maps) -> Array:
    from tomoloom_plugins.measure.prepare.faces import without_faces
    from tomoloom_plugins.measure.prepare.flatten import smoothed

    layers = (first + np.arange(len(image))) // maps.factors[0]
    start = max(len(image) - _SKIN_SLICES, 0) // 2
    folded, is_skin = without_faces(image, smooth, slice(start, start + _SKIN_SLICES), layers, maps, blur=0)
    return 1 - smoothed(folded)[1:-1][is_skin[1:-1]]


def _contrast(samples: Array, air: float | None, voxels: int) -> Contrast:
    from tomoloom_plugins.measure.prepare.sampling import DEFECT, HOST

    role, depth, value, smooth, ripple, smooth_ripple = samples
    host = role == HOST
    defect = role == DEFECT
    if not host.any() or (air is None and not defect.any()):
        return Contrast()
    deep = host & (depth >= min(np.percentile(depth[host], _DEEPEST_PERCENTILE, method="lower"), _DEEP))
    material = float(np.median(smooth[deep]))
    level, error = _defect_level(value[defect], smooth[defect], depth[defect], material, air)
    if level == material:
        return Contrast()
    scale = 1 / (material - level)

    blur = _blur((value - level) * scale, depth, host, defect)

    def noise_of(values: Array, ripples: Array) -> float:
        """Shading adds to the spread of the values, and edges add to that of the ripples."""
        if blur > _OVERSAMPLED_FROM:
            return abs(scale) * spread(values[deep])
        return abs(scale) * min(spread(values[deep]), spread(ripples[deep]) / sqrt(_RIPPLE_VARIANCE))

    smooth_noise = noise_of(smooth, smooth_ripple)
    expected_peak = sqrt(2 * log(max(voxels * host.mean(), _FEWEST_DRAWS)))  # of so many draws from the normal law
    noise_peak = smooth_noise * (expected_peak + _BEYOND_EXPECTED_PEAK)
    return Contrast(level, material, error, noise_of(value, ripple), smooth_noise, blur, noise_peak, True)


def _defect_level(value: Array, smooth: Array, depth: Array, material: float, air: float | None) -> tuple[float, float]:
    """That of a wide void, and its standard error as a share of the contrast."""
    near = (depth > _CLEAR_OF_BLUR) & (depth < _DEEP)
    if near.sum() <= _FEWEST_IN_VOID:
        near = depth >= _CLEAR_OF_BLUR
    if near.sum() > _FEWEST_IN_VOID:
        # Near the part, the air holds its haze. Far from it, there may be padding.
        near_level = float(np.median(smooth[near]))
        far_level = float(np.median(smooth[near | (depth == _DEEP)]))
        apart = abs(far_level - near_level) / (abs(material - near_level) or 1)
        if apart < _SAME_LEVEL:
            return far_level, apart / 2
        if air is not None and (near_level - air) * (material - air) < 0:  # the dark fringe of phase contrast
            return air, _KNOWN_AIR_ERROR
        return near_level, 0.0
    if air is not None:
        return air, _KNOWN_AIR_ERROR
    # No defect is wide enough to show its level, so the tenth that lies furthest from the material stands for it.
    percentile = 10 if value.mean() < material else 90
    return float(np.percentile(value, percentile)), _GUESSED_AIR_ERROR


def _blur(gray: Array, depth: Array, host: Array, defect: Array) -> float:
    """Across a blurred edge, the two sides differ from their levels by blur / sqrt(2 pi) each."""
    tail = 0.0
    for step in range(1, _DEEP):
        inner = _trimmed_mean(gray[host & (depth == step)], default=1)
        outer = _trimmed_mean(gray[defect & (depth == step)], default=0)
        missing = (1 - inner + outer) / 2
        tail += max(missing, 0)
        if missing < _BLUR_ENDS_AT:
            break
    return _SLANTED_EDGE * tail * sqrt(2 * pi)


def _trimmed_mean(values: Array, default: float) -> float:
    """The mean of the middle 80%."""
    tenth = len(values) // 10
    return float(np.sort(values)[tenth:-tenth].mean()) if tenth >= 2 else default
