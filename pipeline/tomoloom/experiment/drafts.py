"""The entries under `steps:`, as steps whose parameters are not yet validated."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tomoloom.base.text import suggestion
from tomoloom.experiment.changes import Change
from tomoloom.experiment.document import Document
from tomoloom.plugin.params import Place
from tomoloom.plugin.prior import Prior
from tomoloom.plugin.registry import components
from tomoloom.plugin.stage import Stage


@dataclass(frozen=True)
class Draft:
    id: str
    stage: type[Stage]
    params: dict[str, Any] = field(repr=False)
    parent: str | None
    place: Place


def drafts_of(document: Document, entries: list[Any]) -> dict[str, Draft]:
    drafts: dict[str, Draft] = {}
    for index, entry in enumerate(entries):
        stage, params, labels = _parse(document, ("steps", index), entry)
        place = ("steps", index, stage.name)
        id = str(labels.get("id") or _free(stage.name, drafts))
        parent = str(labels["from"]) if "from" in labels else next(reversed(drafts), None)
        if id in drafts:
            raise document.fault(place, f"two steps have the id `{id}`")
        if parent is not None and parent not in drafts:
            raise document.fault(place, f"`from: {parent}` names no earlier step. {suggestion(parent, drafts)}")
        drafts[id] = Draft(id, stage, params, parent, place)
    return drafts


def in_place_of(written: Draft, change: Change, document: Document, ids: Iterable[str]) -> Iterator[Draft]:
    """One stage, several or none in the place of a step. The last takes its id, and the others none of `ids`."""
    chain, taken = stages_in(change.value), set(ids)
    for number, entry in enumerate(chain, 1):
        stage, params, labels = _parse(document, change.place, entry)
        if "from" in labels:
            raise document.fault(change.place, f"`from` belongs on the step `{written.id}`, not on a choice")
        id = written.id if number == len(chain) else _free(f"{written.id}_{stage.name}", taken)
        taken.add(id)
        params = written.params if entry == written.stage.name else params
        yield Draft(id, stage, params, None, (*change.place, stage.name))


def stages_in(choice: Any) -> list[Any]:
    """The entries of a choice for a whole step."""
    return choice if isinstance(choice, list) else [] if choice in (None, "none") else [choice]


def _free(name: str, taken: Container[str]) -> str:
    return next(id for number in count(1) if (id := name if number == 1 else f"{name}_{number}") not in taken)


def _parse(document: Document, place: Place, entry: Any) -> tuple[type[Stage], dict[str, Any], dict[str, Any]]:
    """The stage, its parameters, and `id` and `from`, which may stand beside its name or under it."""
    entry, stages = dict(entry) if isinstance(entry, Mapping) else {str(entry): None}, components(Stage)
    labels = {key: entry.pop(key) for key in ("id", "from") if key in entry}
    if len(entry) != 1:
        found = ", ".join(map(str, entry)) or "none"
        raise document.fault(
            place, f"a step has one stage, but this has {found}: indent parameters under the stage's name"
        )
    ((name, params),) = entry.items()
    if name not in stages:
        raise document.fault(place, f"there is no stage `{name}`. {_advice(str(name), stages)}")
    if not isinstance(params, Mapping | None):
        example = next(iter(stages[name].model_fields), "name")
        raise document.fault(place, f"the parameters of `{name}` need names, as in {{{example}: {params}}}")
    params = dict(params or {})
    labels |= {key: params.pop(key) for key in ("id", "from") if key in params}
    return stages[name], params, labels


def _advice(name: str, stages: Iterable[str]) -> str:
    if ":" in name:
        return "Put a space after the colon."
    if name in components(Prior):
        return f"It is a prior: write regularized: {{priors: [{name}]}}"
    return suggestion(name, sorted(stages))
