"""GE/Waygate phoenix datos|x scans."""

from pathlib import Path

import numpy as np

from tomoloom import About, DetectorSpec, GeometrySpec, Value
from tomoloom.formats import read_lines
from tomoloom_plugins.read.scanners import vendor
from tomoloom_plugins.read.settings import Settings

_OTHER_PATHS = ("Helixscan", "Trajectory")


class WaygateReader(vendor.VendorReader):
    """A GE or Waygate scan, from its .pca file or the folder that holds it.

    The conventions are those of the reader in katalystnord/tomviz, a fork of Tomviz. That fork's checks on real scans
    also agree with the directions of rotation that tomoloom takes for Bruker and Zeiss.

    - The images are `NAME00001.tif` and so on. Their rows are reversed.
    - The angles are `RotPos` in the `.pcp` file. Without that file, they are spread evenly over `RotationSector`.
    - The pitch is `VoxelSize` times the magnification, and the white level is `FreeRay`. `cy` is the row that is level
      with the source, counted from the top.
    - `cx`, `CalibValue` and `DetectorRot` are not used: the center and the tilt are found from the data.
    - A `Tilt` over 1° is refused. So is an active `[Helixscan]` or `[Trajectory]`, until you give `helix_pitch_mm` or
      `vectors`.
    - `about` gets the scanner, voltage, current, exposure and filter.
    """

    name = "waygate"
    suffixes = (".pca",)

    def describe(self, path: Path) -> vendor.Metadata:
        settings = Settings(read_lines(path))
        to_axis = settings.positive("Geometry/FOD")
        to_detector = settings.positive("Geometry/FDD")
        rows, columns = (settings.count(f"Image/Dim{axis}") for axis in "YX")
        vendor.require_upright_axis(settings, "Geometry/Tilt")

        def pitch(axis: str) -> float:
            # The voxel size allows for binning, and the detector's pixel size does not.
            if f"Geometry/VoxelSize{axis}" in settings:
                return settings.positive(f"Geometry/VoxelSize{axis}") * to_detector / to_axis
            return settings.positive(f"Detector/Pixelsize{axis}")

        views = vendor.view_count(settings, "CT/NumberImages")
        table = path.with_suffix(".pcp")
        if table.exists():
            angles = vendor.measured_angles(table, views)
        else:
            angles = np.linspace(0, settings.number("CT/RotationSector"), views, endpoint=False)
        geometry = GeometrySpec(
            beam="cone",
            angles_deg=angles.tolist(),
            detector=DetectorSpec(rows=rows, columns=columns, pixel_mm=(pitch("Y"), pitch("X"))),
            # Its companion cx is only the image's middle, not a measured center.
            center_row=rows - 1 - settings.number("Geometry/cy", (rows - 1) / 2),
            source_to_axis_mm=to_axis,
            source_to_detector_mm=to_detector,
        )

        facts = About.facts(
            scanner=settings.remark("General/SystemName"),
            voltage_kv=settings.remark("Xray/Voltage"),
            current_ua=settings.remark("Xray/Current"),
            exposure_ms=settings.remark("Detector/TimingVal"),
            filter=settings.remark("Xray/Filter").removeprefix("Unknown"),
        )
        if (white := settings.number("Image/FreeRay", 0)) > 0:
            facts["white_level"] = Value(white)
        if settings.flag("Multiscan/Active"):
            facts |= vendor.partial_scan(f"{path.name} has [Multiscan] Active=1")
        active = [section for section in _OTHER_PATHS if settings.flag(f"{section}/Active")]
        off_circle = f"it has [{active[0]}] Active=1, so the scan is not circular" if active else ""
        series = vendor.Series(path.parent, path.stem, first=1, digits=5)
        return vendor.Metadata(geometry, series, facts, [table] if table.exists() else [], off_circle=off_circle)
