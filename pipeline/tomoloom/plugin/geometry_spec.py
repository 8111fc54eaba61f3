"""Geometry as users write it, and as readers report it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from tomoloom.base.errors import InputError
from tomoloom.base.tables import MOST_VIEWS as MOST_VIEWS
from tomoloom.base.tables import read_angles, read_npy
from tomoloom.base.types import Array
from tomoloom.operators.coverage import TURN, full_field
from tomoloom.operators.geometry import Beam, Geometry, Grid
from tomoloom.plugin.frames import MOST_PIXELS
from tomoloom.plugin.given_arrays import is_array_like
from tomoloom.plugin.params import Params

Size = Annotated[int, Field(ge=1, le=MOST_PIXELS)]
_UNKNOWN = """the angles are unknown. Say what the images are, under `read` or in the file for --geometry:
  projections from an X-ray tube:  geometry: {beam: cone, angles_deg: {stop: 360}, detector: {pixel_mm: ...},
                                              source_to_axis_mm: ..., source_to_detector_mm: ...}
  projections in a parallel beam:  geometry: {angles_deg: {stop: 180}, detector: {pixel_mm: ...}}
  reconstructed slices:            values: image"""
_VECTOR_LENGTH = 12
_GRAZING = 1e-9  # the sine of an angle between the rays and the detector that is zero but for rounding

# Plain choices, for telling degrees from radians. Two turns in radians pass for about 12.6 degrees.
_TWO_TURNS = 2 * TURN + 0.01
_TELLING_VIEWS = 8  # fewer may well lie within a few degrees
_WIDEST_STEP_RAD = 0.6
_LONGEST_HELIX_RAD = 55  # nearly nine turns; a scan of 60 degrees is more likely


class AngleRange(Params):
    """Evenly spaced angles."""

    start: float = 0
    """The angle of the first view."""
    stop: float
    """The end of the range. By default no view lies there, so a full turn stops at 360."""
    count: int | None = Field(None, ge=1, le=MOST_VIEWS)
    """The number of angles. By default it is the number of views in the data."""
    includes_stop: bool = False
    """Whether the last view is at `stop`, as in a scan from 0 to 360 with both ends."""


def _as_lists(given: Any) -> Any:
    return np.asarray(given).tolist() if is_array_like(given) else given


Angles = Annotated[AngleRange | list[float] | Path | None, BeforeValidator(_as_lists)]


class DetectorSpec(Params):
    """The size of the detector and of its pixels."""

    rows: Size | None = None
    """The number of rows. By default it is taken from the data."""
    columns: Size | None = None
    """The number of columns. By default it is taken from the data."""
    pixel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat] | None = None
    """The pitch on the detector itself, not at the axis. One number, or [row pitch, column pitch]."""


class GridSpec(Params):
    """The voxels of the image."""

    shape: tuple[Size, Size, Size] | None = None
    """The number of voxels along z, y and x. By default it is rows x columns x columns."""
    voxel_mm: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """The voxel size, as one number or along z, y and x. For a scan, the default is the detector's pitch divided by the
    magnification. For a volume, it is the size that the file states."""
    center_mm: tuple[float, float, float] | None = None
    """The z, y and x of the grid's center. For a scan, 0 is on the axis at the middle row, which is the default."""


