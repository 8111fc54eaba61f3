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
from tomoloom.learn import require_slices, stacked
from tomoloom.operators import mean_of_groups, projector_for
from tomoloom_plugins.learn.library import Slice, slices_of, volume_files
from tomoloom_plugins.learn.source import Source
from tomoloom_plugins.simulate.lesions import Lesions

_NOISE = 11  # a stream of random numbers


class MakeExamples(Stage):
    """Make slices to train or test on, along z, and scan each on a finer grid. `group` tells whose each one is."""

    name = "examples"
    kind: Literal["ellipses", "discs"] | None = None
    """Random overlapping ellipses, or discs with holes of many shapes. Beside `path`, they are every other slice."""
    path: Path | None = None
    """A volume, or a folder with volumes at any depth. Each slice is stretched to fill the grid."""
    masks: Path | None = None
    """The classes of those volumes' voxels, under the same names. They become `true_labels`."""
    lesions: Lesions | None = None
    """Insert nodules into those volumes, with the parameters of the stage `lesions`. They become `true_labels`."""
    count: int | None = Field(None, ge=1, le=1_000_000)
    """By default, each slice of `path` once, or 1,000. Slices that come again are turned and mirrored."""
    attenuation_per_mm: PositiveFloat = 1
    """The highest in a random object."""
    geometry: GeometrySpec
    """Of one slice. With only a `grid`, nothing is scanned."""
    photons: float | None = Field(None, gt=0, le=1e12)
    """In each pixel of the open beam."""
    noise_percent: float = Field(0, ge=0, le=100)
    """Gaussian noise, as a share of a slice's mean absolute line integral."""
    distortion_percent: float = Field(0, ge=0, le=20)
    """The most by which a slice's gain and hardening are off, with some drift and offset, as in a real scanner."""

    def previewed(self) -> Stage:
        return self.model_copy(update={"count": min(self.count or 16, 16)})

    def files(self) -> list[Path]:
        return [*self._files, *self._mask_files, *self.geometry.files()]

    def phases(self, scene: Scene) -> list[Stage]:
        if not (self.kind or self.path):
            raise InputError("give `kind` or `path`")
        if (self.masks or self.lesions) and (self.kind or (self.masks and self.lesions)):
            raise InputError("`masks` or `lesions`, not both, go with the volumes of `path` alone")
        slices, masks = self._slices
        for one, mask in zip(slices, masks, strict=False):
            if one.volume.frames.shape != mask.volume.frames.shape:
                raise InputError(f"{mask.path} has the shape {mask.volume.frames.shape}, unlike {one.path}")
        count = self.count or len(slices) * (2 if self.kind else 1) or 1000
        geometry = self._geometry(count)
        grid = geometry.grid if geometry else self._bare_grid(count)
        if self.kind and grid.shape[1] != grid.shape[2]:
            raise InputError(f"{self.kind} need a square grid")
        source = Source(self.kind, self.attenuation_per_mm, slices, masks, self.lesions, grid)
        parts = (_Outline, _Truths, _Scans) if geometry else (_Outline, _Truths)
        return [part(recipe=self, source=source, scanner=geometry) for part in parts]

    @cached_property
    def _files(self) -> list[Path]:
        return volume_files(self.path) if self.path else []

    @cached_property
    def _mask_files(self) -> list[Path]:
        return [self.masks / file.relative_to(self.path) for file in self._files] if self.masks and self.path else []

    @cached_property
    def _slices(self) -> tuple[list[Slice], list[Slice]]:
        return slices_of(self._files), slices_of(self._mask_files)

    def _geometry(self, count: int) -> Geometry | None:
        if self.geometry.model_fields_set == {"grid"}:
            return None
        geometry = self.geometry.build()
        require_slices(geometry)
        return stacked(geometry, count)

    def _bare_grid(self, count: int) -> Grid:
        grid = self.geometry.grid
        if not grid.shape:
            raise InputError("the geometry needs grid.shape")
        return Grid((count, *grid.shape[1:]), tuple(np.broadcast_to(grid.voxel_mm or 1.0, 3).tolist()))


class _Outline(Stage):
    name = "examples"
    recipe: MakeExamples
    source: Any
    scanner: Any

    def describe(self, scene: Scene) -> Outputs:
        grid = self.source.grid
        group = volume_template(grid, self._unit, np.int32).isel(y=0, x=0, drop=True).drop_attrs(deep=False)
        return {"group": group, **({"geometry": self.scanner} if self.scanner else {})}

    def run(self) -> Outputs:
        return {"group": self.source.groups(), **({"geometry": self.scanner} if self.scanner else {})}

    @property
    def _unit(self) -> str:
        return self.scanner.unit if self.scanner else "mm"


class _Truths(_Outline):
    def access(self) -> Access:
        return Blocks("z", size=16)

    def describe(self, scene: Scene) -> Outputs:
        outputs: Outputs = {"truth": (truth := volume_template(self.source.grid, self._unit))}
        if self.source.has_labels:
            outputs["true_labels"] = like(truth, np.uint8)
        if self.scanner:
            views, count, columns = self.scanner.shape
            outputs["exact_data"] = template({"z": count, "view": views, "ray": columns}, coords={"z": truth.z})
        return outputs

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * self.source.fineness**2 * block_bytes

    def run(self, block: slice, seed: int) -> Outputs:  # type: ignore[override]
        truth, fine, labels = zip(
            *(self.source.drawn(index, seed) for index in range(block.start, block.stop)), strict=True
        )
        outputs: Outputs = {"truth": np.stack(truth)}
        if self.source.has_labels:
            outputs["true_labels"] = np.stack(labels).astype(np.uint8)
        if self.scanner:
            geometry, fineness = stacked(self.scanner, len(fine)), self.source.fineness
            voxel = tuple(np.divide(geometry.grid.voxel_mm, [1, fineness, fineness]).tolist())
            grid = replace(geometry.grid, shape=(len(fine), len(fine[0]), len(fine[0].T)), voxel_mm=voxel)
            rays = projector_for(replace(geometry.subdivided(1, fineness), grid=grid), "cpu")(np.stack(fine))
            outputs["exact_data"] = mean_of_groups(rays, 1, fineness).swapaxes(0, 1)
        return outputs


class _Scans(_Outline):
    def access(self) -> Access:
        return Blocks("row", size=16)

    def describe(self, scene: Scene) -> Outputs:
        return {"data": data_template(self.scanner, "line_integrals")}

    def run(self, scene: Scene, block: slice, seed: int) -> Outputs:  # type: ignore[override]
        measured = [
            self._measured(exact, np.random.default_rng([seed, _NOISE, index]))
            for index, exact in enumerate(scene["exact_data"][block].values, block.start)
        ]
        return {"data": np.stack(measured, axis=1, dtype=np.float32)}

    def _measured(self, exact: Array, random: np.random.Generator) -> Array:
        recipe, top = self.recipe, np.abs(exact).max() + 1e-20
        gain, hardening, drift, offset = random.uniform(-1, 1, 4) * [1, 1, 0.3, 0.2] * recipe.distortion_percent / 100
        time = np.linspace(-1, 1, len(exact))[:, None]
        values = exact * (1 + gain + hardening * exact / top + drift * time) + offset * top
        if recipe.photons:
            values = np.log(recipe.photons / np.maximum(random.poisson(recipe.photons * np.exp(-values)), 0.5))
        if recipe.noise_percent:
            values += recipe.noise_percent / 100 * np.abs(exact).mean() * random.standard_normal(exact.shape)
        return values
