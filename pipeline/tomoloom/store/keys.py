"""A step's key: a digest of all that decides its result, and of nothing else."""

from pathlib import Path
from typing import Any

from tomoloom.base.digests import digest
from tomoloom.plugin.params import Params, nested_in
from tomoloom.plugin.reader import Reader
from tomoloom.plugin.registry import components
from tomoloom.plugin.stage import Stage, identity
from tomoloom.store.fingerprint import fingerprint


def step_key(stage: Stage, code: str, parent: str, context: dict[str, Any], file_digest: str) -> str:
    """`parent` is the entry of the step before it, and `context` the settings of the run that it asks for."""
    return digest([identity(stage), code, parent, context, file_digest])


def code_of(stage: Stage, file_digest: str) -> str:
    """A digest of the code that it runs. If it reads files, that includes the readers."""
    groups = [item for item in nested_in(stage) if isinstance(item, Params)]
    classes: list[type] = [Stage, *(used for group in groups for used in group.code_used())]
    if file_digest:
        classes += components(Reader).values()
    return fingerprint(classes)


def files_read(stage: Stage) -> list[Path]:
    """Those that it lists, and any other file among its parameters that it does not write."""
    named = [item for item in nested_in(stage) if isinstance(item, Path) and item.is_file()]
    written = stage.targets(Path())
    return [path for path in dict.fromkeys([*stage.files(), *named]) if path not in written]
