"""The stage `local_thickness`, by the definition of Hildebrand and Rüegsegger (1997)."""

from collections.abc import Callable
from math import ceil
from typing import Literal

import numpy as np
import xarray as xr

from tomoloom import (
    Access,
    Array,
    Blocks,
    Chart,
    Curve,
    Outputs,
    Scene,
    Stage,
    Value,
    grid_of,
    like,
    template,
    unit_of,
)
from tomoloom_plugins.measure.phase import SLAB
from tomoloom_plugins.measure.samples.envelope import Envelope, SampleStage

_TITLES = {"pore_size": "Pore size", "solid_thickness": "Solid thickness"}
_OF = {"both": list(_TITLES), "pores": ["pore_size"], "solid": ["solid_thickness"]}
_SHARES = {"d10": 0.1, "d50": 0.5, "d90": 0.9, "max": 1.0}
_RADII = 181  # from 0 to `balls.MOST_RADIUS`, whose module loads numba
_BLOCK = 8 * SLAB
# In voxels. Whole radii make a plate up to one voxel too thick, and a ball up to two too small.
_MEAN_MARGINS = (1.0, 1.5)
_SHARE_MARGINS = (1.5, 2.5)


class LocalThickness(SampleStage):
    """Give each voxel the diameter of the largest ball that covers it and fits in its phase.

    In the pores that is `pore_size`, and in the solid `solid_thickness`. Each has a mean and percentiles by volume.
    """

    name = "local_thickness"
    of: Literal["both", "pores", "solid"] = "both"
    """The phase to measure."""

    def phases(self, scene: Scene) -> list[Stage]:
        passes = [kind(label=self.label, quantity=name) for name in _OF[self.of] for kind in (_Inscribe, _Cover)]
        return [self.envelope_phase(), *passes, self]

    def describe(self, scene: Scene) -> Outputs:
        unit = unit_of(scene["labels"])
        return {f"{name}_{figure}_{unit}": Value() for name in _OF[self.of] for figure in ("mean", *_SHARES)}

    def run(self, scene: Scene) -> Outputs:
        unit = unit_of(scene["labels"])
        side = min(grid_of(scene["labels"]).voxel_mm)
        outputs: Outputs = {}
        for name in _OF[self.of]:
            counts = scene[f"{name}_counts"].values.sum(axis=0)
            outputs |= {f"{name}_{figure}_{unit}": value for figure, value in _figures(counts, side).items()}
            if counts.any():
                outputs[f"{name}_distribution"] = _chart(_TITLES[name], counts, side, unit)
        return outputs


def _figures(counts: Array, side: float) -> dict[str, Value]:
    """From the number of voxels of each radius. A figure that the largest radius has cut short has no upper end."""
    if not counts.any():
        return dict.fromkeys(("mean", *_SHARES), Value(0, 0, side * _MEAN_MARGINS[1]))

    def diameter(radius: float, margins: tuple[float, float], is_cut_short: bool) -> Value:
        less, more = margins
        high = np.inf if is_cut_short else 2 * radius + more
        return Value(2 * radius * side, max(2 * radius - less, 0) * side, high * side)

    figures = {"mean": diameter(float(np.average(range(_RADII), weights=counts)), _MEAN_MARGINS, counts[-1] > 0)}
    for name, share in _SHARES.items():
        radius = int(np.searchsorted(np.cumsum(counts), share * counts.sum()))
        figures[name] = diameter(radius, _SHARE_MARGINS, radius == _RADII - 1)
    return figures


def _chart(title: str, counts: Array, side: float, unit: str) -> Chart:
    radii = np.arange(1, np.flatnonzero(counts)[-1] + 1)
    diameters = (2 * side * radii).tolist()
    percent = 100 * counts[radii] / counts.sum()
    curves = [
        Curve("of this diameter", diameters, percent.tolist()),
        Curve("up to it", diameters, np.cumsum(percent).tolist()),
    ]
    return Chart(title, f"diameter, {unit}", "% of the phase's volume", curves)


class _Pass(SampleStage):
    name = "local_thickness"
    quantity: str

    def access(self) -> Access:
        return Blocks("z", size=_BLOCK)

    def sides(self, scene: Scene) -> Array:
        """Of a voxel, over the shortest one."""
        voxel = np.array(grid_of(scene["labels"]).voxel_mm, float)
        return voxel / voxel.min()

    def by_slice(self, scene: Scene, columns: dict[str, int]) -> xr.DataArray:
        labels = scene["labels"]
        return template({"z": len(labels), **columns}, np.int64, {"z": labels.z})


