"""Bruker SkyScan scans. Signs are those of TIGRE's reader."""

from pathlib import Path

import numpy as np

from tomoloom import DetectorSpec, Facts, GeometrySpec, InputError, Note, Value
from tomoloom.formats import read_table
from tomoloom_plugins.read.folders import visible
from tomoloom_plugins.read.scanners.settings import Settings
from tomoloom_plugins.read.scanners.vendor import Metadata, Series, VendorReader, shifted_detector, view_count


class BrukerReader(VendorReader):
    name = "bruker"
    suffixes = (".log",)

    def candidates(self, folder: Path) -> list[Path]:
        """Many programs leave a .log, and a reconstruction's log repeats that of its scan."""
        logs = [log for log in super().candidates(folder) if _mentions_skyscan(log)]
        return [log for log in logs if not log.stem.lower().endswith("_rec")]

    def describe(self, path: Path) -> Metadata:
        settings = Settings(path)
        rows, columns = (settings.count(f"Acquisition/Number of {name}") for name in ("Rows", "Columns"))
        to_axis, to_detector = (settings.positive(f"Acquisition/{end} to Source (mm)") for end in ("Object", "Camera"))
        if (trajectory := settings.text("Acquisition/Scanning Trajectory", "round")).lower() != "round":
            raise InputError(f"its trajectory is {trajectory}; only round scans are supported")

        prefix = settings.text("Acquisition/Filename Prefix", path.stem)
        series = Series(path.parent, prefix, 0, int(settings.number("Acquisition/Filename Index Length", 4)))
        views = counted = view_count(settings, "Acquisition/Number of Files")
        facts = _white_level(settings)
        if sorted(series.present) == list(range(views - 1)):  # some versions count one file that is no projection
            views -= 1
            facts["frames_missing"] = Note(f"{path.name} counts {counted} files, and there are {views} projections.")
        if settings.number("Acquisition/Number of connected scans", 1) > 1:
            facts["connected_scans"] = Note(f"Of several connected scans, only {prefix} is read.")
        direction = -1 if settings.text("Acquisition/Rotation Direction").upper() == "CW" else 1
        geometry = GeometrySpec(
            beam="cone",
            angles_deg=(direction * settings.number("Acquisition/Rotation Step (deg)") * np.arange(views)).tolist(),
            # The camera's pixel size is nominal. The image's is calibrated, and square.
            detector=DetectorSpec(
                rows=rows,
                columns=columns,
                pixel_mm=settings.positive("Acquisition/Image Pixel Size (um)") / 1000 * to_detector / to_axis,
            ),
            center_row=settings.number("Acquisition/Optical Axis (line)", (rows - 1) / 2),  # counted from the bottom
            source_to_axis_mm=to_axis,
            source_to_detector_mm=to_detector,
        )
        tables = [item for item in visible(path.parent, (".csv",)) if item.name.lower() == f"{prefix}_ts.csv".lower()]
        if not tables:
            return Metadata(geometry, series, facts)
        shifts = read_table(tables[0])
        if shifts.shape[1] < 2 or len(shifts) not in (views, counted):
            raise InputError(
                f"{tables[0]} needs an x and a y shift for each of {views} views, and has {len(shifts)} rows"
            )
        # They are in unbinned pixels, with y downward.
        right, down = shifts[:views, -2:].T / int(
            settings.text("Acquisition/Camera binning", "1").lower().split("x")[0]
        )
        facts["largest_shift_pixels"] = Value(float(np.hypot(right, down).max()))
        return Metadata(geometry, series, facts, tables, shifted_detector(-down, right))


def _mentions_skyscan(log: Path) -> bool:
    with log.open("rb") as file:
        return b"skyscan" in file.read(4096).lower()


def _white_level(settings: Settings) -> Facts:
    if settings.text("Acquisition/Flat Field Correction", "on").lower() == "off":
        return {}
    if "Acquisition/Reference Intensity" in settings:
        return {"white_level": Value(settings.positive("Acquisition/Reference Intensity"))}
    advice = "The log states no level for air, so full scale stands in; normalize.air_columns measures it."
    return {
        "white_level": Value(2 ** settings.number("Acquisition/Depth (bits)", 16) - 1),
        "white_guessed": Note(advice),
    }
