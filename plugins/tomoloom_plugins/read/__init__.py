"""The stage `read`, and a reader for each file format.

A reader never makes up a missing value. A missing view, slice distance or linked file is an error. If a field in a file
changes the geometry or the values, the reader either applies it or names it in an error or a doubt.

A truncated or empty file, an image of another size, a missing flat and an unknown format are refused before any work,
and the message starts with the file at fault. Three faults show only while the pixels are read: a truncated compressed
stream, damage within the pixels, and an image of another size whose file is not among the four shortest or longest in
its folder.

**Text.** A text file is decoded by its byte-order mark if it has one, as UTF-16 from PowerShell does. Otherwise it is
read as UTF-8, or failing that as Windows-1252. Angle lists and scanners' files may have Windows line ends, decimal
commas, exponents, titles and comments. An angle list has one number on each line (perhaps after its index), or all
numbers on one line, or a column headed `angle` or `theta` (perhaps with a row of units). A value that could mean two
things, such as `58,500` among numbers with decimal points, is an error.

**Arrays by name.** In NumPy, HDF5 and MATLAB files, the projections are the array that `dataset` names. Without that
parameter they are the array called `data`, `projections`, `sinogram`, `image` or `volume`, or else the only stack of
images. In the same group, `flat`, `flats`, `white` or `data_white` are the flats, and `dark`, `darks` or `data_dark`
the darks. A list with a name such as `angles_deg`, `theta` or `anglesRad` gives the angles. The views run along the
first axis (in MATLAB, the last), unless exactly one other axis is as long as the list of angles.

**Laboratory scanners.** You can give the folder in place of the `.xtekct`, SkyScan `.log`, `.pca` or `.txrm` file in
it. If it holds several copies of the metadata, the one with the shortest name is read. In tomoloom, rows rise along +z,
and columns rise to the right as seen from the source. If a scanner stores them the other way, its reader reverses them,
also in flats and darks that you give. So `geometry.center` and all other row and column numbers refer to the reversed
images. The scanner's white level takes the place of a flat. If the scanner records a shift for each view, the geometry
moves the detector by it, and no image is resampled. The exception is a parallel beam's shift along the axis, which is
interpolated linearly.

The details that a file gives about the scan go into the summary's `about`, under the names `part`, `operator`,
`scanner`, `scanned`, `voltage_kv`, `current_ua`, `exposure_ms` and `filter`.

**Volumes.** A volume becomes the variable `image`. `geometry.grid.voxel_mm` gives or overrides its voxel size. A stack
of images that could be a scan or a volume is read as a volume if you give `values: image`, or if the voxel size is all
the geometry that you give. If you give angles, a volume whose values have no unit is read as projections. A compressed
file can only be decoded from its start. So if its slices are stored in descending order or along another axis than z,
it is decoded several times when `--memory` is tight.

**Position and handedness.** No volume is mirrored or resampled. Of its three axes, the one closest to the x of its
file's coordinate system becomes x, and likewise for y and z. Its coordinates are positions in that system, measured
along its own axes. Regions and the positions of defects use the same coordinates, and `geometry.grid.center_mm` shifts
them.

| File | x, y and z point to | Coordinates |
|---|---|---|
| DICOM, MetaImage, NRRD in LPS | The left, the back and the head | The file's |
| NIfTI, NRRD in RAS | The right, the front and the head | The file's |
| OME-Zarr, xarray, `.vgi`, ImageJ with an origin | As stored | The file's |
| Any other | As stored: the first row is the lowest y | Centered on 0 |

**Addresses.** `path`, `flats` and `darks`, the `path` of `export`, and the scan of `tomoloom reconstruct` and `inspect`
may be an `s3://`, `https://` or `http://` address. No other parameter takes one, and neither do patterns, `watch` or
`--out`. Only the server that you name is contacted.

- `s3://` reads and exports every format. It finds credentials where the AWS command line does, such as in
  `AWS_ACCESS_KEY_ID`, `~/.aws` or `AWS_PROFILE`. Without credentials, the bucket must be public. For your own server,
  set `AWS_ENDPOINT_URL`, and `AWS_CA_BUNDLE` for its certificate. To use an EC2 machine's role, set
  `AWS_EC2_METADATA_DISABLED=false`.
- `https://` reads one file, and any files that this names, as HDF5 links and a `.vgi` do. HTTP cannot list a folder, so
  folders, Zarr stores and scanners' metadata files are refused, and you must give `flats` yourself. An export that
  consists of files, not of a folder, is sent by PUT. Credentials come from `~/.netrc`, `user:password@` or a signed
  query, and a certificate from `REQUESTS_CA_BUNDLE`. A redirect to another server is refused, and the message gives its
  address.
- The whole scan is downloaded once, also for `check` and `--preview`. It comes in ranges of 8 MiB, eight at a time. A
  request that fails is tried up to six times, with 13 s of pauses in all. Each run asks for the files' versions (the
  ETag, or else the date and size), and downloads only the files that have changed.
- The copies are kept in `~/.cache/tomoloom/downloads` or in `$TOMOLOOM_DOWNLOADS`, where only their owner can read
  them. Each new download removes the copies that no running process uses. A sweep keeps all its scans on disk at once.
- Results and messages show an address without its `user:password@` and its query. To run such a result again, give the
  address with `--set`, or write `path: $SCAN` in the first place. An address that could be of DICOM files may name a
  patient, so a sweep labels it with the word `address` and a code.
"""

from tomoloom import hookimpl
from tomoloom_plugins.read.dicom.reader import DicomReader
from tomoloom_plugins.read.hdf5.reader import Hdf5Reader
from tomoloom_plugins.read.images.reader import PictureReader, TiffReader
from tomoloom_plugins.read.matlab import MatlabReader
from tomoloom_plugins.read.numpy_files import NumpyReader
from tomoloom_plugins.read.read import Read
from tomoloom_plugins.read.scanners.bruker import BrukerReader
from tomoloom_plugins.read.scanners.nikon import NikonReader
from tomoloom_plugins.read.scanners.nrecon import NReconReader
from tomoloom_plugins.read.scanners.waygate import WaygateReader
from tomoloom_plugins.read.scanners.zeiss import ZeissReader
from tomoloom_plugins.read.volumes.metaimage import MetaImageReader
from tomoloom_plugins.read.volumes.nifti import NiftiReader
from tomoloom_plugins.read.volumes.nrrd_files import NrrdReader
from tomoloom_plugins.read.volumes.raw import RawReader
from tomoloom_plugins.read.volumes.vgi import VgiReader
from tomoloom_plugins.read.volumes.zarr_store import ZarrReader


@hookimpl
def tomoloom_components() -> list[type]:
    stacks = [NumpyReader, Hdf5Reader, MatlabReader, TiffReader, PictureReader, RawReader]
    scanners = [NikonReader, BrukerReader, WaygateReader, ZeissReader]
    volumes = [VgiReader, NReconReader, DicomReader, NiftiReader, NrrdReader, MetaImageReader, ZarrReader]
    return [Read, *stacks, *scanners, *volumes]
