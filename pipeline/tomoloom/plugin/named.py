"""Annotations for a parameter that takes a registered component: its name, or its name with its parameters."""

from typing import Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from tomoloom.plugin.registry import by_name

WRITTEN_BY_NAME = PlainSerializer(lambda component: {component.name: component.model_dump(mode="json")})


def read_by_name(kind: type, noun: str, example: str) -> PlainValidator:
    """`noun` and `example` are for the messages."""

    def validate(given: Any, info: ValidationInfo) -> Any:
        return by_name(kind, noun, example, given, info.context)

    return PlainValidator(validate)
