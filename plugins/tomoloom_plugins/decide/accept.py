from dataclasses import replace
from math import inf, isinf, isnan
from statistics import NormalDist
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from tomoloom import (
    Z_90,
    Decision,
    Doubt,
    InputError,
    Outputs,
    Params,
    Ruling,
    Scene,
    Stage,
    Value,
    Verdict,
    suggestion,
)

_WORST_FIRST = ("fail", "review", "pass")
_OF_A_DRAWING = ("area_porosity_percent", "size_to_wall_percent", "largest_nest_mm", "nest_count")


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
        verdict: Verdict = "review"
        if least <= low and high <= most:
            verdict = "pass"
        elif high < least or low > most:
            verdict = "fail"
        probability = None
        if not isnan(measured.value):
            probability = max(1 - _chance_beyond(measured, most, 1) - _chance_beyond(measured, least, -1), 0)
        return Ruling(self.quantity, measured, self.min, self.max, verdict, probability)

    def judge_in(self, scene: Scene) -> Ruling:
        """Each body that has the quantity is held to the limits, and the worst counts."""
        bodies = scene["bodies"].bodies if scene.came_with("bodies", self.quantity) else []
        rulings = [self.judge(body.values[self.quantity]) for body in bodies if self.quantity in body.values]
        if not rulings:
            return self.judge(scene[self.quantity])
        worst = min(rulings, key=_urgency)
        number = rulings.index(worst) + 1 if len(rulings) > 1 else None
        return replace(worst, of_bodies=[ruling.verdict for ruling in rulings], body=number)


def _chance_beyond(measured: Value, limit: float, side: int) -> float:
    """That the true value is above (side 1) or below (-1) a limit. Each half of the interval is half a normal law."""
    if isinf(limit):
        return 0
    low, high = measured.ends
    limit_is_above = limit > measured.value or (limit == measured.value and side > 0)
    end = high if limit_is_above else low
    past = side * (measured.value - limit)
    if end == measured.value:
        return float(past > 0)
    distance = Z_90 * past / abs(end - measured.value)
    return 0.5 if isnan(distance) else NormalDist().cdf(distance)  # the gap to a neighbor may be infinite


class Accept(Stage):
    """Give the verdict: fail if any rule fails, review if an interval straddles a limit, and otherwise pass.

    If there are several such steps, the worst verdict counts. Any doubt turns pass into review. A doubt about the
    scan also turns fail into review.

    ```yaml
    - measure: {ignore_below_mm: 0.2}
    - accept:
        rules:
          - {quantity: porosity_percent, max: 1.0}
          - {quantity: largest_diameter_mm, max: 0.8}
          - {quantity: smallest_depth_mm, min: 0.5}
    ```

    A value that is not a number goes to `review`. The probability that a rule holds takes each half of the interval as
    half a normal law. So a rule with one limit passes from 95%, and fails under 5%.

    A rule on `porosity_percent` does not count open void. If the part would fail with that counted, there is the doubt
    `open_void`. Add a rule on `total_porosity_percent` or `open_porosity_percent` to say what you mean.

    Each separate part in a scan is judged on its own. A rule on the whole scan or on a region does not say which part
    is at fault, so its `fail` sends each part to `review`.
    """

    name = "accept"
    rules: list[Rule] = Field(min_length=1)
    """The limits. Each has a `quantity`, and `min`, `max` or both. A value at a limit passes."""
    waive: list[str] = Field(default_factory=list)
    """The names of doubts that you have looked into. They no longer turn the verdict into review."""

    def describe(self, scene: Scene) -> Outputs:
        known = [name for name, fact in scene.facts.items() if isinstance(fact, Value)]
        for name in (rule.quantity for rule in self.rules if rule.quantity not in known):
            if name in scene.retired:
                raise InputError(f"`{name}` no longer holds: {scene.retired[name]}")
            if name.replace("_mm", "_px") in known:
                raise InputError(f"`{name}` needs a pixel size: give geometry.detector.pixel_mm")
            if name.endswith(_OF_A_DRAWING) and "nest_count" not in known and not scene.open_ended:
                raise InputError(f"`{name}` needs `measure: {{drawing: {{}}}}`")
            if not scene.open_ended:
                advice = suggestion(name, known) if "defect_count" in known else "Put measure before it."
                raise InputError(f"no earlier step gives `{name}`. {advice}")
        return {"decision": Decision([])}

    def run(self, scene: Scene) -> Outputs:
        rulings = sorted((rule.judge_in(scene) for rule in self.rules), key=_urgency)
        doubts = self._open_void(scene) | self._edited_labels(scene) | self._off_nominal(scene)
        return {"decision": Decision(rulings, self.waive), **doubts}

    def _edited_labels(self, scene: Scene) -> Outputs:
        """`measure` keeps to labels that were edited, so a rule could pass a part with a crack that they lack."""
        is_of_part = any(scene.came_with("bodies", rule.quantity) for rule in self.rules)
        if not (is_of_part and scene.is_made_from("labels", "image") and "labels" in scene.origins["labels"].sources):
            return {}
        text = (
            f"Step `{scene.origins['labels'].step}` edited the labels, so `measure` sought no hairline cracks, sponge,"
            " powder or inclusions, and did not check which material is the part. Measure before that step:"
            " `ignore_below_mm` leaves out small pores."
        )
        return {"edited_labels": Doubt(text)}

    def _off_nominal(self, scene: Scene) -> Outputs:
        """Rules on pores must not pass a part of the wrong shape."""
        ruled = {rule.quantity for rule in self.rules if rule.max is not None}
        if "mismatch_count" not in scene or ruled & {"mismatch_count", "largest_deviation_mm"}:
            return {}
        if not scene["mismatch_count"].ends[1]:
            return {}
        text = (
            f"Material is missing or extra by up to {scene['largest_deviation_mm'].value:.3g} mm. If that is"
            " allowed, give `align` a wider `tolerance_mm`, or add a rule on `largest_deviation_mm`."
        )
        return {"off_nominal": Doubt(text)}

    def _open_void(self, scene: Scene) -> Outputs:
        """A rule on the closed porosity must not pass what only the open void keeps within it."""
        ruled = {rule.quantity for rule in self.rules}
        for rule in self.rules:
            place, found, _ = rule.quantity.partition("porosity_percent")
            total, opened = (f"{place}{kind}_porosity_percent" for kind in ("total", "open"))
            if not found or total not in scene or ruled & {total, opened} or rule.max is None:
                continue
            if scene[rule.quantity].value <= rule.max < scene[total].value:
                text = (
                    f"{scene[opened].value:.3g}% of the part is open void, which `{rule.quantity}` does not count."
                    f" Add a rule on `{total}` or `{opened}`."
                )
                return {"open_void": Doubt(text)}
        return {}


def _urgency(ruling: Ruling) -> tuple[int, float]:
    """The worst verdict first and, among equals, the value that is furthest past or nearest to its limit."""
    value = ruling.measured.value
    margins = [
        sign * (value - limit) / (abs(limit) or 1)
        for sign, limit in ((1, ruling.min), (-1, ruling.max))
        if limit is not None
    ]
    return _WORST_FIRST.index(ruling.verdict), -inf if isnan(value) else min(margins)
