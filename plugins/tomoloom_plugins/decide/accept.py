from math import inf, isinf, isnan
from statistics import NormalDist
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from tomoloom import Z_90, Decision, InputError, Outputs, Params, Ruling, Scene, Stage, Value, Verdict, suggestion


class Rule(Params):
    quantity: str
    """A value of an earlier step, such as `porosity_percent`."""
    min: float | None = None
    """The least value that passes."""
    max: float | None = None
    """The greatest value that passes."""

    @field_validator("min", "max", mode="before")
    @classmethod
    def _not_blank(cls, given: Any) -> Any:
        if given is None:
            raise ValueError("it is blank: give the limit, or leave the line out")
        return given

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a rule needs `min`, `max` or both")
        if self.limits[0] > self.limits[1]:
            raise ValueError("`min` is above `max`")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        return -inf if self.min is None else self.min, inf if self.max is None else self.max

    def judge(self, measured: Value) -> Ruling:
        least, most = self.limits
        low, high = measured.ends
        verdict: Verdict = (
            "pass" if least <= low and high <= most else "fail" if high < least or low > most else "review"
        )
        probability = max(1 - _chance_beyond(measured, most, 1) - _chance_beyond(measured, least, -1), 0)
        return Ruling(
            self.quantity, measured, self.min, self.max, verdict, None if isnan(measured.value) else probability
        )


def _chance_beyond(measured: Value, limit: float, side: int) -> float:
    """That the true value is above (side 1) or below (-1) a limit. Each half of the interval is half a normal law."""
    if isinf(limit):
        return 0
    end, past = measured.ends[int(limit > measured.value)], side * (measured.value - limit)
    if limit == measured.value:
        end = measured.ends[side > 0]
    if end == measured.value:
        return float(past > 0)
    # An end may be infinite: the gap to a neighbor that may not be there.
    distance = Z_90 * past / abs(end - measured.value)
    return 0.5 if isnan(distance) else NormalDist().cdf(distance)


class Accept(Stage):
    """Give the verdict: fail if any rule fails, review if an interval straddles a limit, and otherwise pass.

    Of several such steps, the worst counts. A doubt turns pass into review, and one about the scan fail too.
    """

    name = "accept"
    rules: list[Rule] = Field(min_length=1)
    """Each has a `quantity`, and `min`, `max` or both. A value at a limit passes."""
    waive: list[str] = Field(default_factory=list)
    """The names of earlier steps' doubts that you have looked into. They no longer turn the verdict into review."""

    def describe(self, scene: Scene) -> Outputs:
        known = [name for name, fact in scene.facts.items() if isinstance(fact, Value)]
        for name in (rule.quantity for rule in self.rules if rule.quantity not in known):
            if name in scene.retired:
                raise InputError(f"`{name}` no longer holds: {scene.retired[name]}")
            if name.replace("_mm", "_px") in known:
                raise InputError(f"`{name}` needs a pixel size: give geometry.detector.pixel_mm")
            if not scene.open_ended:
                advice = suggestion(name, known) if "defect_count" in known else "Put measure before it."
                raise InputError(f"no earlier step gives `{name}`. {advice}")
        return {"decision": Decision([])}

    def run(self, scene: Scene) -> Outputs:
        rulings = [rule.judge(scene[rule.quantity]) for rule in self.rules]
        return {"decision": Decision(sorted(rulings, key=_urgency), self.waive)}


def _urgency(ruling: Ruling) -> tuple[int, float]:
    """The worst verdict first and, among equals, the value that is furthest past or nearest to its limit."""
    value = ruling.measured.value
    margins = [
        sign * (value - limit) / (abs(limit) or 1)
        for sign, limit in ((1, ruling.min), (-1, ruling.max))
        if limit is not None
    ]
    return ("fail", "review", "pass").index(ruling.verdict), -inf if isnan(value) else min(margins)
