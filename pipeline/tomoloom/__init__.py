"""From a CT scan to a decision: acquire, reconstruct, segment, decide.

Names are imported when first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tomoloom.engine.facts import Note as Note
    from tomoloom.engine.facts import Tally as Tally
    from tomoloom.engine.facts import Value as Value
    from tomoloom.engine.findings import Case as Case
    from tomoloom.engine.findings import Chart as Chart
    from tomoloom.engine.findings import Curve as Curve
    from tomoloom.engine.findings import Findings as Findings
    from tomoloom.engine.findings import Table as Table
    from tomoloom.engine.findings import by_setting as by_setting
    from tomoloom.engine.model import ForwardModel as ForwardModel
    from tomoloom.engine.model import Unknowns as Unknowns
    from tomoloom.engine.reader import Reader as Reader
    from tomoloom.engine.reader import Scan as Scan
    from tomoloom.engine.reader import Volume as Volume
    from tomoloom.engine.registry import hookimpl as hookimpl
    from tomoloom.engine.registry import register as register
    from tomoloom.engine.result import open_result as open_result
    from tomoloom.engine.scene import Outputs as Outputs
    from tomoloom.engine.scene import Scene as Scene
    from tomoloom.engine.stage import Access as Access
    from tomoloom.engine.stage import Blocks as Blocks
    from tomoloom.engine.stage import Reduce as Reduce
    from tomoloom.engine.stage import Stage as Stage
    from tomoloom.engine.stage import Whole as Whole
    from tomoloom.operators.base import Array as Array
    from tomoloom.operators.base import InputError as InputError
    from tomoloom.operators.base import Operator as Operator
    from tomoloom.operators.geometry import Geometry as Geometry
    from tomoloom.prior import Domain as Domain
    from tomoloom.prior import Prior as Prior
    from tomoloom.runner import projector as projector
    from tomoloom.runner import run as run

_HOMES = {
    "engine.facts": ["Note", "Tally", "Value"],
    "engine.findings": ["Case", "Chart", "Curve", "Findings", "Table", "by_setting"],
    "engine.model": ["ForwardModel", "Unknowns"],
    "engine.reader": ["Reader", "Scan", "Volume"],
    "engine.registry": ["hookimpl", "register"],
    "engine.result": ["open_result"],
    "engine.scene": ["Outputs", "Scene"],
    "engine.stage": ["Access", "Blocks", "Reduce", "Stage", "Whole"],
    "operators.base": ["Array", "InputError", "Operator"],
    "operators.geometry": ["Geometry"],
    "prior": ["Domain", "Prior"],
    "runner": ["projector", "run"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"tomoloom.{module}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("tomoloom")
    raise AttributeError(f"module 'tomoloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
