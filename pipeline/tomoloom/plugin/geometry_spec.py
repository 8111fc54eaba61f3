"""Geometry as users write it, and as readers report it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from tomoloom.base.errors import InputError
from tomoloom.base.text_files import read_column
from tomoloom.base.types import Array
from tomoloom.operators.coverage import full_field
from tomoloom.operators.geometry import Beam, Geometry, Grid
from tomoloom.plugin.params import Params

MOST_VIEWS, MOST_PIXELS = 200_000, 32_768
Size = Annotated[int, Field(ge=1, le=MOST_PIXELS)]
_UNKNOWN = """the angles are unknown. Say what the images are, under `read` or in the file for --geometry:
  projections from an X-ray tube:  geometry: {beam: cone, angles_deg: {stop: 360}, detector: {pixel_mm: ...},
                                              source_to_axis_mm: ..., source_to_detector_mm: ...}
  projections in a parallel beam:  geometry: {angles_deg: {stop: 180}, detector: {pixel_mm: ...}}
  reconstructed slices:            values: image"""


class AngleRange(Params):
    """Evenly spaced angles."""

    start: float = 0
    """That of the first view."""
    stop: float
    """Excluded: a full turn is 360, with no view there."""
    count: int | None = Field(None, ge=1, le=MOST_VIEWS)
    """By default, the number of views in the data."""


def _as_lists(given: Any) -> Any:
    return given.tolist() if isinstance(given, np.ndarray) else given


Angles = Annotated[AngleRange | list[float] | Path | None, BeforeValidator(_as_lists)]


class DetectorSpec(Params):
    rows: Size | None = None
    """By default, the data's."""
    columns: Size | None = None
    """By default, the data's."""
    pixel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat] | None = None
    """The pitch on the detector itself, not at the axis. One number, or [row pitch, column pitch]."""


class GridSpec(Params):
    shape: tuple[Size, Size, Size] | None = None
    """Along z, y and x. By default, rows x columns x columns."""
    voxel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """By default, the detector's pitch over the magnification. For a volume that is read, its voxel size."""
    center_mm: tuple[float, float, float] | None = None
    """Along z, y and x, from the axis at the middle row. By default, that point."""


