"""The commands that describe what is installed: `stages` and `schema`."""

import json
from typing import Annotated

import typer

from tomoloom_flows.startup import load_library


def stages(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A stage, or a prior, algorithm, reader, model or network.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the whole reference as one page.")] = False,
) -> None:
    """List the stages, or explain one with its parameters."""
    load_library()
    from tomoloom.experiment import reference
    from tomoloom_flows.cli import catalog

    if markdown:
        print(reference.markdown())
    elif name:
        catalog.show_one(name)
    else:
        catalog.show_all()


def schema() -> None:
    """Print the JSON schema of experiment files, for your editor."""
    load_library()
    from tomoloom.experiment.schema import experiment_schema

    print(json.dumps(experiment_schema(), indent=1))
