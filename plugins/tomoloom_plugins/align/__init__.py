"""The stage that places the part as designed on the scan."""

from tomoloom import hookimpl
from tomoloom_plugins.align.align import Align


@hookimpl
def tomoloom_components() -> list[type]:
    return [Align]
