"""HDF5 files: NeXus, DXchange, or any array."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from tomoloom import Reader, Scan, Volume
from tomoloom.formats import Frames
from tomoloom_plugins.read.hdf5 import dxchange, nexus, plain
from tomoloom_plugins.read.hdf5.linked import Hdf5File, is_hdf5, opened
from tomoloom_plugins.read.hdf5.stacks import with_files


class Hdf5Reader(Reader):
    """A scan in the layout of NXtomo or DXchange, or any array by its name.

    External links, virtual datasets and external raw storage are followed to any depth, and the compression filters of
    hdf5plugin are supported. If a link has an absolute path, its file is also looked for beside the file that holds the
    link. Views that were never written are an error. To do without them, list the angles of the other views. You can
    read a file that is open in a notebook, or that is being written with SWMR.

    Angles without a unit are taken as degrees, or as radians (with a note) if they span at most 2π. A pixel size
    without a unit is ignored. A volume's voxel size comes from dimension scales, `element_size_um` or ITK's layout.

    In DXchange:

    - The attribute `axes` may give any order of `theta`, `y` and `x`.
    - `dark_field_value` takes the place of darks that are absent or all zero, and `flat_field_value` of absent flats.
    - The flats are scaled from `flat_exposure_time` to `exposure_time`, unless `different_flat_exposure` is `Same`.
    - Without `theta`, the angles come from `rotation_start` and `rotation_step`. Without those too, they are taken to
      run from 0° to 180° with both ends, and there is the doubt `angles_assumed`.
    - `about` gets the part, operator and scanner.

    In NXtomo:

    - Image keys tell views, flats and darks apart. Other frames are left out, and counted as `frames_unused`.
    - The detector's flips (`transformations`, `x_flipped`, `y_flipped`) are undone as in ESRF's tomoscan. A detector
      that is turned in any other way is refused.
    - The sample's pixel size is the voxel size. The flats are scaled to the views' exposure by `count_time`.
    - If the source and the detector each have a `distance`, the beam is a cone, unless a parallel beam would be right
      to within a pixel. The direction of rotation in a cone beam has not been checked on a real file.
    - If `x_translation`, `y_translation` or `z_translation` changes by over a quarter of a pixel between views, the
      scan is refused until you give `helix_pitch_mm` or `vectors`.
    - `about` gets the part, scanner and date.
    """

    name = "hdf5"
    suffixes = (".h5", ".hdf5", ".hdf", ".nxs", ".nx")

    def accepts(self, path: Path) -> bool:
        return super().accepts(path) or is_hdf5(path)

    def open(self, path: Path, dataset: str | None = None, time_index: int | None = None) -> Scan | Volume:
        return opened(path, partial(_source, dataset=dataset, time_index=time_index))

    def open_calibration(self, path: Path, kind: str) -> Frames:
        """Such a file may hold no projections at all."""
        return opened(path, partial(_marked_as, kind)) or super().open_calibration(path, kind)


def _source(file: Hdf5File, dataset: str | None, time_index: int | None) -> Scan | Volume:
    if dataset is None and dxchange.holds(file, "frames"):
        return with_files(dxchange.scan(file, time_index), file)
    if recording := nexus.chosen_recording(file, dataset, time_index):
        return with_files(recording.scan(), file)
    return plain.source(file, dataset, time_index)


def _marked_as(kind: str, file: Hdf5File) -> Frames | None:
    if dxchange.holds(file, kind):
        frames = dxchange.stack(file, kind)
        file.require_written(dxchange.PLACES[kind])
    elif recording := nexus.chosen_recording(file, None, None):
        frames = recording.calibration(kind)
    else:
        return None
    return replace(frames, files=file.files)
