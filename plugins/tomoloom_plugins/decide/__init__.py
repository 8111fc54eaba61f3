"""Stages that turn labels into numbers, and numbers into a verdict."""

from tomoloom import hookimpl
from tomoloom_plugins.decide.accept import Accept
from tomoloom_plugins.decide.classify import Classify
from tomoloom_plugins.decide.compare import Compare
from tomoloom_plugins.decide.measure import Measure
from tomoloom_plugins.decide.study import Study


@hookimpl
def tomoloom_components() -> list[type]:
    return [Measure, Classify, Accept, Compare, Study]
