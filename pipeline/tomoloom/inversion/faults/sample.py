"""The checks that every step which reconstructs, or relies on a reconstruction, can make of a scan."""

from functools import cached_property

from tomoloom.inversion.faults.axis import axis_doubts, roll_doubts
from tomoloom.inversion.faults.coverage import angle_doubts, slices_bytes, truncation_doubts, wedge_doubts
from tomoloom.inversion.faults.runs import Run, runs_bytes, sampled_runs
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.facts import Doubt
from tomoloom.plugin.scene import Scene

_SPOIL_VIEWS = ("not_finite", "dark_views", "blank_views", "repeated_views", "horizontal_axis")
_SPOIL_AGREEMENT = (*_SPOIL_VIEWS, "leaning_axis", "rolled_axis")


class ScanSample:
    """Runs of consecutive views of a scene's line integrals, and the doubts that they raise.

    It gives no doubt that an earlier step has raised, and none that such a doubt explains.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._data = scene["data"].variable
        self._geometry = scene["geometry"]

    @staticmethod
    def memory(geometry: Geometry) -> int:
        """The bytes that it takes, for `Stage.memory`."""
        return runs_bytes(geometry) + slices_bytes(geometry)

    @cached_property
    def runs(self) -> list[Run]:
        """Each has `angles`, and the sums `by_row` and `by_column`, with one line for each of its `views`."""
        return sampled_runs(self._data, self._geometry)

    def doubts(self) -> dict[str, Doubt]:
        """About the axis, the angles, and a part that the detector cuts off."""
        about_angles = angle_doubts(self.runs, self._geometry)
        if not (about_angles or self._has_any(_SPOIL_VIEWS, {})):
            about_angles = wedge_doubts(self.runs, self._geometry)
        doubts = self.axis_doubts() | about_angles
        if not self._has_any(_SPOIL_VIEWS, doubts):
            doubts |= truncation_doubts(self._data, self.runs, self._geometry)
        if not (doubts or self.explains_disagreement(doubts)):
            doubts |= roll_doubts(self.runs, self._geometry)
        return self.not_yet_raised(doubts)

    def is_truncated(self) -> bool:
        """Whether the detector's edge cuts the part, and not only its fixture."""
        return bool(truncation_doubts(self._data, self.runs, self._geometry))

    def axis_doubts(self) -> dict[str, Doubt]:
        """Whether it is horizontal, or leans toward the source."""
        if self._has_any((*_SPOIL_AGREEMENT, "saturated"), {}):
            return {}
        return axis_doubts(self.runs, self._geometry)

    def causes(self, doubts: dict[str, Doubt]) -> str:
        """The texts of these and of the earlier doubts about the scan, for a refusal to name."""
        facts = {**self._scene.facts, **doubts}.values()
        return " ".join(fact.text for fact in facts if isinstance(fact, Doubt) and fact.about == "scan")

    def explains_disagreement(self, doubts: dict[str, Doubt]) -> bool:
        """Whether one of these or of the earlier doubts makes views disagree, so that they can show no other fault."""
        return self._has_any(_SPOIL_AGREEMENT, doubts)

    def not_yet_raised(self, doubts: dict[str, Doubt]) -> dict[str, Doubt]:
        """Nor is a scan doubted as truncated that was reconstructed as an interior one."""
        answered = {"truncated"} if "interior" in self._scene else set()
        return {name: doubt for name, doubt in doubts.items() if not (self._has_any((name,), {}) or name in answered)}

    def _has_any(self, names: tuple[str, ...], doubts: dict[str, Doubt]) -> bool:
        """A doubt that was retired with its image still counts toward the verdict."""
        return any(name in doubts or name in self._scene or name in self._scene.retired for name in names)
