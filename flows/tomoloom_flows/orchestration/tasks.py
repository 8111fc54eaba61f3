"""Makes a Prefect task of each step, or of each case of a sweep, with its place in the graph and its log."""

import json
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed, State

from tomoloom import Doubt, InputError, Note, Value
from tomoloom.base.text import number, printable
from tomoloom.execution.outcome import Outcome
from tomoloom.plugin.aliases import with_aliases
from tomoloom.runner import Run, SweepRun
from tomoloom_flows.orchestration.faults import in_words


@dataclass(frozen=True)
class Stored:
    """What a task hands to the next. Its arrays stay in the store, where Prefect does not search through them."""

    name: str


class Tasks:
    """The `Caller` of a run inside a flow. `redacted` takes out of a message what must not be shown."""

    def __init__(self, run: Run, redacted: Callable[[str], str]) -> None:
        self._steps = {} if isinstance(run, SweepRun) else {step.id: step for step in run.experiment.steps}
        self._redacted = redacted
        self._states: dict[str | None, State[Any]] = {}

    def __call__(self, kind: str, name: str, work: Callable[[], Any]) -> Any:
        results = []
        failures = []

        # The store decides what is done, not Prefect's cache.
        @task(name=kind, task_run_name=literal(name), cache_policy=NO_CACHE, persist_result=False)
        def run_step(settings: dict[str, Any], after: Any) -> State[Any]:
            if settings:
                self._log(f"Parameters: {json.dumps(settings, ensure_ascii=False)}")
            try:
                results.append(work())
            except Exception as failure:
                failures.append(failure)
                return Failed(message=log_failure(failure, self._redacted))
            for line in _account_of(results[0]):
                self._log(line)
            return Completed(data=Stored(name))

        step = self._steps.get(name)
        settings = with_aliases(step.stage.model_dump(mode="json", exclude_unset=True)) if step else {}
        parent = self._states.get(step.parent) if step else None
        state = run_step(settings, parent, return_state=True)
        if not results:
            raise failures[0] if failures else OSError(f"Prefect could not run {name}: {state.message}")
        self._states[name] = state
        return results[0]

    def _log(self, line: str) -> None:
        get_run_logger().info(printable(self._redacted(line)))


def log_failure(failure: Exception, redacted: Callable[[str], str]) -> str:
    """Gives its cause on one line. The log also gets the traceback of an unexpected one."""
    cause = printable(redacted(in_words(failure)))
    if isinstance(failure, InputError | OSError):
        get_run_logger().error(cause)
    else:
        get_run_logger().error(printable(redacted("".join(traceback.format_exception(failure)))))
    return cause


def _account_of(result: Any) -> Iterator[str]:
    if not isinstance(result, Outcome):  # a case of a sweep
        yield f"Verdict: {result.summary['verdict'] or 'none'}"
        return
    yield "Found in the store" if result.cached else f"Computed in {result.seconds:.2f} s"
    values = [f"{name} = {number(fact.value)}" for name, fact in result.facts.items() if isinstance(fact, Value)]
    if values:
        yield "\n".join(values)
    for name, fact in result.facts.items():
        if isinstance(fact, Doubt):
            yield f"Doubt ({name}): {fact.text}"
        elif isinstance(fact, Note):
            yield f"Note: {fact.text}"


def literal(name: str) -> str:
    """Prefect takes a run's name as a format string."""
    return printable(name).replace("{", "{{").replace("}", "}}")
