"""The stage that turns an image and its labels into defects and values."""

from tomoloom import hookimpl
from tomoloom_plugins.measure.measure import Measure
from tomoloom_plugins.measure.samples.network import PoreNetwork
from tomoloom_plugins.measure.samples.thickness import LocalThickness


@hookimpl
def tomoloom_components() -> list[type]:
    return [Measure, LocalThickness, PoreNetwork]
