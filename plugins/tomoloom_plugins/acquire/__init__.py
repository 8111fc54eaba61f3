"""Stages and readers that bring a scan in, measured or simulated."""

from tomoloom import hookimpl
from tomoloom_plugins.acquire.phantom import Phantom
from tomoloom_plugins.acquire.read import Read
from tomoloom_plugins.acquire.readers.arrays import NumpyReader
from tomoloom_plugins.acquire.readers.hdf5 import Hdf5Reader
from tomoloom_plugins.acquire.scanner import Scanner


@hookimpl
def tomoloom_components() -> list[type]:
    return [Phantom, Scanner, Read, NumpyReader, Hdf5Reader]
