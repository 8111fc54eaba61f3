"""What most scripts need: the configs, the measured data, a stage by its name, and the parts to run."""

import os
import sys
from pathlib import Path

from tomoloom import Scene, Stage
from tomoloom.plugin.registry import components
from tomoloom.testing import apply

CONFIGS = Path(__file__).parents[1] / "configs"


def data_folder():
    if "TOMOLOOM_DATA" not in os.environ:
        sys.exit("This needs measured data. Set TOMOLOOM_DATA to the folder that configs/README.md describes.")
    return Path(os.environ["TOMOLOOM_DATA"])


def after(scene, name, seed=0, **parameters):
    """The scene after one stage. A first stage takes None."""
    return apply(components(Stage)[name](**parameters), scene or Scene(), seed=seed)


def run_chosen(*usual, on_request=()):
    """Calls the functions that the command line names, or else the usual ones."""
    functions = {function.__name__: function for function in (*usual, *on_request)}
    if unknown := [name for name in sys.argv[1:] if name not in functions]:
        sys.exit(f"There is no part {unknown[0]!r}. Choose among {', '.join(functions)}.")
    for function in [functions[name] for name in sys.argv[1:]] or usual:
        function()
