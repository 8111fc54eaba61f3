"""The stage that turns an image and its labels into defects and values."""

from tomoloom import hookimpl
from tomoloom_plugins.measure.measure import Measure


@hookimpl
def tomoloom_components() -> list[type]:
    return [Measure]
