"""The stage `read`, and a reader for each file format.

Nothing is made up. A missing view, slice distance or linked file is an error. A field that changes the geometry or the
values is applied, or else it is named in an error or a doubt.

A truncated or empty file, an image of another size, a missing flat and an unknown format are refused before any work,
and the message starts with the file at fault. Three faults show only while reading: a truncated compressed stream,
damage within the pixels, and an odd image whose file is not among its folder's four shortest or longest.

**Text.** All text is decoded by its byte-order mark, as with UTF-16 from PowerShell, or else as UTF-8, or else as
Windows-1252. Angle lists and scanners' files may have Windows line ends, decimal commas, exponents, titles and
comments. An angle list has one number a line (perhaps after its index), or all numbers on one line, or a column headed
`angle` or `theta`. A value that could mean two things, such as `58,500` among decimal points, is an error.

**Arrays by name.** In NumPy, HDF5 and MATLAB files, the projections are the array that `dataset` names, or one called
`data`, `projections`, `sinogram`, `image` or `volume`, or else the only stack of images. In the same group, `flat`,
`flats`, `white` or `data_white` are the flats, and `dark`, `darks` or `data_dark` the darks. A list named like
`angles_deg`, `theta` or `anglesRad` gives the angles. If just one axis is as long as that list, it counts the views.

**Laboratory scanners.** A folder with one `.xtekct`, SkyScan `.log`, `.pca` or `.txrm` stands for that file. Of several
copies, the one with the shortest name is read. Rows rise along +z, and columns rise to the right as seen from the
source. A reader reverses those that its scanner stores the other way, in given flats and darks too, and
`geometry.center` counts in the reversed images. A white level stands in for the flat. Shifts of each view move the
detector in the geometry, so no image is resampled, except that a parallel beam's shift along the axis is interpolated
linearly.

**Volumes.** A volume becomes `image`. `geometry.grid.voxel_mm` gives or overrides its voxel size. A stack that might be
a scan is read as a volume if you give only that, or `values: image`. Given angles, a volume without a unit is read as
projections. A compressed file can be decoded only forward, so if its slices descend or lie along another axis than z, a
tight `--memory` has it decoded several times.

**Position and handedness.** No volume is mirrored or resampled. Its x, y and z are those of its own axes that come
nearest to its file's world, and its coordinates are positions in that world. Regions and defects use them too, and
`geometry.grid.center_mm` moves them.

| File | x, y and z point to | Coordinates |
|---|---|---|
| DICOM, MetaImage, NRRD in LPS | The left, the back and the head | The file's |
| NIfTI, NRRD in RAS | The right, the front and the head | The file's |
| OME-Zarr, xarray, `.vgi`, ImageJ with an origin | As stored | The file's |
| Any other | As stored: the first row is the lowest y | Centered on 0 |

**Addresses.** `path`, `flats` and `darks`, the `path` of `export`, and the scan of `tomoloom reconstruct` and `inspect`
may be an `s3://`, `https://` or `http://` address. No other parameter takes one, and neither do patterns, `watch` or
`--out`.

- `s3://` reads and exports every format. Credentials come from where the AWS command line has them, such as
  `AWS_ACCESS_KEY_ID`, `~/.aws` or `AWS_PROFILE`. With none, the bucket must be public. For your own server, set
  `AWS_ENDPOINT_URL`, and `AWS_CA_BUNDLE` for its certificate. To use an EC2 machine's role, set
  `AWS_EC2_METADATA_DISABLED=false`.
- `https://` reads one file and those that it names, as HDF5 links and a `.vgi` do. HTTP cannot list a folder, so
  folders, Zarr and scanners' metadata files are refused, and flats must be given. An export that is no folder is sent
  by PUT. Credentials come from `~/.netrc`, `user:password@` or a signed query, and a certificate from
  `REQUESTS_CA_BUNDLE`. A redirect to another server is refused.
- A scan is downloaded once and whole, also for `check` and `--preview`. It comes in ranges of 8 MiB, eight at a time,
  and a request is made up to six times, with 13 s of pauses in all. Each run asks for the files' versions (the ETag, or
  else the date and size), and downloads only those that have changed.
- The copies lie in `~/.cache/tomoloom/downloads` or in `$TOMOLOOM_DOWNLOADS`, where only their owner can read them. A
  new download removes those that no running process uses. A sweep holds all its scans at once.
- Results and messages show an address without its `user:password@` and its query. To run such a result again, give the
  address with `--set`, or write `path: $SCAN` in the first place. In a sweep's labels, an address that could be DICOM
  is `address` and a code.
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
