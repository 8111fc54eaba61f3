"""What the layouts of a scan in HDF5 share."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from tomoloom import Array, Doubt, Facts, InputError, Scan, Volume
from tomoloom_plugins.read.hdf5.linked import Hdf5File, is_being_written
from tomoloom_plugins.read.named_arrays import angles_in_unit

Source = TypeVar("Source", Scan, Volume)


def angles_at(file: Hdf5File, name: str, chosen: Array | slice = slice(None)) -> tuple[dict[str, Any], Facts]:
    return angles_in_unit(file.listed(name)[chosen], file.unit(name))


def without_unwritten(scan: Scan, file: Hdf5File, name: str, is_written: Array) -> Scan:
    """Of an aborted scan, only the views that are there. The user then has to say which angles they have."""
    present = np.flatnonzero(is_written)
    while len(present) and _is_blank(scan.frames.read(slice(present[-1], present[-1] + 1)), file.get(name).fillvalue):
        present = present[:-1]  # its space was set aside, or it shares a chunk with the last view
    views = len(scan.frames)
    if len(present) == views:
        return scan
    first = np.setdiff1d(np.arange(views), present)[0]
    gaps = f"{views - len(present):,} of the {views:,} views in {name} were never written, from view {first} on"
    if not len(present):
        raise InputError(gaps)
    return with_gaps(replace(scan, frames=scan.frames.pick(present)), gaps)


def _is_blank(view: Array, fill: Any) -> bool:
    return np.array_equal(view, np.full_like(view, fill), equal_nan=True)


def with_gaps(scan: Scan, gaps: str) -> Scan:
    geometry = scan.geometry.model_copy(update={"angles_deg": None, "angles_rad": None})
    return replace(scan, geometry=geometry, gaps=f"{gaps}: the scan was aborted, or is still running")


def with_files(source: Source, file: Hdf5File) -> Source:
    """With all the files that it turned out to need."""
    facts = dict(source.facts)
    if unfinished := [path for path in file.files if is_being_written(path)]:
        text = f"{unfinished[0].name} is still open for writing, or its writer crashed, so a part may be missing."
        facts["unfinished_file"] = Doubt(text, "scan")
    changes: dict[str, Any] = {"files": file.files, "facts": facts}
    if volume := getattr(source, "volume", None):
        changes["volume"] = with_files(volume, file)
    return replace(source, **changes)
