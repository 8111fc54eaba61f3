"""GE/Waygate phoenix datos|x scans."""

from pathlib import Path

import numpy as np

from tomoloom import DetectorSpec, Facts, GeometrySpec, Value
from tomoloom_plugins.read.scanners import vendor
from tomoloom_plugins.read.scanners.settings import Settings


class WaygateReader(vendor.VendorReader):
    name = "waygate"
    suffixes = (".pca",)

    def describe(self, path: Path) -> vendor.Metadata:
        settings = Settings(path)
        to_axis, to_detector = settings.positive("Geometry/FOD"), settings.positive("Geometry/FDD")
        rows, columns = (settings.count(f"Image/Dim{axis}") for axis in "YX")
        vendor.require_upright_axis(settings, "Geometry/Tilt")

        def pitch(axis: str) -> float:
            # The voxel size allows for binning, and the detector's pixel size does not.
            if f"Geometry/VoxelSize{axis}" in settings:
                return settings.positive(f"Geometry/VoxelSize{axis}") * to_detector / to_axis
            return settings.positive(f"Detector/Pixelsize{axis}")

        views = vendor.view_count(settings, "CT/NumberImages")
        tables = [table for table in [path.with_suffix(".pcp")] if table.exists()]
        planned = np.linspace(0, settings.number("CT/RotationSector"), views, endpoint=False)
        geometry = GeometrySpec(
            beam="cone",
            angles_deg=(vendor.measured_angles(tables[0], views) if tables else planned).tolist(),
            detector=DetectorSpec(rows=rows, columns=columns, pixel_mm=(pitch("Y"), pitch("X"))),
            # Its companion cx is only the image's middle, not a measured center.
            center_row=rows - 1 - settings.number("Geometry/cy", (rows - 1) / 2),
            source_to_axis_mm=to_axis,
            source_to_detector_mm=to_detector,
        )
        white = settings.number("Image/FreeRay", 0)
        facts: Facts = {"white_level": Value(white)} if white > 0 else {}
        return vendor.Metadata(geometry, vendor.Series(path.parent, path.stem, 1, 5), facts, tables)
