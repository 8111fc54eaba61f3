"""For readers and writers of files. docs/api.md describes these names."""

from tomoloom.base.tables import read_angles, read_table
from tomoloom.base.text_files import decode, parse_number, read_lines
from tomoloom.base.types import THICKNESS
from tomoloom.base.units import millimeters
from tomoloom.plugin.aliases import alias_of
from tomoloom.plugin.frames import Frames
from tomoloom.plugin.opening import open_calibration, open_path, reading
from tomoloom.plugin.templates import affine_of
from tomoloom.store.pyramid import write_pyramid

__all__ = [
    "THICKNESS",
    "Frames",
    "affine_of",
    "alias_of",
    "decode",
    "millimeters",
    "open_calibration",
    "open_path",
    "parse_number",
    "read_angles",
    "read_lines",
    "read_table",
    "reading",
    "write_pyramid",
]
