"""How the decisions and the doubts of all steps come to one verdict."""

from dataclasses import dataclass, replace
from typing import Any, Self

from tomoloom.execution.outcome import Outcome, branch_to
from tomoloom.plugin.facts import WORST_FIRST, Decision, Doubt, Ruling, Verdict
from tomoloom.results.wording import all_met, sentence

_PREVIEW = "This is a preview of a few central slices. Its values and its verdict do not hold for the whole part."


@dataclass(frozen=True)
class RaisedDoubt:
    name: str
    step: str
    doubt: Doubt

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "step": self.step, "text": self.doubt.text, "about": self.doubt.about}


@dataclass(frozen=True)
class Judgment:
    rulings: list[Ruling]
    """Of all decisions, on every branch, the worst first."""
    doubts: list[RaisedDoubt]
    """Those about the scan come first, since they may explain the others."""
    waived: list[RaisedDoubt]

    @classmethod
    def of(cls, outcomes: list[Outcome], is_preview: bool = False) -> Self:
        rulings = []
        waivers = set()
        for outcome in outcomes:
            for decision in (fact for fact in outcome.facts.values() if isinstance(fact, Decision)):
                rulings += decision.rulings
                earlier = [before.step.id for before in branch_to(outcome, outcomes)]
                waivers |= {(name, id) for name in decision.waived for id in earlier}
        rulings.sort(key=lambda ruling: WORST_FIRST.index(ruling.verdict))

        raised = [
            RaisedDoubt(name, outcome.step.id, fact)
            for outcome in outcomes
            for name, fact in outcome.facts.items()
            if isinstance(fact, Doubt)
        ]
        waived = [item for item in raised if (item.name, item.step) in waivers]
        doubts = [item for item in raised if item not in waived]
        if is_preview:
            doubts.insert(0, RaisedDoubt("preview", outcomes[0].step.id, Doubt(_PREVIEW)))
        doubts.sort(key=lambda item: item.doubt.about != "scan")
        return cls(rulings, doubts, waived)

    @property
    def verdict(self) -> Verdict | None:
        if not self.rulings:
            return None
        return "review" if self._doubts_decide else self.rulings[0].verdict

    @property
    def reason(self) -> str | None:
        """The doubt that decides, if one does, and every rule that is not met. The last full stop is left off."""
        if not self.rulings:
            return None
        sentences = [sentence(ruling) for ruling in self.rulings if ruling.verdict != "pass"]
        if self._doubts_decide:
            sentences.insert(0, self.doubts[0].doubt.text.removesuffix("."))
        return ". ".join(sentences) or all_met(self.rulings)

    def on_body(self, index: int, count: int) -> Self:
        """The judgment of one of so many bodies. A rule on the whole scan does not say which of several is at fault."""
        rulings = []
        for ruling in self.rulings:
            verdict = ruling.verdict
            if len(ruling.of_bodies) == count:
                verdict = ruling.of_bodies[index]
            elif count > 1 and verdict == "fail":
                verdict = "review"
            rulings.append(replace(ruling, verdict=verdict))
        return replace(self, rulings=sorted(rulings, key=lambda ruling: WORST_FIRST.index(ruling.verdict)))

    @property
    def _doubts_decide(self) -> bool:
        if self.rulings[0].verdict == "fail":
            return any(item.doubt.about == "scan" for item in self.doubts)
        return bool(self.doubts)
