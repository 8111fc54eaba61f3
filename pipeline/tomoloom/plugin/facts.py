"""The small results of a stage. They are kept as JSON beside its arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from tomoloom.operators.geometry import Geometry, Grid

Verdict = Literal["pass", "fail", "review"]
WORST_FIRST: tuple[Verdict, ...] = ("fail", "review", "pass")
Z_90 = 1.6448536  # standard errors from the middle of a 90% interval to its end


@dataclass(frozen=True)
class Value:
    """A number for the summary and for rules. `low` and `high` bound a 90% interval."""

    value: float = float("nan")
    low: float | None = None
    high: float | None = None
    kind: Literal["value"] = field(default="value", repr=False)

    @property
    def ends(self) -> tuple[float, float]:
        return self.value if self.low is None else self.low, self.value if self.high is None else self.high


@dataclass(frozen=True)
class Tally(Value):
    """A count that is added up over the blocks."""

    kind: Literal["tally"] = field(default="tally", repr=False)  # type: ignore[assignment]


@dataclass(frozen=True)
class Note:
    """Something that the reader of the report should know."""

    text: str
    kind: Literal["note"] = field(default="note", repr=False)


@dataclass(frozen=True)
class Plot:
    """A curve for the report, with upright lines at `marks`."""

    title: str
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    marks: list[float] = field(default_factory=list)
    kind: Literal["plot"] = field(default="plot", repr=False)


@dataclass(frozen=True)
class Ruling:
    quantity: str
    measured: Value
    min: float | None
    max: float | None
    verdict: Verdict
    probability: float | None = None
    """That the rule holds."""

    def __str__(self) -> str:
        limits = [
            f"{word} {limit:g}" for word, limit in (("at least", self.min), ("at most", self.max)) if limit is not None
        ]
        return f"{self.quantity} is {self.measured.value:.4g}; it must be {' and '.join(limits)}"


@dataclass(frozen=True)
class Decision:
    """All rules, the one that decided first."""

    rulings: list[Ruling]
    kind: Literal["decision"] = field(default="decision", repr=False)

    @property
    def verdict(self) -> Verdict:
        return self.rulings[0].verdict


def joint_decision(facts: Iterable[Any]) -> Decision | None:
    """All the decisions among the facts as one. The worst counts."""
    rulings = [ruling for fact in facts if isinstance(fact, Decision) for ruling in fact.rulings]
    rulings.sort(key=lambda ruling: WORST_FIRST.index(ruling.verdict))
    return Decision(rulings) if rulings else None


@dataclass(frozen=True)
class Model:
    """A registered `ForwardModel`, which stands where CT has its geometry."""

    name: str
    version: int
    parameters: dict[str, Any]
    grid: Grid
    unit: str
    """Of the grid: mm or pixel."""
    caption: str
    kind: Literal["model"] = field(default="model", repr=False)


Fact = Value | Tally | Note | Plot | Decision | Geometry | Model
Facts = dict[str, Annotated[Fact, Field(discriminator="kind")]]
FACTS_JSON: TypeAdapter[Facts] = TypeAdapter(Facts, config=ConfigDict(ser_json_inf_nan="constants"))


def merged(parts: list[Facts]) -> Facts:
    """The facts of all blocks: tallies add up, and otherwise the last one counts."""
    facts: Facts = {}
    for name, fact in (item for part in parts for item in part.items()):
        before = facts.get(name)
        both_count = isinstance(fact, Tally) and isinstance(before, Tally)
        facts[name] = Tally(before.value + fact.value) if both_count else fact  # type: ignore[union-attr]
    return facts
