"""The names that a reader or a writer of files needs."""

from tomoloom.addresses.address import Address, Location
from tomoloom.addresses.downloads import Download, fetch, list_remote
from tomoloom.base.tables import read_angles, read_table
from tomoloom.base.text import as_safe_cell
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
    "Address",
    "Download",
    "Frames",
    "Location",
    "affine_of",
    "alias_of",
    "as_safe_cell",
    "decode",
    "fetch",
    "list_remote",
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
