"""Nikon (X-Tek) scans. Signs and units are those of CIL's reader."""

from pathlib import Path, PureWindowsPath

import numpy as np

from tomoloom import About, Array, DetectorSpec, Facts, GeometrySpec, InputError, Value
from tomoloom.formats import millimeters, read_lines
from tomoloom_plugins.read.folders import visible
from tomoloom_plugins.read.scanners import vendor
from tomoloom_plugins.read.settings import Settings

_ZERO_ANGLE_DEG = 180  # where Nikon's zero lies in our convention


class NikonReader(vendor.VendorReader):
    """A Nikon scan, from its .xtekct file or the folder that holds it.

    The conventions are those of CIL's reader, except that CIL ignores the tables of angles. To get its evenly spaced
    angles, remove the table. Nikon's own grid and beam-hardening terms are not used.

    - The images are `NAME_0001.tif` and so on. Their rows and columns are reversed.
    - The first angle is `InitialAngle` minus 180°. The others follow from `_ctdata.txt` or the `.ang` file, or else
      from `AngularStep`.
    - The pitch is `DetectorPixelSize`, and the white level is `WhiteLevel`. `DetectorOffsetY` gives the row that is
      level with the source.
    - The center comes from `ObjectOffsetX` (mm at the axis), or else from `CentreOfRotationTop` and `Bottom` (mm at the
      detector). If these are 0, the center counts as unknown.
    - `ObjectRoll` is reported as `stated_tilt_deg`, but is not applied: the tilt is found from the data. An
      `ObjectTilt` over 1° is refused.
    - `about` gets the operator, voltage, current and filter.
    """

    name = "nikon"
    suffixes = (".xtekct",)

    def describe(self, path: Path) -> vendor.Metadata:
        settings = Settings(read_lines(path))
        rows, columns = (settings.count(f"XTekCT/DetectorPixels{axis}") for axis in "YX")
        row_pitch, column_pitch = (settings.positive(f"XTekCT/DetectorPixelSize{axis}") for axis in "YX")
        to_axis = settings.positive("XTekCT/SrcToObject")
        to_detector = settings.positive("XTekCT/SrcToDetector")
        unit = settings.text("XTekCT/Units", "mm")
        mm = millimeters(unit)
        if not mm:
            raise InputError(f"its Units are {unit!r}, which is not a unit of length")
        vendor.require_upright_axis(settings, "XTekCT/ObjectTilt")

        # Older files place the axis' shadow on the detector, at its top and bottom; newer ones place the axis itself.
        top = settings.number("XTekCT/CentreOfRotationTop", 0)
        bottom = settings.number("XTekCT/CentreOfRotationBottom", 0)
        shadow = settings.number("XTekCT/ObjectOffsetX", 0) * to_detector / to_axis or (top + bottom) / 2
        roll = settings.number("XTekCT/ObjectRoll", 0) or np.degrees(np.arctan2(bottom - top, rows * row_pitch))
        center = (columns - 1) / 2 + (settings.number("XTekCT/DetectorOffsetX", 0) - shadow) / column_pitch

        name = settings.text("XTekCT/InputName") or settings.text("XTekCT/Name", path.stem)
        table = _angle_table(path, name)
        angles = _turned_deg(settings, table) + settings.number("XTekCT/InitialAngle", 0) - _ZERO_ANGLE_DEG
        geometry = GeometrySpec(
            beam="cone",
            angles_deg=angles.tolist(),
            detector=DetectorSpec(rows=rows, columns=columns, pixel_mm=(row_pitch * mm, column_pitch * mm)),
            center=center if shadow else None,  # it is 0 until the scanner's software has measured it
            center_row=(rows - 1) / 2 - settings.number("XTekCT/DetectorOffsetY", 0) / row_pitch,
            source_to_axis_mm=to_axis * mm,
            source_to_detector_mm=to_detector * mm,
        )
        facts: Facts = {"stated_tilt_deg": Value(float(roll))} if roll else {}
        if "XTekCT/WhiteLevel" in settings:
            facts["white_level"] = Value(settings.positive("XTekCT/WhiteLevel"))
        facts |= _about(settings)
        tables = [table] if table else []
        return vendor.Metadata(geometry, _series(path, name, settings), facts, tables, seen_from_detector=True)


def _about(settings: Settings) -> Facts:
    material = settings.remark("CTPro/Filter_Material")
    thickness = settings.remark("CTPro/Filter_ThicknessMM")
    return About.facts(
        operator=settings.remark("XTekCT/OperatorID"),
        voltage_kv=settings.remark("Xrays/XraykV"),
        current_ua=settings.remark("Xrays/XrayuA"),
        filter=f"{material}, {thickness} mm" if material and thickness else material,
    )


def _series(path: Path, name: str, settings: Settings) -> vendor.Series:
    inner = path.parent / PureWindowsPath(settings.text("XTekCT/InputFolderName")).name
    prefix = name + settings.text("XTekCT/InputSeparator", "_")
    digits = int(settings.number("XTekCT/InputDigits", 4))
    return vendor.Series(inner if inner.is_dir() else path.parent, prefix, first=1, digits=digits)


def _angle_table(path: Path, name: str) -> Path | None:
    files = {item.name.lower(): item for item in visible(path.parent, (".txt", ".ang"))}
    names = [f"{start}{end}".lower() for start in (path.stem, name, "") for end in ("_ctdata.txt", ".ang")]
    return next((files[name] for name in names if name in files), None)


def _turned_deg(settings: Settings, table: Path | None) -> Array:
    """From the first view: as measured if there is a table, and otherwise as planned."""
    views = vendor.view_count(settings, "XTekCT/Projections")
    if table is None:
        return settings.number("XTekCT/AngularStep") * np.arange(views)
    measured = vendor.measured_angles(table, views)
    turned = np.unwrap(measured, period=360) - measured[0]
    runs_against_step = turned[-1] * settings.number("XTekCT/AngularStep", 0) < 0
    return -turned if runs_against_step else turned
