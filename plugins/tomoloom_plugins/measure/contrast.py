"""What the image says about itself, and which voxels belong to defects in the light of that."""

from dataclasses import astuple, dataclass, fields
from math import ceil, log, pi, sqrt

import numpy as np

from tomoloom import Access, Array, Blocks, Outputs, Reduce, Scene, Stage, like, template

SLAB = 16
CELLS = 3  # along each side of the window for local porosity
_WIDEST_APERTURE = 5
_SLABS, _SAMPLES = 16, 150_000
_DEEP = 6  # voxels from an edge, where its blur is taken to have ended
_LEAST_SPOT = 0.03  # of the contrast; weaker spots are not told from a reconstruction's artifacts


@dataclass(frozen=True)
class Contrast:
    """Noises are in units of the step from the defects' level to the material's."""

    defect: float = 0
    material: float = 1
    defect_doubt: float = 0
    noise: float = 0
    smooth_noise: float = 0
    """After `kernels.smoothed`."""
    blur: float = 0
    """The standard deviation of an edge's blur, in voxels."""
    shading: float = 0
    """How much the material's level varies from place to place, as from beam hardening."""
    ceiling: float = np.inf
    """Voxels above this are inclusions."""
    sure: float = _LEAST_SPOT
    """How deep a spot is that noise hardly makes anywhere in the material."""
    is_gray: float = 0
    """Otherwise the labels are all there is."""

    @property
    def scale(self) -> float:
        return 1 / (self.material - self.defect)

    @property
    def aperture(self) -> int:
        """How far from an edge the sums reach, in voxels."""
        return min(max(ceil(3 * self.blur), 2), _WIDEST_APERTURE)

    @property
    def is_noisy(self) -> bool:
        """Then the labels hold specks of noise."""
        return self.noise > 0.08

    @property
    def fog(self) -> float:
        """The share of the part that may be taken for pores or hide them, once the noise rivals the contrast."""
        return min(0.3 * max(self.smooth_noise - 0.09, 0), 1)

    def detection_limit(self, dimensions: int) -> float:
        """The volume, in voxels, of a pore that makes a sure spot."""
        return self.sure * (2 * pi * (0.5 + self.blur**2)) ** (dimensions / 2)

    def limit_under_skin(self, dimensions: int) -> float:
        """That of one which the labels hold. Near the surface no spot stands out, and a thin wall hides its blur."""
        labeled = 0.5 * (2 * pi * (0.5 * self.is_noisy + max(self.blur, 0.7) ** 2)) ** (dimensions / 2)
        return max(labeled * self.is_gray, self.detection_limit(dimensions))


def dimensions_of(shape: tuple[int, ...]) -> int:
    """One or two slices are a cut through the part."""
    return 3 if shape[0] > 2 else 2


class Phase(Stage):
    name = "measure"
    label: int
    source: str | None
    """The variable with the gray values."""

    def roles(self, labels: Array) -> Array:
        from tomoloom_plugins.measure.kernels import OTHER

        roles = (labels == self.label).view(np.uint8)
        if self.label > 1:  # the air around the part is not what surrounds an inclusion
            roles[labels == 0] = OTHER
        return roles


