"""Stages that score a result against the truth."""

from tomoloom import hookimpl
from tomoloom_plugins.evaluate.compare import Compare
from tomoloom_plugins.evaluate.plan import Plan
from tomoloom_plugins.evaluate.study import Study


@hookimpl
def tomoloom_components() -> list[type]:
    return [Compare, Study, Plan]
