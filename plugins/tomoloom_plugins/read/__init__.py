"""The stage `read`, and its readers."""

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
