"""The stage `read`, and its readers."""

from tomoloom import hookimpl
from tomoloom_plugins.read.arrays import NumpyReader
from tomoloom_plugins.read.hdf5.reader import Hdf5Reader
from tomoloom_plugins.read.read import Read
from tomoloom_plugins.read.scanners.bruker import BrukerReader
from tomoloom_plugins.read.scanners.heltomo import HelTomoReader
from tomoloom_plugins.read.scanners.nikon import NikonReader
from tomoloom_plugins.read.scanners.waygate import WaygateReader
from tomoloom_plugins.read.scanners.zeiss import ZeissReader
from tomoloom_plugins.read.tiff.reader import TiffReader
from tomoloom_plugins.read.volumes.dicom import DicomReader
from tomoloom_plugins.read.volumes.nifti import NiftiReader
from tomoloom_plugins.read.volumes.zarr_store import ZarrReader


@hookimpl
def tomoloom_components() -> list[type]:
    stacks = [NumpyReader, Hdf5Reader, TiffReader]
    scanners = [NikonReader, BrukerReader, WaygateReader, ZeissReader, HelTomoReader]
    volumes = [DicomReader, NiftiReader, ZarrReader]
    return [Read, *stacks, *scanners, *volumes]
