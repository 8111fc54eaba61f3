"""For readers and writers of files. docs/api.md describes these names."""

from tomoloom.base.text_files import MOST_BYTES, millimeters, parse_number, read_column, read_lines, read_table
from tomoloom.plugin.opening import open_calibration, open_path, reading, require_present
from tomoloom.plugin.reader import Calibration, Frames, oriented, runs, stack_shape
from tomoloom.store.chunks import THICKNESS
from tomoloom.store.folder import SUMMARY, is_ours, read_summary
from tomoloom.store.pyramid import write_pyramid

__all__ = [
    "MOST_BYTES",
    "SUMMARY",
    "THICKNESS",
    "Calibration",
    "Frames",
    "is_ours",
    "millimeters",
    "open_calibration",
    "open_path",
    "oriented",
    "parse_number",
    "read_column",
    "read_lines",
    "read_summary",
    "read_table",
    "reading",
    "require_present",
    "runs",
    "stack_shape",
    "write_pyramid",
]
