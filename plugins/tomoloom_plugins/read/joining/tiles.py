"""One of the scans that are joined, in a form that the others can be blended with."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from tomoloom import Array, Geometry, Quantity, Scan
from tomoloom.formats import Frames
from tomoloom_plugins.read.calibration import mean_frames
from tomoloom_plugins.read.quantity import quantity_of

# Plain choices.
_UNLIT = 0.05  # of the median open beam
_BRIGHT_PERCENTILE = 99
_HIGHEST_MEASURED = 15  # larger line integrals are in some other unit,
_USUAL_PEAK = 2  # and are scaled to this


@dataclass(frozen=True, eq=False)
class Tile:
    name: str
    scan: Scan
    """Its frames are less the dark, and it has neither flats nor darks."""
    quantity: Quantity
    open_beam: Array | None
    """The flat less the dark, if there is a flat or a white level."""

    @classmethod
    def of(cls, path: Path, scan: Scan) -> Self:
        scan.geometry.build(scan.frames.shape)  # so that a fault in it is told of this file
        quantity, facts = quantity_of(scan)
        stacks = {name: stack for name, stack in (("flat", scan.flats), ("dark", scan.darks)) if stack}
        means = mean_frames(stacks, slice(None), scan.flat_scale) if quantity == "counts" and stacks else {}
        dark = np.broadcast_to(np.asarray(means.pop("dark", 0), np.float32), scan.frames.shape[1:])
        flat = means.pop("flat", getattr(scan.facts.get("white_level"), "value", None))
        open_beam = None if flat is None or quantity != "counts" else np.asarray(flat, np.float32) - dark
        notes = {name: fact for name, fact in means.items() if name.endswith("_rejected")}

        def load(numbers: Array, rows: slice) -> Array:
            return np.subtract(scan.frames.load(numbers, rows), dark[rows], dtype=np.float32)

        frames = Frames(scan.frames.shape, np.dtype(np.float32), load, scan.frames.together)
        facts = {**scan.facts, **facts, **notes}  # type: ignore[dict-item]
        bare = replace(scan, frames=frames, facts=facts, flats=None, darks=None, flat_scale=1, flat_times=None)
        return cls(path.name, bare, quantity, open_beam)

    @property
    def frames(self) -> Frames:
        return self.scan.frames

    @cached_property
    def geometry(self) -> Geometry:
        geometry = self.scan.geometry.build(self.frames.shape)
        return self.scan.refine(geometry) if self.scan.refine else geometry

    @cached_property
    def is_lit(self) -> Array:
        """A mask of the detector, without its dead pixels."""
        if self.open_beam is None:
            return np.ones(self.frames.shape[1:], bool)
        return self.open_beam > _UNLIT * np.nanmedian(self.open_beam)

    def transmission(self, view: int, unit: float, rows: slice = slice(None)) -> Array:
        """Without any repair, but that a dead pixel takes its left neighbor's value. `unit` is that of any one tile."""
        values = np.nan_to_num(self.frames.load(np.array([view]), rows)[0], posinf=0, neginf=0)
        if self.quantity == "line_integrals":
            return np.exp(-np.maximum(values / unit, -1))
        if self.open_beam is None:
            return np.maximum(values, 0) / unit
        is_lit = self.is_lit[rows]
        values = np.divide(values, self.open_beam[rows], out=np.ones_like(values), where=is_lit)
        if not is_lit.all():
            nearest = np.maximum.accumulate(is_lit * np.arange(is_lit.shape[1]), axis=1)
            values = np.take_along_axis(values, nearest, axis=1)
        return np.maximum(values, 0)

    @cached_property
    def unit(self) -> float:
        """What its values are divided by, so that air has a transmission of about 1 and the part an ordinary one."""
        high = float(np.nanpercentile(self.frames.read(slice(1)), _BRIGHT_PERCENTILE))
        if self.quantity == "line_integrals":
            return high / _USUAL_PEAK if high > _HIGHEST_MEASURED else 1
        return high if high > 0 else 1

    def as_scan(self) -> Scan:
        flats = None if self.open_beam is None else Frames.of(self.open_beam[None])
        facts = {name: fact for name, fact in self.scan.facts.items() if name != "white_level"}
        return replace(self.scan, quantity=self.quantity, flats=flats, facts=facts)
