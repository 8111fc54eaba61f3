"""What stands at the head of a report: the way back to its index, and what is known of the part and the scan."""

from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from tomoloom.base.text import number
from tomoloom.plugin.scene import Scene
from tomoloom.results.glossary import term_of
from tomoloom.results.listing import IndexPage
from tomoloom.store.folder import is_ours

_FIRST = ("part", "serial", "operator")
_MOST_LEVELS_UP = 4  # a plain choice: a served result lies two folders under its index


class Link(NamedTuple):
    address: str
    text: str


def index_above(out: Path) -> Link | None:
    """To the index of `tomoloom serve`, if the result lies under one."""
    for levels, folder in enumerate(out.parents[:_MOST_LEVELS_UP], 1):
        with suppress(OSError):
            if is_ours(folder / IndexPage.latest):
                return Link("../" * levels + IndexPage.latest, "All scans")
    return None


def details(summary: dict[str, Any], scene: Scene, viewer: dict[str, Any] | None) -> list[tuple[str, str]]:
    """Each has a title and a text. What is not known is left out."""
    about = {name: text for name, text in summary.get("about", {}).items() if text}
    found = [_stated(name, about[name]) for name in _FIRST if name in about]
    found += _scan_file(summary)
    found += [_stated(name, text) for name, text in about.items() if name not in _FIRST]
    if geometry := scene.facts.get("geometry"):
        found += _of_geometry(geometry)
    elif "model" in scene:
        found.append(("Model", scene["model"].caption))
    if viewer:
        found += _of_grid(viewer)
    return found


def _stated(name: str, text: str) -> tuple[str, str]:
    term = term_of(name)
    return term.title, term.with_unit(text)


def _scan_file(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """From the first step's parameters, where a path that may name a patient has its alias."""
    if not summary.get("scans"):
        return []
    path = summary["steps"][0]["parameters"].get("path")
    if isinstance(path, list):
        return [("Scan files", ", ".join(PurePath(each).name for each in path))]
    return [("Scan file", PurePath(path).name)] if isinstance(path, str) else []


def _of_geometry(geometry: Any) -> list[tuple[str, str]]:
    return [
        ("Scan", f"{geometry.beam.capitalize()} beam, {geometry.shape[0]:,} views"),
        ("Detector", f"{geometry.columns} \N{MULTIPLICATION SIGN} {geometry.rows} pixels"),
    ]


def _of_grid(viewer: dict[str, Any]) -> list[tuple[str, str]]:
    times = " \N{MULTIPLICATION SIGN} "
    sides = [number(side) for side in viewer["voxel"][::-1]]
    size = sides[0] if len(set(sides)) == 1 else times.join(sides)
    return [
        ("Volume", f"{times.join(map(str, viewer['shape'][::-1]))} voxels"),
        ("Voxel size", "not known" if viewer["unit"] == "pixel" else f"{size} {viewer['unit']}"),
    ]
