"""Stages that turn an image into labels."""

from tomoloom import hookimpl
from tomoloom_plugins.segment.threshold import Threshold


@hookimpl
def tomoloom_components() -> list[type]:
    return [Threshold]
