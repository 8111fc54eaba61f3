"""A folder of DICOM files, or one of them."""

from hashlib import sha256
from pathlib import Path

from tomoloom import Reader, Volume
from tomoloom_plugins.read.dicom.files import shows_part, slices_in
from tomoloom_plugins.read.dicom.series import chosen_series, volume_of
from tomoloom_plugins.read.folders import visible

_PREAMBLE_BYTES = 128
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # of the first tag in a file without a preamble
# Plain choices.
_SALT_BYTES = 2**20
_ALIAS_DIGITS = 10
_NEVER = ("dicomdir", ".tif", ".tiff", ".png", ".bmp", ".raw", ".vol")


class DicomReader(Reader):
    """Medical DICOM or DICONDE: a series of slices, an enhanced file that holds many, or one slice.

    Files may be gzipped, lack a preamble, or be compressed as JPEG Lossless, JPEG-LS, JPEG 2000, RLE or deflate. Slices
    are ordered by position, or else by number. They must be evenly spaced, with no gantry tilt and no lookup table.
    Localizers and dose reports are ignored, and MONOCHROME1 is inverted.

    The values are in HU if `RescaleType` says so, or if a medical CT image has no `RescaleType`. Padding, and every
    value below -1024, then becomes -1024. In other units, padding gets the lowest value of its slice.

    **Patients' names.** Only the geometry and the scaling of a header ever reach a result or a message, so `about` gets
    nothing. The path is hidden too, because it often holds a name. Results, messages and all that `serve` writes show
    an alias such as `DICOM_3FA9C1D2E4` instead, and `tomoloom.formats.alias_of(path)` returns a path's alias. To run
    such a result again, give the path with `--set`, or put it into an environment variable that has the alias as its
    name.

    Some names are not hidden: the paths of DICONDE files, which show parts and not patients; a name that you write into
    the experiment; a name in the path of any other format; and a name that is burned into the pixels.
    """

    name = "dicom"
    suffixes = (".dcm", ".dcm.gz", ".dicom", ".ima", ".diconde")
    priority = -1

    def accepts(self, path: Path) -> bool:
        return any(map(self._is_dicom, _candidates(path)))

    def open(self, path: Path, dataset: str | None = None) -> Volume:
        files = [file for file in _candidates(path) if self._is_dicom(file)]
        slices = []
        for number, file in enumerate(files, 1):
            slices += slices_in(file, f"file {number} of {len(files)} by name" if path.is_dir() else "the file")
        return volume_of(chosen_series(slices, dataset))

    def alias(self, path: Path) -> str | None:
        """A file's own bytes go into it, so that the path cannot be found by trying names. A part needs none."""
        first = next(filter(self._is_dicom, _candidates(path)), None)
        if first is None or shows_part(first):
            return None
        with first.open("rb") as file:
            digest = sha256(bytes(path) + file.read(_SALT_BYTES))
        return f"DICOM_{digest.hexdigest()[:_ALIAS_DIGITS].upper()}"

    def _is_dicom(self, path: Path) -> bool:
        """Many have no suffix, and some no preamble."""
        name = path.name.lower()
        if name.endswith(_NEVER) or not path.is_file():
            return False
        if name.endswith(self.suffixes):
            return True
        with path.open("rb") as file:
            head = file.read(_PREAMBLE_BYTES + 4)
        has_no_suffix = not path.suffix[1:].isalpha()
        return head[_PREAMBLE_BYTES:] == b"DICM" or (has_no_suffix and head.startswith(_FIRST_GROUPS))


def _candidates(path: Path) -> list[Path]:
    return visible(path) if path.is_dir() else [path]
