"""What a plugin author writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tomoloom.plugin.params import Params
from tomoloom.plugin.scene import Outputs, Scene

if TYPE_CHECKING:
    from tomoloom.plugin.findings import Case, Findings


@dataclass(frozen=True)
class Whole:
    """`run` is called once and sees everything."""


@dataclass(frozen=True)
class Split:
    dim: str
    halo: int = 0
    """Indices that `run` also sees on each side of its block, where there are any."""
    size: int | None = None
    """The thickness at which the stage is most efficient, if it has one."""
    threaded: bool = False
    """The stage keeps all cores busy by itself."""


class Blocks(Split):
    """`run` is called for each block along `dim`, and returns that block of each output."""


@dataclass(frozen=True)
class Streamed(Blocks):
    """Blocks of views, for work so light that a large scan is not stored but computed whenever it is read.

    `run` may then be given only some of the rows, and must give the same values for them.
    """

    dim: str = "angle"
    row_halo: int = 0
    """How many more rows `run` needs on each side of the rows that are read."""
    reports: bool = True
    """Whether its facts depend on the values. If so, every block is run once to gather them. If not, only the first
    view is."""


class Reduce(Split):
    """`run` is called for each block along `dim`, and `combine` turns all that it returned into the outputs."""


Access = Whole | Blocks | Reduce


class Stage(Params):
    """One step of an experiment. Its fields are its parameters, and their docstrings its help.

    `run` asks for what it needs by the names of its arguments: a variable such as `image` or `data` (a numpy
    array), a fact such as `geometry` (both cut to the block), or one of

    - `scene`: everything, uncut and lazy;
    - `block`: the slice that is being computed, without its halo;
    - `rows`: for `Streamed`, the slice of rows that it is given, with their halo;
    - `seed`: the experiment's seed;
    - `backend`: "cpu" or "astra";
    - `progress`: a function to call with (done, total), for a stage that sees everything at once;
    - `destination`: the means to write the stage's `targets`;
    - `checkpoint`: where a long stage saves its state, so that it can resume;
    - `callback`: a user's function to call with (iteration, image), or None.

    In `tomoloom.reconstruct`, which writes no file, `destination` and `checkpoint` are None.

    An argument with a default is optional.

    `run` returns a dict of arrays and facts. Anything that breaks these rules is refused, with a message for the
    author:

    - An array holds numbers, and has the shape that `describe` stated. Its type holds its values with no loss but
      rounding. Labels are whole numbers, and a table's columns are equally long.
    - Axes of one name are alike in all of a step's arrays, and their coordinates are numbers. `image`, `std`, `labels`
      and `truth` lie on `z`, `y` and `x`, whose coordinates have `units` and rise by their `spacing`.
    - An array that was not described has the axes and the unit of the variable that it replaces, or else the axes of an
      input. It inherits nothing more.
    - A `Value` is one real number, perhaps with an interval. All blocks that give a `Value` or a `Decision` give the
      same.
    - Of several blocks that give another fact under one name, the first counts, except that a `Tally` is summed, and a
      doubt about the scan comes before one about the result. All give the same kind.

    A stage must give the same values each time, since an output that was not kept is computed again.
    """

    name: ClassVar[str]
    reads_scans: ClassVar[bool] = False
    """Whether its `path` is a scan. A watched folder then fills that in, and a result records the scan's digest."""
    outlives_inputs: ClassVar[bool] = False
    """Whether its outputs stay valid when the scan or the image is replaced, as trained weights do."""

    if TYPE_CHECKING:
        run: ClassVar[Any]
        combine: ClassVar[Any]

    def access(self) -> Access:
        """How much of its input `run` must see at once. By default it is `Whole()`."""
        return Whole()

    def describe(self, scene: Scene) -> Outputs | None:
        """Templates of the outputs, found without computing. Raise InputError if the inputs do not suit.

        By default, outputs are taken to lie on the same axes as the first input. With no outputs at all,
        `run` is not called.
        """
        return None

    def phases(self, scene: Scene) -> list["Stage"]:
        """The stages that do its work, one for each pass over the data, such as a histogram and then a threshold. Each
        sees the outputs of those before it."""
        return [self]

    def targets(self, out: Path) -> list[Path]:
        """The files or folders that `run` writes through its `destination`, given the result folder."""
        return []

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        """The peak bytes of one call of `run`, whose inputs and outputs come to `block_bytes` as float32. By default it
        is three times that."""
        return 3 * block_bytes

    def summarize(self, cases: list["Case"]) -> "Findings":
        """Tables, charts, values and notes for a sweep's report. It is called once, with all the cases."""
        return {}

    def previewed(self) -> "Stage":
        """The stage to run in a preview. One that reads or simulates data returns a copy that gives only a few central
        slices."""
        return self

    def centered_on(self, z_mm: float) -> "Stage":
        """For a stage that reads or simulates data, a copy whose preview is centered on this height."""
        return self


PREVIEW_SLICES = 8
"""How many slices a preview keeps."""


def parameters(stage: Stage) -> dict[str, Any]:
    """As users write them, with each prior, algorithm and model under its name."""
    return stage.model_dump(mode="json")


def identity(stage: Stage) -> list[Any]:
    """What tells it from any other stage.

    By declared type, two subclasses of a field's class look alike. By runtime type, components lose their names.
    """
    return [stage.name, parameters(stage), stage.model_dump(mode="json", serialize_as_any=True)]
