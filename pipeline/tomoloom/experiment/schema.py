"""The JSON schema of experiment files, for editors. It covers the plugins that are installed."""

import json
import re
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from tomoloom.experiment.recipe import Outline
from tomoloom.experiment.reference import descriptions
from tomoloom.experiment.sweep import Range
from tomoloom.plugin.model import ForwardModel, NamedModel
from tomoloom.plugin.prior import NamedPrior, Prior
from tomoloom.plugin.registry import components
from tomoloom.plugin.stage import Stage

_LABELS = {
    "id": {"type": ["string", "number"], "description": "The step's name; by default, its stage's."},
    "from": {"type": ["string", "number"], "description": "The earlier step that this one continues."},
}


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def function_plain_schema(self, schema: Any) -> Any:
        # A reference to what pydantic did not define would stop it, so this becomes one afterward.
        kinds = {get_args(NamedPrior)[1].func: "prior", get_args(NamedModel)[1].func: "model"}
        return {"$comment": kinds[function]} if (function := schema["function"]["function"]) in kinds else {}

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
    stages, priors, forward = components(Stage), components(Prior), components(ForwardModel)
    models: list[type[BaseModel]] = [Outline, Range, *stages.values(), *priors.values(), *forward.values()]
    links, top = models_json_schema([(model, "validation") for model in models], schema_generator=_Generator)
    definitions = top["$defs"]

    def take(model: type[BaseModel]) -> dict[str, Any]:
        name = links[model, "validation"]["$ref"].rpartition("/")[2]
        return dict(definitions[name]) if model in forward.values() else definitions.pop(name)

    def one_of(known: dict[str, Any], labels: dict[str, Any]) -> dict[str, Any]:
        """A bare name, or a name with its parameters. None is required, since a sweep or a watch may give it."""
        forms = {name: take(model) for name, model in sorted(known.items())}
        for form in forms.values():
            form |= {"type": ["object", "null"], "properties": form["properties"] | labels, "required": []}
        return {
            "if": {"type": "string"},
            "then": {"enum": list(forms)},
            "else": {"type": "object", "properties": forms | labels, "additionalProperties": False},
        }

    outline = take(Outline)
    outline["properties"]["steps"]["items"] = one_of(stages, _LABELS)
    choices = {"anyOf": [{"type": ["array", "string", "number", "boolean"]}, take(Range)]}
    outline["properties"]["sweep"] |= {"anyOf": [{"type": "object", "additionalProperties": choices}, {"type": "null"}]}
    named = {"prior": one_of(priors, {}), "model": one_of(forward, {})}
    schema = {"$schema": _Generator.schema_dialect, **outline, "$defs": named | definitions}
    return json.loads(re.sub(r'"\$comment": "(prior|model)"', r'"$ref": "#/$defs/\1"', json.dumps(schema)))
