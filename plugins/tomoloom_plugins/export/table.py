"""The defect table as CSV."""

import csv
from pathlib import Path

from tomoloom import Array, Scene
from tomoloom.formats import as_safe_cell


def write_csv(scene: Scene, path: Path) -> None:
    table = scene.table("defect")
    columns = [_texts(values, _names(scene, column)) for column, values in table.items()]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["defect", *table])
        writer.writerows([number, *row] for number, row in enumerate(zip(*columns, strict=True), 1))


def _names(scene: Scene, column: str) -> list[str] | None:
    """What a column's whole numbers stand for, if it says."""
    variable = f"defect_{column}" if f"defect_{column}" in scene else column
    return scene[variable].attrs.get("names")


def _texts(values: Array, names: list[str] | None) -> list[str]:
    if names:
        return [as_safe_cell(names[int(value)]) for value in values]
    if values.dtype.kind == "f":
        return [f"{value:.7g}" for value in values]
    return [str(int(value)) for value in values]
