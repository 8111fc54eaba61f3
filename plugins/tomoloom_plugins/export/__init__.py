"""Stages that write standard files."""

from tomoloom import hookimpl
from tomoloom_plugins.export.export import Export


@hookimpl
def tomoloom_components() -> list[type]:
    return [Export]
