"""The commands that take one scan and need no experiment file: `inspect`, `reconstruct` and `try-center`."""

from pathlib import Path
from typing import Annotated

import typer

from tomoloom_flows.cli.options import Memory, Out, Preview, Settings, nonnegative
from tomoloom_flows.startup import load_library

Scan = Annotated[Path, typer.Argument(metavar="SCAN", help="The file or folder that the scanner wrote.")]
Method = Annotated[str, typer.Option(metavar="NAME", help="The stage that reconstructs, such as fbp or tv.")]
GeometryFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A YAML file that gives or overrides the geometry.")
]


def inspect(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="The file or folder of a scan, or of a volume.")],
    max_porosity: Annotated[float | None, nonnegative("PERCENT", "The highest porosity that passes.")] = None,
    max_defect_mm: Annotated[
        float | None, nonnegative("MM", "The length of the longest pore, crack or inclusion that passes.")
    ] = None,
    nominal: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The part as designed: an STL, OBJ or PLY file, or the result folder of a good part. "
            "With any limit, missing or extra material then fails the part.",
        ),
    ] = None,
    max_deviation_mm: Annotated[
        float | None, nonnegative("MM", "The largest deviation from the nominal that passes.")
    ] = None,
    min_wall_mm: Annotated[float | None, nonnegative("MM", "The thinnest wall that passes.")] = None,
    out: Out = None,
    method: Method = "fbp",
    geometry: GeometryFile = None,
    settings: Settings = None,
    memory: Memory = None,
) -> None:
    """Find a part's defects and judge it, with no experiment file.

    If you give no limit, it measures the part and gives no verdict. The steps that it ran are saved in the result
    folder as experiment.yaml, which you can edit and give to `tomoloom run`.
    """
    load_library()
    from tomoloom_flows.cli.running import execute
    from tomoloom_flows.cli.shortcuts import Limits, inspection

    limits = Limits(max_porosity, max_defect_mm, max_deviation_mm, min_wall_mm)
    execute(inspection(scan, method, geometry, settings or [], limits, nominal), out, memory)


def reconstruct(
    scan: Scan,
    out: Out = None,
    method: Method = "fbp",
    geometry: GeometryFile = None,
    settings: Settings = None,
    memory: Memory = None,
    preview: Preview = False,
) -> None:
    """Reconstruct a scan, with no experiment file.

    It reads and normalizes the scan, finds the center unless the geometry states it, and reconstructs. The file for
    --geometry holds what an experiment has under `geometry:`. It may also give `values`, as the stage `read` does.
    """
    load_library()
    from tomoloom_flows.cli.running import execute
    from tomoloom_flows.cli.shortcuts import reconstruction

    execute(reconstruction(scan, method, geometry, settings or []), out, memory, preview=preview)


def try_center(
    scan: Scan,
    center: Annotated[float | None, typer.Option(metavar="COLUMN", help="The middle of the centers to try.")] = None,
    step: Annotated[float | None, typer.Option(metavar="COLUMNS", help="The distance between two centers.")] = None,
    count: Annotated[int | None, typer.Option(metavar="N", help="How many centers to try. Default: 21.")] = None,
    row: Annotated[
        int | None, typer.Option(metavar="N", help="The detector row to reconstruct. Default: the middle one.")
    ] = None,
    out: Out = None,
    geometry: GeometryFile = None,
    settings: Settings = None,
    memory: Memory = None,
) -> None:
    """Reconstruct one slice at many centers, to choose one by eye."""
    load_library()
    from tomoloom_flows.cli.running import execute
    from tomoloom_flows.cli.shortcuts import center_trial

    given = {"center": center, "step": step, "count": count, "row": row}
    execute(center_trial(scan, geometry, settings or [], given), out, memory)
