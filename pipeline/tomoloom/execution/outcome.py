"""What a step came to, and the branches that steps form."""

from dataclasses import dataclass, field

from tomoloom.experiment.recipe import Step
from tomoloom.plugin.facts import Facts
from tomoloom.plugin.scene import Scene
from tomoloom.store.entry import Entry
from tomoloom.store.sources import Snapshot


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
    sources: list[str]
    """The names that it asked for."""
    scene: Scene
    """The one that it leaves."""
    backend: str | None
    computed_seconds: float
    """What it took when it was computed, in this run or an earlier one."""
    file_digest: str = ""
    """Of the content of the files that it read."""
    unkept: list[str] = field(default_factory=list)
    """Those of its variables that the result folder does not keep."""
    read_in_place: list[Snapshot] = field(default_factory=list)
    """The files from which arrays of its scene may be read, since they are not in the store."""

    @property
    def gives(self) -> list[str]:
        return [*self.variables, *self.facts]


def branch_to(last: Outcome, outcomes: list[Outcome]) -> list[Outcome]:
    """The steps that lead to `last`, and `last` itself, in their order."""
    by_id = {outcome.step.id: outcome for outcome in outcomes}
    branch = [last]
    while parent := branch[-1].step.parent:
        branch.append(by_id[parent])
    return branch[::-1]


def result_branch(outcomes: list[Outcome]) -> list[Outcome]:
    """The branch that a result shows: that of the last step that gives anything. An export gives nothing."""
    last = next((outcome for outcome in reversed(outcomes) if outcome.gives), outcomes[-1])
    return branch_to(last, outcomes)
