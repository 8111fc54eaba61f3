"""Stages that turn projections into an image."""

from tomoloom import hookimpl
from tomoloom_plugins.reconstruct.fbp import Fbp


@hookimpl
def tomoloom_components() -> list[type]:
    return [Fbp]
