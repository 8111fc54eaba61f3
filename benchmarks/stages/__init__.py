"""Every stage and reader on a small and a large input, beside its fastest peer or the cost of moving its data.

Each module here named `*_cases.py` holds cases: functions of (folder, large) that write the files they need into the
folder and return a Trial. Import peers inside the peer's function, so that a missing one is reported and skipped.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Peer:
    """`work` asks by the names of its arguments for variables such as `image`, facts such as `geometry`, an empty
    `folder`, or what was `prepared`. Loading the variables from .npy files is timed, and so is saving the array, or
    the tuple of arrays, that it returns."""

    name: str
    work: Callable[..., Any]
    times: float = 1
    """How many times larger the whole work is, if the peer does only a part."""
    prepare: Callable[[Any], Any] | None = None
    """Is given the scene before the step, and is not timed."""


@dataclass(frozen=True)
class Trial:
    size: str
    step: Any
    """As in an experiment file."""
    before: Sequence[Any] = ()
    """The steps that lead to it. They are not timed, and cases share them."""
    peer: Peer | None = None
    reads: Sequence[str] | None = None
    """The variables that the step reads; by default, those that its `run` names or that it replaces."""


@dataclass(frozen=True)
class Case:
    name: str
    """Of the stage, or `read NAME` for a reader. What follows tells cases of one stage apart."""
    trial: Callable[[Path, bool], Trial]
    simple: bool
    """A simple block-wise stage may cost three times the reading and writing of its data."""


CASES: list[Case] = []


def case(name, simple=False):
    def register(trial):
        CASES.append(Case(name, trial, simple))
        return trial

    return register


def measured(name):
    """A path among the measured data. Without them, the case is reported and skipped."""
    if not (path := Path(os.environ.get("TOMOLOOM_DATA", "TOMOLOOM_DATA"), name)).exists():
        raise Unavailable(f"TOMOLOOM_DATA has no {name}")
    return path


class Unavailable(Exception):
    pass


def main(arguments=None):
    """Takes the words of the command line: names, and options."""
    from stages.table import main

    main(arguments)
