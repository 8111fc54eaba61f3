"""Geometry as users write it, and as readers report it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from tomoloom.engine.numbers import read_column
from tomoloom.engine.params import Params
from tomoloom.operators.base import Array, InputError
from tomoloom.operators.coverage import full_field
from tomoloom.operators.geometry import Beam, Geometry, Grid

MOST_VIEWS, MOST_PIXELS = 200_000, 32_768
Size = Annotated[int, Field(ge=1, le=MOST_PIXELS)]


class AngleRange(Params):
    start: float = 0
    stop: float
    """Excluded."""
    count: int | None = Field(None, ge=1, le=MOST_VIEWS)
    """By default, the number of views in the data."""


Angles = Annotated[
    AngleRange | list[float] | Path | None,
    BeforeValidator(lambda given: given.tolist() if isinstance(given, np.ndarray) else given),
]


class DetectorSpec(Params):
    rows: Size | None = None
    columns: Size | None = None
    pixel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat] | None = None
    """One pitch, or [row pitch, column pitch]."""


class GridSpec(Params):
    shape: tuple[Size, Size, Size] | None = None
    voxel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    center_mm: tuple[float, float, float] = (0, 0, 0)


class GeometrySpec(Params):
    """Anything may be left out that a file or the data's shape supplies."""

    beam: Beam | None = None
    angles_deg: Angles = None
    angles_rad: Angles = None
    detector: DetectorSpec = Field(default_factory=DetectorSpec)
    center: float | None = None
    """The column that the axis projects to."""
    center_row: float | None = None
    """For a cone beam, the row that is level with the source."""
    source_to_axis_mm: PositiveFloat | None = None
    source_to_detector_mm: PositiveFloat | None = None
    grid: GridSpec = Field(default_factory=GridSpec)

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if self.angles_deg is not None and self.angles_rad is not None:
            raise ValueError("give angles_deg or angles_rad, not both")
        return self

    def over(self, base: "GeometrySpec") -> "GeometrySpec":
        """`base`, with all that is given here put in its place."""
        changes = _given(self)
        if "angles_deg" in changes or "angles_rad" in changes:
            changes = {"angles_deg": None, "angles_rad": None, **changes}
        for name in ("detector", "grid"):
            changes[name] = getattr(base, name).model_copy(update=_given(getattr(self, name)))
        return base.model_copy(update=changes)

    def files(self) -> list[Path]:
        return [angles for angles in (self.angles_deg, self.angles_rad) if isinstance(angles, Path)]

    def build(self, data_shape: tuple[int, ...] | None = None, usual_views: int | None = None) -> Geometry:
        angles = self._angles(data_shape[0] if data_shape else usual_views)
        shape = self._detector_shape(len(angles), data_shape)
        pixel = self.detector.pixel_mm
        to_axis, to_detector = self._distances()
        if pixel is None and (self.grid.voxel_mm or self.beam in ("fan", "cone")):
            raise InputError("the geometry has lengths in mm, so it needs detector.pixel_mm too")
        beam = self.beam or "parallel"
        geometry = Geometry.circular(beam, angles, shape, _spread(pixel, 2), self.center, to_axis, to_detector)
        if self.center is not None and not -0.5 <= self.center <= shape[1] - 0.5:
            raise InputError(f"center is {self.center:g}, but the columns run from 0 to {shape[1] - 1}")
        grid = self._grid(full_field(geometry).grid)
        geometry = replace(geometry, grid=grid, grid_known=grid != full_field(geometry).grid or bool(self.grid.shape))
        if self.center_row is not None and beam == "cone":
            # The source moves, and the detector with it, so that the middle row still looks at z = 0.
            rise = (self.center_row - (shape[0] - 1) / 2) * geometry.v
            lowered = rise * (1 - to_axis / to_detector)
            geometry = replace(geometry, source=geometry.source + rise - lowered, detector=geometry.detector - lowered)
        geometry.require_upright()
        return geometry

    def _distances(self) -> tuple[float, float]:
        to_axis, to_detector = self.source_to_axis_mm, self.source_to_detector_mm
        if self.beam is None and (to_axis or to_detector):
            raise InputError("the geometry has a source distance, so say whether its beam is cone or fan")
        if self.beam in (None, "parallel"):
            return 1, 1
        if not to_axis or not to_detector:
            raise InputError(f"a {self.beam} beam needs source_to_axis_mm and source_to_detector_mm")
        if to_detector < to_axis:
            raise InputError(f"source_to_detector_mm ({to_detector:g}) is less than source_to_axis_mm ({to_axis:g})")
        return to_axis, to_detector

    def _detector_shape(self, views: int, data_shape: tuple[int, ...] | None) -> tuple[int, int]:
        rows, columns = self.detector.rows, self.detector.columns
        if data_shape is None:
            if columns is None:
                raise InputError("the geometry needs detector.columns")
            return rows or 1, columns
        stated = (views, rows or data_shape[1], columns or data_shape[2])
        if stated != data_shape:
            words = "{} angles, {} rows and {} columns".format
            raise InputError(f"the geometry has {words(*stated)}, but the data have {words(*data_shape)}")
        return stated[1:]

    def _angles(self, views: int | None) -> Array:
        name = "angles_deg" if self.angles_rad is None else "angles_rad"
        given = getattr(self, name)
        if given is None:
            raise InputError("the angles are unknown: give geometry.angles_deg, as in {start: 0, stop: 180}")
        if isinstance(given, AngleRange):
            if not (count := given.count or views):
                raise InputError(f"{name} needs a count")
            angles = np.linspace(given.start, given.stop, count, endpoint=False)
        else:
            angles = read_column(given) if isinstance(given, Path) else np.array(given, float)
        if not 1 <= len(angles) <= MOST_VIEWS or not np.isfinite(angles).all():
            raise InputError(f"{name} must hold 1 to {MOST_VIEWS:,} finite numbers")
        _check_unit(angles, name)
        return np.radians(angles) if name == "angles_deg" else angles

    def _grid(self, default: Grid) -> Grid:
        """Given only a shape, voxels keep their size; given only their size, the grid keeps its extent."""
        voxel = _spread(self.grid.voxel_mm, 3) or default.voxel_mm
        extent = np.multiply(default.shape, default.voxel_mm)
        shape = self.grid.shape or tuple(max(1, round(count)) for count in (extent / voxel).tolist())
        if max(shape) > MOST_PIXELS:
            raise InputError(f"a grid of {shape} voxels is over the limit of {MOST_PIXELS:,} a side")
        return Grid(shape, voxel, self.grid.center_mm)  # type: ignore[arg-type]


def _check_unit(angles: Array, name: str) -> None:
    span, step = np.ptp(angles), np.median(np.diff(np.unique(angles))) if np.ptp(angles) else 0
    if len(angles) > 1 and span == 0:
        raise InputError(f"all of {name} are the same")
    if name == "angles_deg" and len(angles) >= 8 and span <= 4 * np.pi + 0.01:
        raise InputError(
            f"angles_deg spans only {span:.3g} degrees; if the angles are radians, give them as angles_rad"
        )
    if name == "angles_rad" and span > 4 * np.pi + 0.01 and (step > 0.6 or span > 55):
        raise InputError(
            f"angles_rad spans {span / 2 / np.pi:.0f} turns; if the angles are degrees, give them as angles_deg"
        )


def _given(model: Params) -> dict[str, Any]:
    return {name: value for name, value in model if name in model.model_fields_set and value is not None}


def _spread(value: Any, count: int) -> Any:
    return (value,) * count if isinstance(value, float | int) else value