class _Inscribe(_Pass):
    """Gives the radius of the largest ball about each voxel, and each slice's largest. The border is no wall."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * scene["labels"][: thickness + SLAB].size

    def describe(self, scene: Scene) -> Outputs:
        return {
            f"{self.quantity}_radius": like(scene["labels"], np.uint8),
            f"{self.quantity}_widest": self.by_slice(scene, {"count": 1}),
        }

    def run(self, block: slice, scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.samples import balls

        envelope = Envelope.of(scene, self.label)
        sides = self.sides(scene)

        def is_other(slab: slice) -> Array:
            is_void = envelope.is_void(slab)
            return ~envelope.within(is_void, slab.start) if self.quantity == "pore_size" else is_void

        reach = ceil(balls.MOST_RADIUS / sides[0])
        length = len(scene["labels"])
        walls = is_other(block)
        radii = np.full(walls.shape, balls.FAR, np.uint8)
        before = range(block.start - 1, max(block.start - reach, 0) - 1, -1)
        after = range(block.stop, min(block.stop + reach, length))
        balls.count_steps(walls, _steps_to_wall(is_other, before, walls[0]), False, radii)
        balls.count_steps(walls, _steps_to_wall(is_other, after, walls[-1]), True, radii)
        balls.inscribe(radii, sides)
        return {f"{self.quantity}_radius": radii, f"{self.quantity}_widest": radii.max(axis=(1, 2))[:, None]}


def _steps_to_wall(is_wall: Callable[[slice], Array], slices: range, is_settled: Array) -> Array:
    """For each column along z, how many of these slices come before a wall. It reads no more of them than it must."""
    from tomoloom_plugins.measure.samples.balls import FAR

    steps = np.where(is_settled, np.uint8(0), np.uint8(FAR))
    for passed in range(0, len(slices), SLAB):
        if steps.max() < FAR:
            break
        some = slices[passed : passed + SLAB]
        for step, plane in enumerate(is_wall(slice(min(some), max(some) + 1))[:: some.step], passed):
            np.minimum(steps, np.uint8(step) | (plane.view(np.uint8) - np.uint8(1)), out=steps)  # 255 where no wall is
    return steps


class _Cover(_Pass):
    """Gives the diameters, and for each slice how many of the sample's voxels have each radius."""

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        """Before the run, the balls are taken to be small."""
        _, rows, columns = scene["labels"].shape
        radius = int(scene[f"{self.quantity}_widest"].values.max())
        seen = len(scene["labels"][: thickness + 2 * radius])
        return rows * (seen * columns + 2 * seen * (columns + radius) + 7 * thickness * columns)

    def describe(self, scene: Scene) -> Outputs:
        labels = scene["labels"]
        return {
            self.quantity: like(labels, np.float32, units=labels.z.attrs["units"], title=_TITLES[self.quantity]),
            f"{self.quantity}_counts": self.by_slice(scene, {"radius": _RADII}),
        }

    def run(self, block: slice, scene: Scene) -> Outputs:
        from tomoloom.arrays import tally

        sides = self.sides(scene)
        reaches = scene[f"{self.quantity}_widest"].values[:, 0] / sides[0]
        z = np.arange(len(reaches))
        near = np.r_[z[(z + reaches > block.start) & (z - reaches < block.stop)], block.start, block.stop - 1]
        radii = scene[f"{self.quantity}_radius"].variable[near.min() : near.max() + 1].values
        largest = covering_radii(radii, slice(block.start - near.min(), block.stop - near.min()), sides)
        largest *= Envelope.of(scene, self.label).within(largest > 0, block.start)
        counts = np.array([tally(plane.ravel(), 0, np.zeros(_RADII, np.int64)) for plane in largest])
        counts[:, 0] = 0
        per_radius = np.float32(2 * min(grid_of(scene["labels"]).voxel_mm))
        return {self.quantity: largest * per_radius, f"{self.quantity}_counts": counts}


def covering_radii(radii: Array, own: slice, sides: Array) -> Array:
    """For the `own` slices, the radius of the largest ball that covers each voxel, given that about each."""
    from tomoloom_plugins.measure.samples import balls

    largest = radii[own].copy()
    widest = radii.max(axis=2)
    _, rows, columns = radii.shape
    for radius in range(2, int(widest.max()) + 1):  # a ball of radius 1 covers only its center
        z, y = np.nonzero(widest >= radius)
        slices = slice(max(z.min() - radius, 0), z.max() + radius)
        lines = slice(max(y.min() - radius, 0), min(y.max() + radius, rows))
        wanted = slice(max(slices.start, own.start), min(slices.stop, own.stop))
        if wanted.start >= wanted.stop:
            continue
        slices = slice(max(slices.start, own.start - radius), min(slices.stop, own.stop + radius))
        box = radii[slices, lines]
        is_center = np.zeros((*box.shape[:2], columns + radius), bool)
        np.equal(box, radius, out=is_center[:, :, :columns])
        steps = np.full(is_center.shape, balls.FAR, np.uint8)
        for backward in (False, True):
            balls.count_steps(is_center, np.full(steps.shape[1:], balls.FAR, np.uint8), backward, steps)
        in_box = slice(wanted.start - slices.start, wanted.stop - slices.start)
        in_own = slice(wanted.start - own.start, wanted.stop - own.start)
        balls.cover(steps[in_box], radius, sides, largest[in_own], lines.start)
    return largest
