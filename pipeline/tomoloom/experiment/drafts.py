"""The entries under `steps:`, as steps whose parameters are not yet validated."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tomoloom.addresses.address import without_secrets
from tomoloom.base.text import suggestion
from tomoloom.experiment.changes import Change
from tomoloom.experiment.document import Document
from tomoloom.plugin.params import Place
from tomoloom.plugin.prior import Prior
from tomoloom.plugin.registry import components
from tomoloom.plugin.stage import Stage

_LABELS = ("id", "from")


@dataclass(frozen=True)
class Draft:
    id: str
    stage: type[Stage]
    params: dict[str, Any] = field(repr=False)
    parent: str | None
    place: Place


def drafts_of(document: Document, entries: list[Any]) -> dict[str, Draft]:
    drafts: dict[str, Draft] = {}
    previous = None
    for index, entry in enumerate(entries):
        stage, params, labels = _parse(document, ("steps", index), entry)
        place = ("steps", index, stage.name)
        id = str(labels.get("id") or _unused_id(stage.name, drafts))
        if id in drafts:
            raise document.fault(place, f"two steps have the id `{id}`")
        parent = str(labels["from"]) if "from" in labels else previous
        if parent is not None and parent not in drafts:
            raise document.fault(place, f"`from: {parent}` names no earlier step. {suggestion(parent, drafts)}")
        drafts[id] = Draft(id, stage, params, parent, place)
        previous = id
    return drafts


def in_place_of(written: Draft, change: Change, document: Document, ids: Iterable[str]) -> Iterator[Draft]:
    """One stage, several or none in the place of a step. The last takes its id, and the others none of `ids`."""
    entries = stages_in(change.value)
    taken = set(ids)
    for number, entry in enumerate(entries, 1):
        stage, params, labels = _parse(document, change.place, entry)
        if "from" in labels:
            raise document.fault(change.place, f"`from` belongs on the step `{written.id}`, not on a choice")
        is_last = number == len(entries)
        id = written.id if is_last else _unused_id(f"{written.id}_{stage.name}", taken)
        taken.add(id)
        if entry == written.stage.name:  # the bare name of the step's own stage keeps its parameters
            params = written.params
        yield Draft(id, stage, params, None, (*change.place, stage.name))


def stages_in(choice: Any) -> list[Any]:
    """The entries of a choice for a whole step."""
    if isinstance(choice, list):
        return choice
    if choice in (None, "none"):
        return []
    return [choice]


def _unused_id(name: str, taken: Container[str]) -> str:
    """The name itself, or else NAME_2, NAME_3 and so on."""
    id = name
    number = 1
    while id in taken:
        number += 1
        id = f"{name}_{number}"
    return id


def _parse(document: Document, place: Place, entry: Any) -> tuple[type[Stage], dict[str, Any], dict[str, Any]]:
    """The stage, its parameters, and the labels `id` and `from`, which may stand beside its name or under it."""
    entry = dict(entry) if isinstance(entry, Mapping) else {str(entry): None}
    labels = _pop_labels(entry)
    if len(entry) != 1:
        found = ", ".join(map(str, entry)) or "none"
        fault = f"a step has one stage, but this has {found}: indent parameters under the stage's name"
        raise document.fault(place, fault)
    ((name, params),) = entry.items()
    stages = components(Stage)
    if name not in stages:
        raise document.fault(place, f"there is no stage `{name}`. {_advice(str(name), stages)}")
    if not isinstance(params, Mapping | None):
        example = next(iter(stages[name].model_fields), "name")
        fault = f"the parameters of `{name}` need names, as in {{{example}: {without_secrets(params)}}}"
        raise document.fault(place, fault)
    params = dict(params or {})
    labels |= _pop_labels(params)
    return stages[name], params, labels


def _pop_labels(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: mapping.pop(key) for key in _LABELS if key in mapping}


def _advice(name: str, stages: Iterable[str]) -> str:
    if ":" in name:
        return "Put a space after the colon."
    if name in components(Prior):
        return f"It is a prior: write regularized: {{priors: [{name}]}}"
    return suggestion(name, sorted(stages))
