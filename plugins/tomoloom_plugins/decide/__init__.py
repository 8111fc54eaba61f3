"""Stages that turn defects and values into classes and a verdict."""

from tomoloom import hookimpl
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.decide.classify import Classify


@hookimpl
def tomoloom_components() -> list[type]:
    return [Classify, Accept]
