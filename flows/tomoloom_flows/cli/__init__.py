"""The `tomoloom` command. Each command imports the library only when it runs, so that --help answers at once."""

import sys
from typing import Annotated

import typer

from tomoloom_flows.cli import cache, experiments, reference, scans, service
from tomoloom_flows.startup import write_any_text

_BAD_INPUT_STATUS = 2
_SYSTEM_FAULT_STATUS = 1  # such as a full disk

_COMMANDS = (  # in the order of the help
    experiments.demo,
    scans.inspect,
    experiments.run,
    scans.reconstruct,
    scans.try_center,
    experiments.check,
    service.serve,
    service.sign,
    reference.stages,
    reference.schema,
)

app = typer.Typer(
    help="Take a CT scan to a verdict: correct it, reconstruct it, find the defects and judge the part.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in _COMMANDS:
    app.command()(command)
app.add_typer(cache.app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        from tomoloom import __version__

        print(f"tomoloom {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    pass


def main() -> None:
    write_any_text()
    try:
        app(prog_name="tomoloom")
    except (ValueError, OSError) as failure:
        from tomoloom import InputError

        if not isinstance(failure, InputError | OSError):
            raise
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(_BAD_INPUT_STATUS if isinstance(failure, InputError) else _SYSTEM_FAULT_STATUS)