class GeometrySpec(Params):
    """Anything may be left out that a file or the data's shape supplies."""

    beam: Beam | None = None
    """Parallel, unless the file says otherwise."""
    angles_deg: Angles = None
    """A range, a list, or a file with one for each view."""
    angles_rad: Angles = None
    """In place of `angles_deg`."""
    detector: DetectorSpec = Field(default_factory=DetectorSpec)
    center: float | None = None
    """The column that the axis projects to."""
    center_row: float | None = None
    """For a cone beam, the row that is level with the source."""
    source_to_axis_mm: PositiveFloat | None = None
    """For a fan or cone beam. Scanners call it SOD or FOD."""
    source_to_detector_mm: PositiveFloat | None = None
    """For a fan or cone beam. Scanners call it SDD or FDD."""
    helix_pitch_mm: float | None = None
    """How far the source and the detector rise in a turn. The helix is centered on z = 0."""
    laminography_deg: float | None = Field(None, gt=-90, lt=90)
    """The angle at which the rays climb out of the plane of rotation."""
    vectors: Annotated[list[list[float]] | Path | None, BeforeValidator(_as_lists)] = None
    """In place of angles and distances: ASTRA's 12 numbers in mm for each view, as a list or a .npy file."""
    grid: GridSpec = Field(default_factory=GridSpec)
    """The voxels of the image."""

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

    def build(self, data_shape: tuple[int, ...] | None = None, usual_views: int | None = None) -> Geometry:
        if self.beam == "fan" and (self.helix_pitch_mm or self.laminography_deg or self.vectors):
            raise InputError("a helix, laminography and vectors take a cone or parallel beam")
        geometry = self._from_vectors(data_shape) if self.vectors else self._from_circle(data_shape, usual_views)
        default = full_field(geometry).grid
        grid = self._grid(default)
        geometry = replace(
            geometry, grid=grid, grid_known=grid != default or bool(self.grid.shape) or not geometry.is_circular
        )
        try:
            geometry.require_clear_source()
        except InputError as fault:  # most often a length in microns or meters
            width = grid.shape[2] * grid.voxel_mm[2]
            raise InputError(f"{fault}. It is {width:,.4g} mm wide: are all lengths in mm?") from None
        return geometry

    def _from_circle(self, data_shape: tuple[int, ...] | None, usual_views: int | None) -> Geometry:
        angles = self._angles(data_shape[0] if data_shape else usual_views)
        shape, pixel = self._detector_shape(len(angles), data_shape), self.detector.pixel_mm
        to_axis, to_detector = self._distances()
        if pixel is None and (self.grid.voxel_mm or self.helix_pitch_mm or self.beam in ("fan", "cone")):
            raise InputError("the geometry has lengths in mm, so it needs detector.pixel_mm too")
        if self.center is not None and not -0.5 <= self.center <= shape[1] - 0.5:
            raise InputError(f"center is {self.center:g}, but the columns run from 0 to {shape[1] - 1}")
        geometry = Geometry.circular(
            self.beam or "parallel", angles, shape, _spread(pixel, 2), self.center, to_axis, to_detector
        )
        if self.center_row is not None and self.beam == "cone":
            # The source moves, and the detector with it, so that the middle row still looks at z = 0.
            rise = (self.center_row - (shape[0] - 1) / 2) * geometry.v
            lowered = rise * (1 - to_axis / to_detector)
            geometry = replace(geometry, source=geometry.source + rise - lowered, detector=geometry.detector - lowered)
        if self.laminography_deg:
            geometry = geometry.inclined(np.radians(self.laminography_deg))
        if self.helix_pitch_mm:
            heights = self.helix_pitch_mm * (angles - (angles.min() + angles.max()) / 2) / (2 * np.pi)
            (nz, ny, nx), voxel = geometry.grid.shape, geometry.grid.voxel_mm
            geometry = replace(
                geometry.helical(heights), grid=Grid((max(nz, round(np.ptp(heights) / voxel[0])), ny, nx), voxel)
            )
        return geometry

    def _from_vectors(self, data_shape: tuple[int, ...] | None) -> Geometry:
        if self.beam is None:
            raise InputError("with vectors, say whether the beam is cone or parallel")
        if isinstance(self.vectors, Path) and self.vectors.suffix != ".npy":
            raise InputError("vectors is a list or a .npy file")
        table = read_column(self.vectors) if isinstance(self.vectors, Path) else np.concatenate(self.vectors or [])
        if (
            table.size % 12
            or not np.isfinite(table).all()
            or (isinstance(self.vectors, list) and {*map(len, self.vectors)} != {12})
        ):
            raise InputError("vectors has 12 numbers for each view: source, detector, column step and row step")
        source, detector, u, v = table.reshape(-1, 4, 3).swapaxes(0, 1)
        rays = source if self.beam == "parallel" else source - detector
        if (
            np.abs(np.vecdot(rays, np.cross(u, v))) <= 1e-9 * np.prod(np.linalg.norm([rays, u, v], axis=2), axis=0)
        ).any():
            raise InputError("in some of the vectors, the rays do not cross the detector")
        source = source / np.linalg.norm(source, axis=1, keepdims=True) if self.beam == "parallel" else source
        rows, columns = self._detector_shape(len(source), data_shape)
        geometry = Geometry(self.beam, source, detector, u, v, rows, columns, Grid((1, 1, 1), (1, 1, 1)))
        height, width = geometry.pixel_at_axis_mm
        return replace(geometry, grid=Grid((rows, columns, columns), (height, width, width)))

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
            raise InputError(
                _UNKNOWN if self.beam is None else "the angles are unknown: give geometry.angles_deg, as in {stop: 360}"
            )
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
        return Grid(shape, voxel, self.grid.center_mm or (0, 0, 0))  # type: ignore[arg-type]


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
    return {name: value for name, value in model if value is not None}


def _spread(value: Any, count: int) -> Any:
    return (value,) * count if isinstance(value, float | int) else value
