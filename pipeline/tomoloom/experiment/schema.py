"""The JSON schema of experiment files, for editors. It covers the plugins that are installed."""

import json
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from tomoloom.experiment.axes import Range
from tomoloom.experiment.outline import Outline
from tomoloom.experiment.reference import descriptions
from tomoloom.learn.network import DEFAULT_KIND, NamedNetwork, Network
from tomoloom.plugin.algorithm import Algorithm, NamedAlgorithm
from tomoloom.plugin.model import ForwardModel, NamedModel
from tomoloom.plugin.prior import NamedPrior, Prior
from tomoloom.plugin.registry import components
from tomoloom.plugin.stage import Stage

_NAMED_KINDS: dict[str, tuple[Any, Any]] = {
    "prior": (Prior, NamedPrior),
    "algorithm": (Algorithm, NamedAlgorithm),
    "model": (ForwardModel, NamedModel),
    "network": (Network, NamedNetwork),
}
"""The components that a parameter can name: each one's class, and the type of such a parameter."""
_STEP_LABELS = {
    "id": {"type": ["string", "number"], "description": "The step's name; by default, its stage's."},
    "from": {"type": ["string", "number"], "description": "The earlier step that this one continues."},
}


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def function_plain_schema(self, schema: Any) -> Any:
        """Pydantic stops at a reference to what it did not define, so a comment holds the place until the end."""
        for noun, (_, annotation) in _NAMED_KINDS.items():
            validator = get_args(annotation)[1]
            if schema["function"]["function"] is validator.func:
                return {"$comment": noun}
        return {}

    def model_schema(self, schema: Any) -> Any:
        found = super().model_schema(schema)
        for name, field in found.get("properties", {}).items():
            if text := descriptions(schema["cls"]).get(name):
                field["description"] = text
        return found

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Any:
        return {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def experiment_schema() -> dict[str, Any]:
    stages = components(Stage)
    named = {noun: components(kind) for noun, (kind, _) in _NAMED_KINDS.items()}
    models: list[type[BaseModel]] = [Outline, Range, *stages.values()]
    models += [model for known in named.values() for model in known.values()]
    links, top = models_json_schema([(model, "validation") for model in models], schema_generator=_Generator)
    definitions = top["$defs"]
    references = json.dumps(definitions)

    def take(model: type[BaseModel]) -> dict[str, Any]:
        """Its definition, which stays among the others only if one of them refers to it."""
        link = links[model, "validation"]["$ref"]
        name = link.rpartition("/")[2]
        return dict(definitions[name]) if json.dumps(link) in references else definitions.pop(name)

    def one_of(known: dict[str, Any], labels: dict[str, Any]) -> dict[str, Any]:
        return _name_or_mapping({name: take(known[name]) for name in sorted(known)}, labels)

    outline = take(Outline)
    outline["properties"]["steps"]["items"] = one_of(stages, _STEP_LABELS)
    choices = {"anyOf": [{"type": ["array", "string", "number", "boolean"]}, take(Range)]}
    axes = {"type": "object", "additionalProperties": choices}
    outline["properties"]["sweep"]["anyOf"] = [axes, {"type": "null"}]
    kinds = {noun: one_of(known, {}) for noun, known in named.items() if noun != "network"}
    kinds["network"] = _name_or_kind({name: take(network) for name, network in sorted(named["network"].items())})

    text = json.dumps({"$schema": _Generator.schema_dialect, **outline, "$defs": kinds | definitions})
    for noun in named:
        text = text.replace(f'"$comment": "{noun}"', f'"$ref": "#/$defs/{noun}"')
    return json.loads(text)


def _name_or_mapping(forms: dict[str, dict[str, Any]], labels: dict[str, Any]) -> dict[str, Any]:
    """A bare name, or a name with its parameters. No parameter is required, since a sweep or a watch may give it."""
    optional = {
        name: form | {"type": ["object", "null"], "properties": form["properties"] | labels, "required": []}
        for name, form in forms.items()
    }
    return {
        "if": {"type": "string"},
        "then": {"enum": list(forms)},
        "else": {"type": "object", "properties": optional | labels, "additionalProperties": False},
    }


def _name_or_kind(forms: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A network's bare name, or its parameters with the name under `kind`."""
    names = {"enum": list(forms)}
    by_kind = [
        {
            "if": {"properties": {"kind": {"const": name}}, "required": [] if name == DEFAULT_KIND else ["kind"]},
            "then": form | {"properties": form["properties"] | {"kind": names}, "required": []},
        }
        for name, form in forms.items()
    ]
    return {
        "if": {"type": "string"},
        "then": names,
        "else": {"type": "object", "properties": {"kind": names}, "allOf": by_kind},
    }
