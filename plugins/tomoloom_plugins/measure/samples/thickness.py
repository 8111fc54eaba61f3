"""The stage `local_thickness`, by the definition of Hildebrand and Rüegsegger (1997)."""

from typing import Literal

import numpy as np

from tomoloom import Access, Array, Blocks, Chart, Curve, Outputs, Scene, Stage, Value, grid_of, like, template, unit_of
from tomoloom_plugins.measure.samples import openings
from tomoloom_plugins.measure.samples.envelope import Envelope, SampleStage
from tomoloom_plugins.measure.samples.limits import MOST_RADIUS

_TITLES = {"pore_size": "Pore size", "solid_thickness": "Solid thickness"}
_OF = {"both": list(_TITLES), "pores": ["pore_size"], "solid": ["solid_thickness"]}
_SHARES = {"d10": 0.1, "d50": 0.5, "d90": 0.9, "max": 1.0}
_RADII = MOST_RADIUS + 1
# In voxels. Whole radii make a plate up to one voxel too thick, and a ball up to two too small.
_MEAN_MARGINS = (1.0, 1.5)
_SHARE_MARGINS = (1.5, 2.5)


class LocalThickness(SampleStage):
    """Give each voxel the diameter of the largest ball that covers it and fits in its phase.

    In the pores that is `pore_size`, and in the solid `solid_thickness`. Each has a mean and percentiles by volume.

    The values are `pore_size_mean_mm`, likewise `d10`, `d50`, `d90` and `max`, and the same for `solid_thickness`.
    Radii are whole voxels, so intervals span a few voxels. Balls may stand out of the volume. Diameters end at 360
    voxels, and an interval then has no upper end.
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


class _Inscribe(openings.Inscribe):
    name = "local_thickness"
    label: int

    def is_wall(self, slab: slice, scene: Scene) -> Array:
        """A pore's ball may reach into the sample's outer layer, or else the pores beside that would seem small."""
        envelope = Envelope.of(scene, self.label).with_outer_layer()
        is_void = envelope.is_void(slab)
        return ~envelope.within(is_void, slab.start) if self.quantity == "pore_size" else is_void


class _Cover(Stage):
    """Gives the diameters, and for each slice how many of the sample's voxels have each radius."""

    name = "local_thickness"
    label: int
    quantity: str

    def access(self) -> Access:
        return Blocks("z", size=openings.BLOCK)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return openings.covering_bytes(scene, self.quantity, thickness)

    def describe(self, scene: Scene) -> Outputs:
        labels = scene["labels"]
        return {
            self.quantity: like(labels, np.float32, units=labels.z.attrs["units"], title=_TITLES[self.quantity]),
            f"{self.quantity}_counts": template({"z": len(labels), "radius": _RADII}, np.int64, {"z": labels.z}),
        }

    def run(self, block: slice, scene: Scene) -> Outputs:
        radii = openings.covering_radii(scene, self.quantity, block)
        radii *= Envelope.of(scene, self.label).within(radii > 0, block.start)
        counts = np.array([openings.count_radii(plane) for plane in radii])
        per_radius = np.float32(2 * min(grid_of(scene["labels"]).voxel_mm))
        return {self.quantity: radii * per_radius, f"{self.quantity}_counts": counts}
