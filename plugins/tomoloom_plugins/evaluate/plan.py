"""The stage `plan`, which chooses among the settings of a simulated scan."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field

from tomoloom import (
    Access,
    Array,
    Case,
    Chart,
    Curve,
    Doubt,
    Findings,
    InputError,
    Note,
    Outputs,
    Reduce,
    Scene,
    Stage,
    Table,
    Value,
    by_setting,
    caption,
    grid_of,
)
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.evaluate import detection, study_report
from tomoloom_plugins.evaluate.study import trial_of

# Plain choices.
_PATCH = 2  # pixels along each side that are averaged, so that noise does not make the least transmission
_AS_GOOD = 1.1  # a size within this factor of the best is no reason to take more views
_THIN_WALL = 6  # voxels: in a thinner wall, the blur of its faces hides flaws
_CURVES = 3  # of the best settings, and as many of the worst
_LENGTH = "true_defect_length_mm"
_ABOUT = (
    "The best setting is first. A size is a flaw's greatest extent, and its interval holds 90%."
    " A setting with an objection comes after all those without."
)


class Plan(Stage):
    """Choose how to scan a part. It ends a sweep over the settings of a mesh `phantom` with flaws, and of `scan`.

    Among the settings that are not ruled out, it takes the one that finds the smallest flaws. It prefers one with
    fewer views if that finds flaws at most a tenth larger.
    """

    name = "plan"
    least_transmission_percent: float = Field(10, ge=0, le=100)
    """A setting is ruled out if its darkest ray has less transmission than this."""
    most_false_calls: float = Field(0.5, ge=0)
    """A setting is ruled out if it has more false findings in a scan than this, or any doubt."""

    def access(self) -> Access:
        return Reduce("angle")

    def describe(self, scene: Scene) -> Outputs:
        if _LENGTH not in scene:
            raise InputError("it needs a mesh with flaws: give phantom a `path` and `flaws`")
        if "defect_count" not in scene:
            raise InputError("it needs the defect table: put measure before it")
        scene.line_integrals()  # refuses counts
        return {"least_transmission_percent": Value()}

    def run(self, data: Array) -> float:
        return float(mean_of_groups(np.exp(-data), min(_PATCH, data.shape[1]), _PATCH).min())

    def combine(self, parts: list[float]) -> Outputs:
        return {"least_transmission_percent": Value(100 * min(parts))}

    def summarize(self, cases: list[Case]) -> Findings:
        settings = [_Setting.of(setting, repeats) for setting, repeats in by_setting(cases)]
        settings.sort(key=lambda setting: (len(setting.objections), setting.size.value, -setting.transmission))
        best = settings[0]
        as_good = [
            setting
            for setting in settings
            if len(setting.objections) == len(best.objections) and setting.size.value <= _AS_GOOD * best.size.value
        ]
        chosen = min(as_good, key=lambda setting: setting.views)
        settings.sort(key=lambda setting: setting is not chosen)
        answer = chosen.answer()
        shown = settings if len(settings) <= 2 * _CURVES else settings[:_CURVES] + settings[-_CURVES:]
        title = "Probability of detection, in the best and the worst settings"
        return {
            "plan": Table("Settings", [setting.row() for setting in settings], _ABOUT, answer),
            "plan_answer": Note(answer),
            "plan_detection": Chart(title, "greatest extent, mm", "share found", [each.curve for each in shown]),
        }


@dataclass(frozen=True)
class _Setting:
    choices: dict[str, Any]
    size: Value
    """From which nine flaws in ten are found."""
    transmission: float
    false_calls: float
    views: int
    voxel_mm: float
    wall_mm: float
    objections: list[str]
    curve: Curve

    @classmethod
    def of(cls, choices: dict[str, Any], cases: list[Case]) -> Self:
        stage: Plan = cases[0].stage
        trials = [trial_of(case, np.ones(case.scene["defect_x_mm"].size), _LENGTH) for case in cases]
        sizes = detection.sizes_in(trials)
        if not len(sizes):
            raise InputError("the part has no pores, cracks, sponge or powder: list some under `flaws` in phantom")
        size = detection.size_found_among(sizes, detection.hits_in(trials) > 0)
        transmission = min(case.scene["least_transmission_percent"].value for case in cases)
        false_calls = detection.false_calls_per_scan(trials, 0)

        objections = []
        if transmission < stage.least_transmission_percent:
            objections.append("too little transmission")
        if false_calls > stage.most_false_calls:
            objections.append("false calls")
        if np.isinf(size.value):
            objections.append("no size that is found 9 times in 10")
        doubts = {name for case in cases for name, fact in case.scene.facts.items() if isinstance(fact, Doubt)}
        objections += [f"the doubt {name}" for name in sorted(doubts)]
        scene = cases[0].scene
        voxel_mm = max(grid_of(scene["labels"]).voxel_mm)
        curve = study_report.by_size(caption(choices) or "all", trials, 0)
        views = scene["geometry"].shape[0]
        wall_mm = scene["true_mean_wall_mm"].value
        return cls(choices, size, transmission, false_calls, views, voxel_mm, wall_mm, objections, curve)

    def row(self) -> dict[str, Any]:
        return {
            **self.choices,
            "a90_mm": self.size,
            "least_transmission_percent": self.transmission,
            "false_calls_per_scan": self.false_calls,
            "objections": ", ".join(self.objections),
        }

    def answer(self) -> str:
        how = ", ".join(_phrase(axis, label) for axis, label in self.choices.items()) or "these settings"
        if self.objections:
            sentences = [f"No setting serves. The best is {how}, which has {' and '.join(self.objections)}."]
        else:
            sentences = [f"Scan with {how}."]
        sentences.append(f"The least transmission is {self.transmission:.2g}%.")
        if np.isfinite(self.size.value):
            found = f"In voxels of {self.voxel_mm:.2g} mm, 9 in 10 flaws of {self.size.value:.3g} mm are found"
            _, surely = self.size.ends
            sure = f"of {surely:.3g} mm with 95% confidence" if np.isfinite(surely) else "more flaws would confirm it"
            sentences.append(f"{found}, and {sure}.")
        if (wall := self.wall_mm / self.voxel_mm) < _THIN_WALL:
            sentences.append(f"The walls are only {wall:.2g} voxels thick, so try a larger `size` in phantom.")
        return " ".join(sentences)


def _phrase(axis: str, label: Any) -> str:
    """A choice of the sweep in words. Lists and mappings come as their text."""
    items = str(label).strip("[]{}")
    if axis.endswith("spectrum.kvp"):
        return f"{label} kV"
    if axis.endswith("spectrum.filters_mm"):
        layers = [f"{mm} mm {material}" for material, mm in re.findall(r"([^:, ][^:,]*): ([^,]+)", items)]
        return f"a filter of {' and '.join(layers)}" if layers else "no filter"
    if axis.endswith("turn_deg") and label != "random":
        turns = [f"{angle}° about {dim}" for angle, dim in zip(items.split(", "), "xyz", strict=True) if float(angle)]
        return f"the part turned by {' and then '.join(turns)}" if turns else "the part as it is drawn"
    if axis.endswith("angles_deg.count"):
        return f"{label} views"
    return caption({axis: label})
