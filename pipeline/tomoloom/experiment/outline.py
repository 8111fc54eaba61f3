"""The keys at the top of an experiment file."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tomoloom.experiment.cluster_spec import Cluster
from tomoloom.experiment.triggers import Schedule, Watch
from tomoloom.operators.backend import Preference
from tomoloom.plugin.params import Params

Keep = Literal["all", "results", "report"]


class Outline(Params):
    """These keys stand at the top level of an experiment file.

    **Sweeps.** Each key under `sweep` is an axis, and every combination of the axes' choices runs as one case.

    - An axis `STEP.PARAM`, such as `scan.geometry.angles_deg.count`, takes a list of values, or evenly spaced numbers
      as `{start: 30, step: 30, count: 4}`.
    - `seed` and `backend` take the same forms. `seed: {count: 20}` gives the seeds 0 to 19.
    - `read.path`, or any other path, also takes patterns such as `scans/*.h5`, where `**` reaches into subfolders. The
      files are taken in numeric order.
    - An axis that is a step's id replaces that whole step. Each choice is written like an entry under `steps:`. A list
      is several stages in a row, and `null` leaves the step out. An `id` gives the choice its label. The bare name of
      the step's own stage keeps the parameters that are written under `steps:`.

    `--set` narrows an axis to one choice, and `--set sweep=null` runs the steps as they are written. Cases run side by
    side as far as `--memory` allows. Give `parallel_cases: 1` if you want to compare their times. They share one
    process, so cases of a few milliseconds gain little from more cores. Each step of each case takes 30 kB of memory
    until the report is written.

    All cases are checked before any of them runs. If one still fails, the others finish, the table gives its `error`,
    and the run ends with exit status 2. Such a sweep never has the verdict `pass`.

    | In a sweep's folder | Holds |
    |---|---|
    | `report.html` | The scores, the best setting, a chart of each value, up to 36 slices, and the cases |
    | `table.csv` | Each case's choices, verdict, values and seconds. Text that looks like a formula starts with `'` |
    | `means.csv` | Each setting's means over seeds and input files, with their 90% intervals |
    | `differences.csv` | For each pair of methods, the mean difference on the same seeds and files, with its interval |
    | `figures/` | The charts as SVG, and the central slices as PNG |
    | `cases/NUMBER-CHOICES/` | A result with its exports, and with its own report if there are up to 50 cases |
    | `summary.json` | `sweep`, `cases`, `tables`, the `values` that all cases share, and the worst `verdict` |

    The scores are those of `compare` and `study`. The report marks the best setting by the first score. If seeds or
    files repeat a setting, it judges the mean, and says whether another setting's interval overlaps. Other values are
    neither good nor bad, so a sweep without scores has no best setting.

    **About.** `about` takes any names. Its values stay as they are written, so `007` does not become 7. If the scan's
    file also states a detail, such as the operator, the experiment's value is used.

    **Keep.** A scan counts as large if it has 16.8 million values or more, such as 256 views of 256 x 256 pixels.

    - `results` keeps volumes, tables, values and small scans. It keeps a large scan only if computing that took over a
      minute for each gigabyte, or if it cannot be computed again. It cannot if its step does not work in blocks, if it
      was read from an address or from DICOM files, or if it passed through a stage that a script or a notebook defines.
    - `all` keeps every array of every step. Use it if you will delete the scan, and still want its projections.
    - `report` keeps no volume and no large scan. You can then change a rule at no cost, but a new threshold needs a new
      reconstruction.

    If you change `keep`, only the steps whose arrays are now wanted are computed again. During a run, `read` reads
    large uncompressed HDF5, `.npy` and raw files in place. It copies other formats, and deletes the copy when the run
    ends. The corrections store only what they have found, such as gains and stripes, and apply that to the views
    whenever a later step reads them.

    **Backend.** ASTRA is installed by default on x86-64 Linux and Windows, and `auto` uses it if it finds a CUDA
    device. ASTRA must first agree within 5% with the CPU kernels on a small version of the geometry. If it does not,
    the CPU is used and the run says why.

    - ASTRA does the projections of iterative stages, and FDK's back-projection.
    - With the extra `gpu` (CuPy), FDK's filter and the iterates of 3D solves are on the GPU too, if they fit. That
      extra is for CUDA 12; with CUDA 13, install `cupy-cuda13x` instead.
    - The CPU always does `fbp` of a helix, of a parallel or fan beam, or with `method: hierarchical`. It also sets
      tilted views upright. It projects stacks of 8 or more fan-beam slices too, since that is faster than ASTRA's slice
      by slice.

    ASTRA's projection and back-projection are not exact transposes. With a suitable weight, that costs `tv` no
    accuracy. With far too small a weight, the two back ends fit the noise differently.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    """The name of the experiment, and of its default result folder. By default it is the file's name."""
    about: dict[str, str] = Field(default_factory=dict, json_schema_extra={"additionalProperties": True})
    """Text for the head of the report, such as the `part`, its `serial` and the `operator`."""
    seed: int = Field(0, ge=0)
    """The seed from which all random numbers are drawn."""
    backend: Preference = "auto"
    """Whether the CPU kernels or ASTRA compute the projections. `auto` uses ASTRA if there is a GPU."""
    steps: list[Any] = Field(min_length=1)
    """The stages to run, each as a bare name or with its parameters."""
    keep: Keep = "results"
    """Which arrays stay in the result folder. `results` leaves out large scans that can be computed again, and `report`
    also leaves out the volumes."""
    sweep: dict[str, Any] | None = None
    """Choices for STEP.PARAM, `seed`, `backend` or a whole STEP. Every combination runs."""
    parallel_cases: int | None = Field(None, ge=1)
    """The most cases of a sweep that run at once; by default, one for each core."""
    preview: bool = False
    """Run on a few central slices, as --preview does."""
    schedule: Schedule | None = None
    """When `tomoloom serve` runs the experiment."""
    watch: Watch | None = None
    """Where `tomoloom serve` finds scans for `read`."""
    cluster: Cluster | None = None
    """The workers to start for the run. --scheduler takes their place."""

    @model_validator(mode="after")
    def _not_served_as_preview(self) -> Self:
        if self.preview and (self.schedule or self.watch):
            raise ValueError("a preview judges no whole part, so it takes no `schedule` or `watch`")
        return self
