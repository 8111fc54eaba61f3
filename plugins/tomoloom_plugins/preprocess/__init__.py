"""Stages that prepare projections for reconstruction."""

from tomoloom import hookimpl
from tomoloom_plugins.preprocess.find_center import FindCenter
from tomoloom_plugins.preprocess.normalize import Normalize


@hookimpl
def tomoloom_components() -> list[type]:
    return [Normalize, FindCenter]
