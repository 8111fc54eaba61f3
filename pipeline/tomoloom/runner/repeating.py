"""The experiment that made a result folder, or one case of a sweep."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tomoloom.base.errors import InputError
from tomoloom.experiment.as_run import one_case
from tomoloom.experiment.document import Document
from tomoloom.experiment.recipe import Recipe
from tomoloom.store.folder import CASES, EXPERIMENT, experiment_path, is_ours, read_summary


def recipe_of_result(folder: Path, settings: Iterable[str]) -> Recipe:
    path = experiment_path(folder)
    is_case = not path.exists() and folder.resolve().parent.name == CASES
    document = _document_of_case(folder.resolve()) if is_case else _document_in(folder)
    recipe = Recipe(document, settings)
    with suppress(InputError):  # the last run there did not finish
        recipe.former_scans = read_summary(folder).get("scans", [])
    return recipe


def _document_in(folder: Path) -> Document:
    path = experiment_path(folder)
    if not path.exists():
        raise InputError(f"{folder} holds no {EXPERIMENT}: name the experiment's own file")
    return Document.of_result(path) if is_ours(path) else Document.read(path)


def _document_of_case(folder: Path) -> Document:
    """A case keeps no experiment of its own. Its coordinates pick its choices from those that its sweep lists."""
    home = folder.parents[1]
    summary = read_summary(home)
    by_name = {case["name"]: case["coordinates"] for case in summary.get("cases", ())}
    if folder.name not in by_name:
        raise InputError(f"{folder.name} is no case of the result in {home}")
    labels = summary["sweep"]
    recipe = Recipe(_document_in(home))
    listed = recipe.outline.sweep or {}
    if any(len(listed.get(axis, ())) != len(labels[axis]) for axis in labels):
        raise InputError(f"the sweep in {recipe.document.path} has been edited: run that file")
    choices = {axis: values[0] for axis, values in listed.items()}  # a setting is listed as an axis of one choice
    for axis, label in by_name[folder.name].items():
        choices[axis] = listed[axis][labels[axis].index(label)]
    content = one_case(recipe, choices) | {"name": f"{recipe.name}: {folder.name}"}
    return Document(content, recipe.document.path)
