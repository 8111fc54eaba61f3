"""Stages that make an object, and scan it."""

from tomoloom import hookimpl
from tomoloom_plugins.simulate.lesions import Lesions
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner


@hookimpl
def tomoloom_components() -> list[type]:
    return [Phantom, Lesions, Scanner]
