"""Bruker SkyScan scans. Signs are those of TIGRE's reader."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tomoloom import About, Array, DetectorSpec, Doubt, Facts, GeometrySpec, InputError, Note, Scan, Value
from tomoloom.formats import decode, read_lines, read_table
from tomoloom_plugins.read.folders import listed, visible
from tomoloom_plugins.read.scanners import vendor
from tomoloom_plugins.read.scanners.shifts import are_applied
from tomoloom_plugins.read.settings import Settings

_HEAD_BYTES = 4096  # the scanner's name comes first in its log
_NEGLIGIBLE_SHIFT_PIXELS = 0.5  # a plain choice


@dataclass(frozen=True)
class _Metadata(vendor.Metadata):
    shifts: Array | None = None
    """For each view, along the rows and the columns."""
    may_be_shifted: bool = False
    """The log says "TS modified", which may mean that the images have been moved by the shifts already."""


class BrukerReader(vendor.VendorReader):
    """A Bruker SkyScan scan, from its .log file or the folder that holds it.

    The conventions are those of TIGRE's reader. The least certain ones are the handedness, and the signs and unit of
    the shifts.

    - The images are `PREFIX0000.tif` and so on. Their rows are reversed.
    - The angles advance by `Rotation Step`. They rise if the direction is `CC`, and fall if it is `CW`. A spiral
      trajectory is refused.
    - The pitch is `Image Pixel Size` times the magnification. `Optical Axis` is the row that is level with the source,
      counted from the bottom.
    - The white level is `Reference Intensity`. Without that it is the full scale, and a note says so.
    - `PREFIX_TS.csv` gives each view's shift, in unbinned pixels. If the log says "TS modified", the images may have
      been shifted already. The reader then tries 48 views with and without the shifts, and takes the way in which they
      follow each other more smoothly.
    - `Postalignment` and `Image Rotation` are not used: the center and the tilt are found from the data.
    - `about` gets the operator, scanner, date, voltage, current, exposure and filter.
    """

    name = "bruker"
    suffixes = (".log",)

    def candidates(self, folder: Path) -> list[Path]:
        """Many programs leave a .log, and a reconstruction's log repeats that of its scan."""
        logs = [log for log in super().candidates(folder) if _is_of_skyscan(log)]
        return [log for log in logs if not is_of_reconstruction(log)]

    def only_scan(self, files: list[Path]) -> Path:
        parts = [file for file in files if "~" in file.stem]
        if len(parts) > 1:
            raise InputError(
                f"it holds {len(parts)} connected scans: name one of {listed(parts)}, "
                "or list them all as the `path` of `read` to join them"
            )
        return super().only_scan(files)

    def describe(self, path: Path) -> _Metadata:
        settings = Settings(read_lines(path))
        trajectory = settings.text("Acquisition/Scanning Trajectory", "round")
        if trajectory.lower() != "round":
            raise InputError(f"its trajectory is {trajectory}; only round scans are supported")
        prefix = settings.text("Acquisition/Filename Prefix", path.stem)
        series = vendor.Series(path.parent, prefix, 0, int(settings.number("Acquisition/Filename Index Length", 4)))
        tables = {item.name.lower(): item for item in visible(path.parent, (".csv",))}
        table = tables.get(f"{prefix}_ts.csv".lower())
        shifts = _shifts(table, settings) if table else None

        # Some versions count one file that is no view. It is then absent, or has no row of shifts.
        counted = vendor.view_count(settings, "Acquisition/Number of Files")
        lacks_last = sorted(series.present) == list(range(counted - 1))
        views = counted - 1 if lacks_last or (shifts is not None and len(shifts) == counted - 1) else counted
        if shifts is not None and len(shifts) not in (views, counted):
            raise InputError(f"{table} needs an x and a y shift for each of {views} views, and has {len(shifts)} rows")

        facts = _white_level(settings) | about(settings)
        if (connected := settings.count("Acquisition/Number of connected scans", 1)) > 1:
            facts |= vendor.partial_scan(f"{path.name} counts {connected} connected scans")
            facts["scans_of_part"] = Value(connected)
        drift = tables.get(f"{prefix}_2dtransform.csv".lower())
        if drift:
            text = f"{drift.name} records a drift of the views in a form that is not published, so it is not corrected."
            facts["drift_not_applied"] = Doubt(text, "scan")
        return _Metadata(
            _geometry(settings, views),
            series,
            facts,
            [file for file in (table, drift) if file],
            shifts=None if shifts is None else shifts[:views],
            may_be_shifted=any(f"Acquisition/TS modified {end}" in settings for end in ("at", "according to")),
        )

    def scan(self, path: Path, metadata: _Metadata) -> Scan:  # type: ignore[override]
        scan = super().scan(path, metadata)
        if metadata.shifts is None:
            return scan
        largest = float(np.linalg.norm(metadata.shifts, axis=1).max())
        facts = {**scan.facts, "largest_shift_pixels": Value(largest)}
        is_applied: bool | None = False
        if metadata.may_be_shifted:
            angles = np.radians(metadata.geometry.angles_deg)  # type: ignore[arg-type]
            is_applied = are_applied(scan.frames.flipped(rows=True), angles, metadata.shifts)
        if is_applied is None and largest > _NEGLIGIBLE_SHIFT_PIXELS:
            text = (
                f'{path.name} says "TS modified", and the views do not show whether they have been shifted already. '
                f"The shifts were not applied, so the views may be off by up to {largest:.1f} pixels."
            )
            facts["shifts_unsure"] = Doubt(text, "scan")
        refine = vendor.shifted_detector(*metadata.shifts.T) if is_applied is False else None
        return replace(scan, facts=facts, refine=refine)