class GeometrySpec(Params):
    """A scan's geometry. You can leave out anything that the file or the shape of the data supplies.

    Angles may come in any order and over several turns. Angles that seem to be in the wrong unit are refused. That
    applies to degrees that span at most 4π, to radians that span more than 4π in steps over 0.6, and to radians that
    span more than 55. In a fan beam, each detector row is a plane of its own. The planes are spaced by the row pitch
    divided by the magnification.

    If you give only `voxel_mm`, the grid keeps its size in mm. A default grid adapts to `crop` and `bin`, and is as
    tall as a helix's travel. For a full turn whose axis is off center by over 2% of the detector's width and by over
    four columns, it widens to the whole field of view.

    `helix_pitch_mm`, `laminography_deg` and `vectors` need a cone or a parallel beam. `vectors` also work for a fan
    beam if they lie in level planes. Each view has four vectors: the source's position (or the rays' direction), the
    detector's center, the step from one column to the next, and the step from one row to the next.
    """

    beam: Beam | None = None
    """The shape of the beam. It is parallel unless the file says otherwise."""
    angles_deg: Angles = None
    """The angle of each view, as a range, a list or a file."""
    angles_rad: Angles = None
    """The same in radians, in place of `angles_deg`."""
    detector: DetectorSpec = Field(default_factory=DetectorSpec)
    """The size of the detector and of its pixels."""
    center: float | None = None
    """The column that the axis projects to."""
    center_row: float | None = None
    """For a cone beam, the row that is level with the source."""
    source_to_axis_mm: PositiveFloat | None = None
    """The distance from a fan or cone beam's source to the axis. Scanners call it SOD or FOD."""
    source_to_detector_mm: PositiveFloat | None = None
    """The distance from that source to the detector. Scanners call it SDD or FDD."""
    helix_pitch_mm: float | None = None
    """How far the source and the detector rise in a turn. The helix is centered on z = 0."""
    laminography_deg: float | None = Field(None, gt=-90, lt=90)
    """The angle at which the rays climb out of the plane of rotation."""
    vectors: Annotated[list[list[float]] | Path | None, BeforeValidator(_as_lists)] = None
    """ASTRA's 12 numbers in mm for each view, as a list or a .npy file. They replace the angles and distances."""
    grid: GridSpec = Field(default_factory=GridSpec)
    """The voxels of the image."""

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if self.angles_deg is not None and self.angles_rad is not None:
            raise ValueError("give angles_deg or angles_rad, not both")
        return self

    @property
    def has_angles(self) -> bool:
        return any(given is not None for given in (self.angles_deg, self.angles_rad, self.vectors))

    def over(self, base: "GeometrySpec") -> "GeometrySpec":
        """`base`, with all that is given here put in its place."""
        changes = _given(self)
        if self.has_angles:
            changes = {"angles_deg": None, "angles_rad": None, **changes}
        for name in ("detector", "grid"):
            changes[name] = getattr(base, name).model_copy(update=_given(getattr(self, name)))
        return base.model_copy(update=changes)

    def build(self, data_shape: tuple[int, ...] | None = None, usual_views: int | None = None) -> Geometry:
        """The geometry for data of this shape. Without data, `usual_views` completes a range of angles."""
        if self.beam == "fan" and (self.helix_pitch_mm or self.laminography_deg):
            raise InputError("a helix and laminography take a cone or parallel beam")
        geometry = self._from_vectors(data_shape) if self.vectors else self._from_circle(data_shape, usual_views)
        default = full_field(geometry).grid
        grid = self._grid(default)
        is_chosen = grid != default or self.grid.shape is not None
        geometry = replace(geometry, grid=grid, grid_known=is_chosen or not geometry.is_circular)
        try:
            geometry.require_clear_source()
        except InputError as fault:  # most often a length in microns or meters
            width = grid.shape[2] * grid.voxel_mm[2]
            raise InputError(f"{fault}. It is {width:,.4g} mm wide: are all lengths in mm?") from None
        return geometry

    def _from_circle(self, data_shape: tuple[int, ...] | None, usual_views: int | None) -> Geometry:
        angles = self._angles(data_shape[0] if data_shape else usual_views)
        rows, columns = self._detector_shape(len(angles), data_shape)
        pixel = _spread(self.detector.pixel_mm, 2)
        to_axis, to_detector = self._distances()
        if pixel is None and (self.grid.voxel_mm or self.helix_pitch_mm or self.beam in ("fan", "cone")):
            raise InputError("the geometry has lengths in mm, so it needs detector.pixel_mm too")
        if self.center is not None and not -0.5 <= self.center <= columns - 0.5:
            raise InputError(f"center is {self.center:g}, but the columns run from 0 to {columns - 1}")

        beam = self.beam or "parallel"
        geometry = Geometry.circular(beam, angles, (rows, columns), pixel, self.center, to_axis, to_detector)
        if self.center_row is not None and beam == "cone":
            geometry = _with_source_level(geometry, self.center_row, to_axis / to_detector)
        if self.laminography_deg:
            geometry = geometry.inclined(np.radians(self.laminography_deg))
        if self.helix_pitch_mm:
            geometry = _as_helix(geometry, angles, self.helix_pitch_mm)
        return geometry

    def _from_vectors(self, data_shape: tuple[int, ...] | None) -> Geometry:
        if self.beam is None:
            raise InputError("with vectors, say whether the beam is cone, fan or parallel")
        source, detector, u, v = self._vector_table().reshape(-1, 4, 3).swapaxes(0, 1)
        rays = source if self.beam == "parallel" else source - detector
        spanned_volume = np.abs(np.vecdot(rays, np.cross(u, v)))
        lengths = np.linalg.norm([rays, u, v], axis=2)
        if (spanned_volume <= _GRAZING * lengths.prod(axis=0)).any():
            raise InputError("in some of the vectors, the rays do not cross the detector")
        if self.beam == "parallel":
            source = source / np.linalg.norm(source, axis=1, keepdims=True)

        rows, columns = self._detector_shape(len(source), data_shape)
        geometry = Geometry(self.beam, source, detector, u, v, rows, columns, Grid((1, 1, 1), (1, 1, 1)))
        if self.beam == "fan" and not geometry.is_upright:
            raise InputError("the vectors of a fan beam are level, with rows along +z: any others take a cone beam")
        height, width = geometry.pixel_at_axis_mm
        return replace(geometry, grid=Grid((rows, columns, columns), (height, width, width)))

    def _vector_table(self) -> Array:
        wrong_form = InputError("vectors has 12 numbers for each view: source, detector, column step and row step")
        if isinstance(self.vectors, Path):
            if self.vectors.suffix != ".npy":
                raise InputError("vectors is a list or a .npy file")
            table = read_npy(self.vectors, _VECTOR_LENGTH * MOST_VIEWS)
        elif any(len(view) != _VECTOR_LENGTH for view in self.vectors or ()):
            raise wrong_form
        else:
            table = np.array(self.vectors)
        if table.size % _VECTOR_LENGTH or not np.isfinite(table).all():
            raise wrong_form
        return table

    def _distances(self) -> tuple[float, float]:
        to_axis = self.source_to_axis_mm
        to_detector = self.source_to_detector_mm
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
        detector = self.detector
        if data_shape is None:
            if detector.columns is None:
                raise InputError("the geometry needs detector.columns")
            return detector.rows or 1, detector.columns
        stated = (views, detector.rows or data_shape[1], detector.columns or data_shape[2])
        if stated != data_shape:
            in_words = "{} angles, {} rows and {} columns".format
            raise InputError(f"the geometry has {in_words(*stated)}, but the data have {in_words(*data_shape)}")
        return stated[1:]

    def _angles(self, views: int | None) -> Array:
        """In radians."""
        name = "angles_deg" if self.angles_rad is None else "angles_rad"
        given = getattr(self, name)
        if given is None and self.beam is None:
            raise InputError(_UNKNOWN)
        if given is None:
            raise InputError("the angles are unknown: give geometry.angles_deg, as in {stop: 360}")
        if isinstance(given, AngleRange):
            count = given.count or views
            if not count:
                raise InputError(f"{name} needs a count")
            angles = np.linspace(given.start, given.stop, count, endpoint=given.includes_stop)
        elif isinstance(given, Path):
            angles = read_angles(given)
        else:
            angles = np.array(given, float)
        if not 1 <= len(angles) <= MOST_VIEWS or not np.isfinite(angles).all():
            raise InputError(f"{name} must hold 1 to {MOST_VIEWS:,} finite numbers")
        _require_plausible_unit(angles, name)
        return np.radians(angles) if name == "angles_deg" else angles

    def _grid(self, default: Grid) -> Grid:
        """Given only a shape, voxels keep their size; given only their size, the grid keeps its extent."""
        voxel = _spread(self.grid.voxel_mm, 3) or default.voxel_mm
        extent = np.multiply(default.shape, default.voxel_mm)
        shape = self.grid.shape or tuple(max(1, round(count)) for count in (extent / voxel).tolist())
        if max(shape) > MOST_PIXELS:
            raise InputError(f"a grid of {shape} voxels is over the limit of {MOST_PIXELS:,} a side")
        return Grid(shape, voxel, self.grid.center_mm or (0, 0, 0))  # type: ignore[arg-type]


