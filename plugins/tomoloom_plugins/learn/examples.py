"""The stage `examples`: it draws slices, and scans them."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import (
    Access,
    Array,
    Blocks,
    Geometry,
    GeometrySpec,
    Grid,
    InputError,
    Outputs,
    Scene,
    Stage,
    data_template,
    like,
    template,
    volume_template,
)
from tomoloom.formats import THICKNESS
from tomoloom.learn import stacked
from tomoloom.operators import mean_of_groups, projector_for
from tomoloom_plugins.learn.source import Source
from tomoloom_plugins.learn.volumes import Lesions, Slice, slices_of, volume_files

_DEFAULT_COUNT = 1000
_PREVIEW_COUNT = 16
_FINE_COPIES = 4  # an estimate of how often a block is held on the fine grid
_NOISE_STREAM = 11  # of random numbers
_LEAST_PHOTONS = 0.5  # stands for a count of zero, which has no logarithm
_LEAST_PEAK = 1e-20  # so that an empty slice is not divided by zero
_DISTORTION_SHARES = (1, 1, 0.3, 0.2)  # of `distortion_percent`, for gain, hardening, drift and offset; a plain choice


class MakeExamples(Stage):
    """Make slices to train or test on, and scan each on a finer grid.

    The slices are stacked along z. `group` gives the number of each one's object or patient.
    """

    name = "examples"
    kind: Literal["ellipses", "discs", "parts"] | None = None
    """Random overlapping ellipses, or discs with holes of many shapes. Beside `path`, they are every other slice.
    `parts` have bores and small pores, and half of them have a large pore, which `true_labels` marks."""
    path: Path | None = None
    """A volume, or a folder with volumes at any depth. Each slice is stretched to fill the grid."""
    masks: Path | None = None
    """The classes of those volumes' voxels, in files of the same names. They become `true_labels`."""
    lesions: Lesions | None = None
    """Insert nodules into those volumes, with the parameters of the stage `lesions`. They become `true_labels`."""
    count: int | None = Field(None, ge=1, le=1_000_000)
    """How many slices to make: by default each of `path` once, or 1,000. Those that repeat are turned and mirrored."""
    attenuation_per_mm: PositiveFloat = 1
    """The highest attenuation in a random object."""
    geometry: GeometrySpec
    """The geometry of one slice. With only a `grid`, nothing is scanned."""
    photons: float | None = Field(None, gt=0, le=1e12)
    """The photons in each pixel of the open beam. By default there is no photon noise."""
    noise_percent: float = Field(0, ge=0, le=100)
    """Gaussian noise, as a share of a slice's mean absolute line integral."""
    distortion_percent: float = Field(0, ge=0, le=20)
    """The most by which a slice's gain and hardening are off, with some drift and offset, as in a real scanner."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"count": min(self.count or _PREVIEW_COUNT, _PREVIEW_COUNT)})

    def files(self) -> list[Path]:
        """Only the volumes count, since their folder may also hold other things, such as the result."""
        return [*self._files, *self._mask_files, *self.geometry.files()]

    def phases(self, scene: Scene) -> list[Stage]:
        self._check_sources()
        count = self._count()
        is_scanned = self.geometry.model_fields_set != {"grid"}
        scanner = stacked(self.geometry.build(), count) if is_scanned else None
        grid = scanner.grid if scanner else self._bare_grid(count)
        if self.kind and grid.shape[1] != grid.shape[2]:
            raise InputError(f"{self.kind} need a square grid")
        source = Source(self.kind, self.attenuation_per_mm, self._slices, self._masks, self.lesions, grid)
        phases = [_Groups, _Objects, _Scans] if scanner else [_Groups, _Objects]
        return [phase(settings=self, source=source, scanner=scanner) for phase in phases]

    def _check_sources(self) -> None:
        if not (self.kind or self.path):
            raise InputError("give `kind` or `path`")
        if self.kind == "parts" and self.path:
            raise InputError("`parts` have labels, and cannot be mixed with the volumes of `path`")
        if self.masks and self.lesions:
            raise InputError("give `masks` or `lesions`, not both")
        if self.kind and (self.masks or self.lesions):
            raise InputError("`masks` and `lesions` go with the volumes of `path`, and not with `kind`")
        for one, mask in zip(self._slices, self._masks, strict=False):
            if one.volume.frames.shape != mask.volume.frames.shape:
                raise InputError(f"{mask.path} has the shape {mask.volume.frames.shape}, unlike {one.path}")

    def _count(self) -> int:
        if self.count:
            return self.count
        if not self._slices:
            return _DEFAULT_COUNT
        return 2 * len(self._slices) if self.kind else len(self._slices)

    def _bare_grid(self, count: int) -> Grid:
        grid = self.geometry.grid
        if not grid.shape:
            raise InputError("the geometry needs grid.shape")
        voxel_mm = np.broadcast_to(grid.voxel_mm or 1.0, 3)
        return Grid((count, *grid.shape[1:]), tuple(voxel_mm.tolist()))

    @cached_property
    def _files(self) -> list[Path]:
        return volume_files(self.path) if self.path else []

    @cached_property
    def _mask_files(self) -> list[Path]:
        if not (self.masks and self.path):
            return []
        return [self.masks / file.relative_to(self.path) for file in self._files]

    @cached_property
    def _slices(self) -> list[Slice]:
        return slices_of(self._files)

    @cached_property
    def _masks(self) -> list[Slice]:
        return slices_of(self._mask_files)


class _Phase(Stage):
    name = "examples"
    settings: MakeExamples
    source: Any
    scanner: Any
    """The geometry of all the slices, or None if nothing is scanned."""

    @property
    def unit(self) -> str:
        return self.scanner.unit if self.scanner else "mm"


class _Groups(_Phase):
    def describe(self, scene: Scene) -> Outputs:
        z = volume_template(self.source.grid, self.unit).z
        return self._with_geometry({"group": template({"z": len(z)}, np.int32, {"z": z})})

    def run(self) -> Outputs:
        return self._with_geometry({"group": self.source.groups()})

    def _with_geometry(self, outputs: Outputs) -> Outputs:
        return outputs | {"geometry": self.scanner} if self.scanner else outputs


class _Objects(_Phase):
    """Gives the truth, and its exact line integrals."""

    def access(self) -> Access:
        return Blocks("z", size=THICKNESS)

    def describe(self, scene: Scene) -> Outputs:
        truth = volume_template(self.source.grid, self.unit)
        outputs: Outputs = {"truth": truth}
        if self.source.has_labels:
            outputs["true_labels"] = like(truth, np.uint8)
        if self.scanner:
            views, count, columns = self.scanner.shape
            outputs["exact_data"] = template({"z": count, "view": views, "ray": columns}, coords={"z": truth.z})
        return outputs

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _FINE_COPIES * self.source.fineness**2 * block_bytes

    def run(self, block: slice, seed: int) -> Outputs:
        drawn = [self.source.drawn(index, seed) for index in range(block.start, block.stop)]
        outputs: Outputs = {"truth": np.stack([one.truth for one in drawn])}
        if self.source.has_labels:
            outputs["true_labels"] = np.stack([one.labels for one in drawn]).astype(np.uint8)
        if self.scanner:
            outputs["exact_data"] = self._sinograms(np.stack([one.fine for one in drawn]))
        return outputs

    def _sinograms(self, fine: Array) -> Array:
        """The fine slices are projected onto as fine a detector, whose pixels are then averaged."""
        fineness = self.source.fineness
        geometry: Geometry = stacked(self.scanner, len(fine))
        depth, height, width = geometry.grid.voxel_mm
        grid = replace(geometry.grid, shape=fine.shape, voxel_mm=(depth, height / fineness, width / fineness))
        H = projector_for(replace(geometry.subdivided(1, fineness), grid=grid), "cpu")
        return mean_of_groups(H(fine), 1, fineness).swapaxes(0, 1)


class _Scans(_Phase):
    """Adds distortion and noise to the exact line integrals."""

    def access(self) -> Access:
        return Blocks("row", size=THICKNESS)

    def describe(self, scene: Scene) -> Outputs:
        return {"data": data_template(self.scanner, "line_integrals")}

    def run(self, scene: Scene, block: slice, seed: int) -> Outputs:
        sinograms = []
        for index, exact in enumerate(scene["exact_data"][block].values, block.start):
            random = np.random.default_rng([seed, _NOISE_STREAM, index])
            sinograms.append(self._measured(exact, random))
        return {"data": np.stack(sinograms, axis=1, dtype=np.float32)}

    def _measured(self, exact: Array, random: np.random.Generator) -> Array:
        settings = self.settings
        peak = np.abs(exact).max() + _LEAST_PEAK
        time = np.linspace(-1, 1, len(exact))[:, None]
        errors = random.uniform(-1, 1, 4) * _DISTORTION_SHARES * settings.distortion_percent / 100
        gain, hardening, drift, offset = errors
        values = exact * (1 + gain + hardening * exact / peak + drift * time) + offset * peak
        if settings.photons:
            counts = random.poisson(settings.photons * np.exp(-values))
            values = np.log(settings.photons / np.maximum(counts, _LEAST_PHOTONS))
        if settings.noise_percent:
            deviation = settings.noise_percent / 100 * np.abs(exact).mean()
            values += deviation * random.standard_normal(exact.shape)
        return values