class Survey(Phase):
    """Samples a lattice of voxels in a few slabs. A slab belongs to the block that holds its first slice."""

    def access(self) -> Access:
        return Reduce("z")

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 8 * scene["labels"][:SLAB].size + 170 * _SAMPLES

    def describe(self, scene: Scene) -> Outputs:
        return {"contrast": template({"contrast_field": len(fields(Contrast))}, float)}

    def run(self, block: slice, scene: Scene) -> list[Array]:
        labels = scene["labels"]
        starts = range(0, len(labels), SLAB * ceil(len(labels) / SLAB / _SLABS)) if self.source else range(0)
        stride = ceil(sqrt(len(starts) * labels[: SLAB // 2].size / _SAMPLES))
        slabs = [slice(start, start + SLAB) for start in starts if block.start <= start < block.stop]
        return [self._sample(scene, z, stride) for z in slabs]

    def _sample(self, scene: Scene, slab: slice, stride: int) -> Array:
        from tomoloom_plugins.measure.kernels import sampled

        image = np.ascontiguousarray(scene[self.source or ""].variable[slab], np.float32)
        roles, margin = self.roles(scene["labels"].variable[slab].values), max(len(image) - SLAB // 2, 0) // 2
        rows = sampled(image, np.ascontiguousarray(roles), slab.start, margin, stride, _DEEP)
        return rows[:, np.isfinite(rows).all(axis=0)]

    def combine(self, parts: list[list[Array]], scene: Scene) -> Outputs:
        samples = [sample for part in parts for sample in part]
        contrast = Contrast()
        if samples and self.source:
            units = scene[self.source].attrs.get("units")
            air = None if self.label else -1000.0 if units == "HU" else 0.0 if "geometry" in scene else None
            contrast = _contrast(np.concatenate(samples, axis=1), air, scene["labels"].size)
        return {"contrast": np.array(astuple(contrast), float)}


def _contrast(samples: Array, air: float | None, voxels: int) -> Contrast:
    from tomoloom_plugins.measure.kernels import DEFECT, HOST

    role, depth, cell, value, smooth, *ripples = samples
    host, defect = role == HOST, role == DEFECT
    if not host.any() or (air is None and not defect.any()):
        return Contrast()
    deep = host & (depth >= min(np.percentile(depth[host], 85, method="lower"), _DEEP))
    material = float(np.median(smooth[deep]))
    wide = [some for some in (defect & (depth > 3) & (depth < _DEEP), defect & (depth > 2)) if some.sum() > 20]
    if wide:
        near, far = (float(np.median(smooth[some])) for some in (wide[0], wide[0] | (defect & (depth == _DEEP))))
        # Near the part, the air holds its haze. Far from it, there may be padding or the corners that no ray met.
        apart = abs(far - near) / (abs(material - near) or 1)
        level, doubt = (far, apart / 2) if apart < 0.05 else (near, 0.0)
    elif air is not None:
        level, doubt = air, 0.03
    else:  # no defect is wide enough to show its level
        level, doubt = np.percentile(value[defect], 10 if value[defect].mean() < material else 90), 0.15
    if level == material:
        return Contrast()
    scale = 1 / (material - level)
    # Shading adds to the spread of the values, and edges add to that of the ripples.
    noise, smooth_noise = (
        abs(scale) * min(_spread(values[deep]), _spread(ripple[deep]) / sqrt(1.25))
        for values, ripple in zip((value, smooth), ripples, strict=True)
    )

    # Across a blurred edge, the two sides differ from their levels by blur / sqrt(2 pi) each.
    gray, tail = (value - level) * scale, 0.0
    for step in range(1, _DEEP):
        inner, outer = (gray[side & (depth == step)] for side in (host, defect))
        missing = (1 - _central(inner, 1) + _central(outer, 0)) / 2
        tail += max(missing, 0)
        if missing < 0.02:
            break
    blur = 0.75 * tail * sqrt(2 * pi)  # depths along the axes make a slanted edge look wider
    clear = host & (depth >= min(2 + 3 * blur, _DEEP))
    ceiling = 1 + max(0.3, 6 * smooth_noise)
    is_rare = np.mean((smooth[host] - level) * scale > ceiling) < 0.03
    sure = smooth_noise * (sqrt(2 * log(max(voxels * host.mean(), 1e3))) + 1.3)
    return Contrast(
        level,
        material,
        doubt,
        noise,
        smooth_noise,
        blur,
        _shading(cell[clear], (smooth[clear] - level) * scale, smooth_noise),
        ceiling if is_rare else np.inf,
        max(sure, _LEAST_SPOT),
        True,
    )


def _shading(cell: Array, gray: Array, noise: float) -> float:
    """The spread of the cells' medians, less what noise explains."""
    _, cell, counts = np.unique(cell, return_inverse=True, return_counts=True)
    ordered = np.sort(8 * cell + gray.clip(-3, 3))  # by cell, and then by value
    medians = (ordered[np.cumsum(counts) - counts + counts // 2] - 8 * np.arange(len(counts)))[counts >= 12]
    return sqrt(max(_spread(medians) ** 2 - noise**2, 0)) if len(medians) >= 8 else 0


def _spread(values: Array) -> float:
    return float(1.4826 * np.median(np.abs(values - np.median(values))))


def _central(values: Array, default: float) -> float:
    """The mean of the middle 80%."""
    return float(np.sort(values)[len(values) // 10 : -(len(values) // 10)].mean()) if len(values) >= 20 else default


class Mark(Phase):
    """Takes from the labels the specks that noise explains, and adds the dark spots that it does not."""

    def access(self) -> Access:
        return Blocks("z", size=48)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 10 * scene["labels"][: thickness + 10].size

    def describe(self, scene: Scene) -> Outputs:
        """`marks_edges` is how often the rows of each slice enter or leave a defect."""
        labels = scene["labels"]
        edges = template(
            {"z": len(labels), "edge_count": 1}, np.int64, {"z": labels.z}
        )  # with z alone, it is one chunk
        return {"marks": like(labels, np.uint8), "marks_edges": edges}

    def run(self, block: slice, scene: Scene) -> Outputs:
        from tomoloom_plugins.measure import kernels

        contrast, labels = Contrast(*scene["contrast"].values), scene["labels"]
        # Labels that were edited say what the user wants to count.
        searches, reach = (
            contrast.is_gray and "labels" not in scene.origins["labels"].sources,
            min(contrast.aperture + 1, 4),
        )
        seen = slice(max(block.start - reach - 1, 0), block.stop + reach + 1)
        own = slice(block.start - seen.start, block.stop - seen.start)
        roles = self.roles(labels[seen].values)
        image = scene[self.source or ""][seen].values if contrast.is_gray else roles != kernels.DEFECT
        smooth = kernels.smoothed(np.ascontiguousarray(image, np.float32), contrast.defect, contrast.scale)
        del image
        noise, sure, is_noisy = contrast.smooth_noise, min(contrast.sure, 0.5), searches and contrast.is_noisy
        gate, floor = (min(1 - sure, 0.6), min(4 * noise, 0.3)) if is_noisy else (np.inf, -np.inf)
        if searches and self.source == "restored" and labels.attrs.get("classes") == 2:
            floor = max(floor, 0.5 - 2 * noise)  # the labels may lack what the prior erased
        marks = kernels.mark(smooth, roles, gate, floor, min(0.2 + 2 * noise, 0.5), contrast.ceiling)
        if searches:
            flat = dimensions_of(labels.shape) == 2
            slices = np.arange(max(block.start, 1 - flat), min(block.stop, len(labels) - 1 + flat)) - seen.start
            hint = min(max(4 * noise, 0.7 * _LEAST_SPOT), sure)
            kernels.mark_spots(smooth, marks, _probes(reach, flat), slices, hint, sure)
        edges = [np.count_nonzero(np.diff(plane.ravel() >= kernels.FAINT)) for plane in marks[own]]
        return {"marks": marks[own], "marks_edges": np.array(edges)[:, None]}


def _probes(reach: int, flat: bool) -> Array:
    """Opposite pairs of offsets, along the axes and the diagonals."""
    diagonals = [(0, 1, 1), (0, 1, -1)] if flat else [(1, 1, 1), (1, 1, -1), (1, -1, 1), (1, -1, -1)]
    lines = np.r_[reach * np.eye(3, dtype=int)[int(flat) :], round(0.62 * reach) * np.array(diagonals)]
    return np.stack([lines, -lines], axis=1).reshape(-1, 3)
