"""The small results of a stage. They are kept as JSON beside its arrays."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter

from tomoloom.base.text import text_of
from tomoloom.base.types import Array
from tomoloom.operators.geometry import Geometry, Grid

Verdict = Literal["pass", "fail", "review"]
WORST_FIRST: tuple[Verdict, ...] = ("fail", "review", "pass")
Z_90 = 1.6448536  # the 95th percentile of the normal distribution
"""The half-width of a 90% interval, in standard errors."""
_WINDOW_PERCENTILES = (0.5, 99.5)  # a plain choice


@dataclass(frozen=True)
class Value:
    """A number for the summary and for rules. `low` and `high` bound a 90% interval."""

    value: float = float("nan")
    low: float | None = None
    high: float | None = None
    kind: Literal["value"] = field(default="value", repr=False)

    @property
    def ends(self) -> tuple[float, float]:
        """The two ends of the interval. The value itself takes the place of an end that is not given."""
        low = self.value if self.low is None else self.low
        high = self.value if self.high is None else self.high
        return low, high


@dataclass(frozen=True)
class Tally(Value):
    """A count that is added up over the blocks."""

    kind: Literal["tally"] = field(default="tally", repr=False)  # type: ignore[assignment]


@dataclass(frozen=True)
class Note:
    """Something unusual that the reader of the report should know, and that leaves the result sound."""

    text: str
    kind: Literal["note"] = field(default="note", repr=False)


@dataclass(frozen=True)
class Doubt:
    """A reason not to trust the result. A run with one never passes, unless a decision waives it by its name."""

    text: str
    about: Literal["result", "scan"] = "result"
    """What is in doubt. A fault of the `scan` can also show false defects, so it turns `fail` into `review` too."""
    kind: Literal["doubt"] = field(default="doubt", repr=False)


@dataclass(frozen=True)
class About:
    """What a scan's file says of the part, the operator and the scanner's settings, for the head of the report.

    The names are such as `operator` and `voltage_kv`. It must never hold a patient's name.
    """

    details: dict[str, str]
    kind: Literal["about"] = field(default="about", repr=False)

    @classmethod
    def facts(cls, **details: str | float | None) -> "Facts":
        """The fact to add to a reader's own. A detail that is blank or 0 counts as unknown, and is left out."""
        known = {name: text_of(detail) for name, detail in details.items() if detail}
        return {"about": cls(known)} if known else {}


@dataclass(frozen=True)
class Curve:
    """One line of a `Chart`. `low` and `high` give it error bars. If `x` holds text, those are categories."""

    label: str
    x: Sequence[Any]
    y: Sequence[float]
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None


@dataclass(frozen=True)
class Chart:
    """Curves for the report."""

    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log_x: bool = False
    marks: Sequence[float] = ()
    """The values of x at which to draw vertical lines."""
    kind: Literal["chart"] = field(default="chart", repr=False)

    @classmethod
    def line(
        cls, title: str, x_label: str, y_label: str, x: Sequence[float], y: Sequence[float], marks: Sequence[float] = ()
    ) -> Self:
        """A chart of one curve."""
        curve = Curve("", [float(item) for item in x], [float(item) for item in y])
        return cls(title, x_label, y_label, [curve], marks=[float(mark) for mark in marks])


@dataclass(frozen=True)
class Pictures:
    """A few small pictures that the report shows side by side."""

    title: str
    pngs: dict[str, str]
    """Each picture as a PNG in base64, by its caption."""
    kind: Literal["pictures"] = field(default="pictures", repr=False)

    @classmethod
    def of(cls, title: str, images: Mapping[str, Array], window: tuple[float, float] | None = None) -> Self:
        """Gray pictures of these arrays, with the first row on top. `window` gives the values of black and white. By
        default, one window covers nearly all values of all the arrays."""
        from PIL import Image

        if window is None:
            values = np.concatenate([image.ravel() for image in images.values()])
            window = tuple(np.percentile(values, _WINDOW_PERCENTILES))
        low, high = window
        pngs = {}
        for caption, image in images.items():
            shades = np.clip((image - low) / (high - low or 1), 0, 1)
            file = BytesIO()
            Image.fromarray(np.uint8(255 * shades)).save(file, "PNG")
            pngs[caption] = b64encode(file.getvalue()).decode()
        return cls(title, pngs)


@dataclass(frozen=True)
class Body:
    """One of the separate bodies in a scan."""

    position: dict[str, float]
    """The coordinates of its center, by names such as `x_mm`."""
    values: dict[str, Value]


@dataclass(frozen=True)
class Bodies:
    """The separate bodies in a scan, as on a tray. A rule holds each of them to its limits."""

    bodies: list[Body]
    kind: Literal["bodies"] = field(default="bodies", repr=False)


@dataclass(frozen=True)
class Ruling:
    """One rule, with the value that was measured and the verdict on it."""

    quantity: str
    measured: Value
    min: float | None
    max: float | None
    verdict: Verdict
    probability: float | None = None
    """The probability that the rule is met."""
    of_bodies: list[Verdict] = field(default_factory=list)
    """The verdict on each body, if the bodies have this quantity. The other fields are then those of the worst."""
    body: int | None = None
    """The number of the worst body, counted from 1, if there are several."""


@dataclass(frozen=True)
class Decision:
    """A step's rulings, the most urgent first. Those of all steps count toward the verdict."""

    rulings: list[Ruling]
    waived: list[str] = field(default_factory=list)
    """The names of earlier steps' doubts that the user has looked into."""
    kind: Literal["decision"] = field(default="decision", repr=False)


@dataclass(frozen=True)
class StoredModel:
    """A registered `ForwardModel`, which stands where CT has its geometry."""

    name: str
    version: int
    parameters: dict[str, Any]
    grid: Grid
    unit: str
    """The grid's unit of length: mm or pixel."""
    caption: str
    kind: Literal["model"] = field(default="model", repr=False)


Fact = Value | Tally | Note | Doubt | About | Chart | Pictures | Bodies | Decision | Geometry | StoredModel
Facts = dict[str, Annotated[Fact, Field(discriminator="kind")]]
"""The outputs of a stage that are not arrays, by their names."""
FACTS_JSON: TypeAdapter[Facts] = TypeAdapter(Facts, config=ConfigDict(ser_json_inf_nan="constants"))