def about(settings: Settings) -> Facts:
    return About.facts(
        operator=settings.remark("User/User Name"),
        scanner=settings.remark("System/Scanner"),
        scanned=settings.remark("Acquisition/Study Date and Time"),
        voltage_kv=settings.remark("Acquisition/Source Voltage (kV)"),
        current_ua=settings.remark("Acquisition/Source Current (uA)"),
        exposure_ms=settings.remark("Acquisition/Exposure (ms)"),
        filter=settings.remark("Acquisition/Filter"),
    )


def is_of_reconstruction(log: Path) -> bool:
    return log.stem.lower().endswith("_rec")


def _is_of_skyscan(log: Path) -> bool:
    with log.open("rb") as file:
        return bool(re.search("skyscan|object to source", decode(file.read(_HEAD_BYTES)), re.IGNORECASE))


def _geometry(settings: Settings, views: int) -> GeometrySpec:
    rows = settings.count("Acquisition/Number of Rows")
    columns = settings.count("Acquisition/Number of Columns")
    to_axis = settings.positive("Acquisition/Object to Source (mm)")
    to_detector = settings.positive("Acquisition/Camera to Source (mm)")
    step = settings.number("Acquisition/Rotation Step (deg)")
    if settings.text("Acquisition/Rotation Direction").upper() == "CW":
        step = -step
    # The camera's pixel size is nominal. The image's is calibrated, and square.
    pixel_at_axis = settings.positive("Acquisition/Image Pixel Size (um)") / vendor.MICRONS_PER_MM
    return GeometrySpec(
        beam="cone",
        angles_deg=(step * np.arange(views)).tolist(),
        detector=DetectorSpec(rows=rows, columns=columns, pixel_mm=pixel_at_axis * to_detector / to_axis),
        center_row=settings.number("Acquisition/Optical Axis (line)", (rows - 1) / 2),  # counted from the bottom
        source_to_axis_mm=to_axis,
        source_to_detector_mm=to_detector,
    )


def _shifts(table: Path, settings: Settings) -> Array:
    """The table has them in unbinned pixels, to the right and downward."""
    rows = read_table(table, ("dX", "dY"))
    if rows.shape[1] < 2:
        raise InputError(f"{table} needs an x and a y shift for each view")
    binning = int(settings.text("Acquisition/Camera binning", "1").lower().partition("x")[0])
    right, down = rows[:, -2:].T / binning
    return np.stack([-down, right], axis=1)


def _white_level(settings: Settings) -> Facts:
    if settings.text("Acquisition/Flat Field Correction", "on").lower() == "off":
        return {}
    if "Acquisition/Reference Intensity" in settings:
        return {"white_level": Value(settings.positive("Acquisition/Reference Intensity"))}
    full_scale = 2 ** settings.number("Acquisition/Depth (bits)", 16) - 1
    note = Note("The log gives no level for air. The full scale is used, unless `normalize` finds air in the views.")
    return {"white_level": Value(full_scale), "white_guessed": note}