def _with_source_level(geometry: Geometry, row: float, shrink: float) -> Geometry:
    """The source level with this row. The detector moves too, so that its middle row still looks at z = 0."""
    rise = (row - (geometry.rows - 1) / 2) * geometry.v
    lowered = rise * (1 - shrink)
    return replace(geometry, source=geometry.source + rise - lowered, detector=geometry.detector - lowered)


def _as_helix(geometry: Geometry, angles: Array, pitch_mm: float) -> Geometry:
    """Centered on z = 0, with a grid at least as tall as the source rises."""
    middle = (angles.min() + angles.max()) / 2
    heights = pitch_mm * (angles - middle) / TURN
    slices, ny, nx = geometry.grid.shape
    voxel = geometry.grid.voxel_mm
    slices = max(slices, round(np.ptp(heights) / voxel[0]))
    return replace(geometry.helical(heights), grid=Grid((slices, ny, nx), voxel))


def _require_plausible_unit(angles: Array, name: str) -> None:
    span = np.ptp(angles)
    if len(angles) > 1 and span == 0:
        raise InputError(f"all of {name} are the same")
    if name == "angles_deg" and len(angles) >= _TELLING_VIEWS and span <= _TWO_TURNS:
        raise InputError(
            f"angles_deg spans only {span:.3g} degrees; if the angles are radians, give them as angles_rad"
        )
    if name == "angles_rad" and span > _TWO_TURNS:
        step = np.median(np.diff(np.unique(angles)))
        if step > _WIDEST_STEP_RAD or span > _LONGEST_HELIX_RAD:
            raise InputError(
                f"angles_rad spans {span / TURN:.0f} turns; if the angles are degrees, give them as angles_deg"
            )


def _given(model: Params) -> dict[str, Any]:
    return {name: value for name, value in model if value is not None}


def _spread(value: Any, count: int) -> Any:
    """One number stands for the same along each axis."""
    return (value,) * count if isinstance(value, float | int) else value
