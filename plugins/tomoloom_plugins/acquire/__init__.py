"""Stages and readers that bring a scan in, measured or simulated."""

from tomoloom import hookimpl
from tomoloom_plugins.acquire.lesions import Lesions
from tomoloom_plugins.acquire.phantom import Phantom
from tomoloom_plugins.acquire.read import Read
from tomoloom_plugins.acquire.readers.arrays import NumpyReader
from tomoloom_plugins.acquire.readers.bruker import BrukerReader
from tomoloom_plugins.acquire.readers.dicom import DicomReader
from tomoloom_plugins.acquire.readers.hdf5 import Hdf5Reader
from tomoloom_plugins.acquire.readers.heltomo import HelTomoReader
from tomoloom_plugins.acquire.readers.nifti import NiftiReader
from tomoloom_plugins.acquire.readers.nikon import NikonReader
from tomoloom_plugins.acquire.readers.tiff import TiffReader
from tomoloom_plugins.acquire.readers.waygate import WaygateReader
from tomoloom_plugins.acquire.readers.zarr_store import ZarrReader
from tomoloom_plugins.acquire.readers.zeiss import ZeissReader
from tomoloom_plugins.acquire.scanner import Scanner


@hookimpl
def tomoloom_components() -> list[type]:
    stacks = [NumpyReader, Hdf5Reader, TiffReader]
    scanners = [NikonReader, BrukerReader, WaygateReader, ZeissReader, HelTomoReader]
    volumes = [DicomReader, NiftiReader, ZarrReader]
    return [Phantom, Lesions, Scanner, Read, *stacks, *scanners, *volumes]
