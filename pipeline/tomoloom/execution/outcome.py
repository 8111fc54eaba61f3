"""What a step came to."""

from dataclasses import dataclass

from tomoloom.experiment.recipe import Step
from tomoloom.plugin.facts import Facts
from tomoloom.plugin.scene import Scene
from tomoloom.store.entry import Entry


@dataclass(frozen=True)
class Outcome:
    step: Step
    entry: Entry
    seconds: float
    cached: bool
    facts: Facts
    """The step's own."""
    variables: list[str]
    """The step's own."""
    scene: Scene
    backend: str | None
    computed_seconds: float = float("nan")
    """What it took when it was computed, in this run or an earlier one."""
