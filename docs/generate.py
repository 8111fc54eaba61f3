"""Writes the three pages of the reference from the code: `make docs`."""

import re
from importlib import import_module
from pathlib import Path

import griffe
import typer

from tomoloom.experiment import reference
from tomoloom_flows.cli import app

DOCS = Path(__file__).parent
PUBLIC_MODULES = [
    "tomoloom",
    "tomoloom.prior",
    "tomoloom.formats",
    "tomoloom.arrays",
    "tomoloom.materials",
    "tomoloom.meshes",
    "tomoloom.operators",
    "tomoloom.solvers",
    "tomoloom.inversion",
    "tomoloom.learn",
    "tomoloom.testing",
]
OTHER_PUBLIC_NAMES = [
    "tomoloom.operators.geometry.Grid",
    "tomoloom.learn.bridge.Layer",
    "tomoloom.learn.bridge.Slices",
    "tomoloom.learn.splines.fit_spline",
    "tomoloom.learn.splines.prune_spline",
    "tomoloom.solvers.driver.solve_resumably",
    "tomoloom.solvers.driver.repeat",
]


def pages():
    return {"stages": reference.markdown() + "\n", "commands": commands_page(), "api": api_page()}


def commands_page():
    paragraphs = ["# Command reference", "This page is generated from `tomoloom COMMAND --help`."]
    paragraphs += help_of(typer.main.get_command(app), "tomoloom")
    return "\n\n".join(paragraphs) + "\n"


def help_of(command, name):
    context = typer.Context(command, info_name=name, terminal_width=110)
    yield f"## {name}"
    yield f"```text\n{command.get_help(context)}\n```"
    for part, subcommand in getattr(command, "commands", {}).items():
        yield from help_of(subcommand, f"{name} {part}")


def api_page():
    loader = griffe.GriffeLoader(search_paths=[DOCS.parent / "pipeline"], allow_inspection=False)
    loader.load("tomoloom")
    library = loader.modules_collection
    paragraphs = [
        "# Python API reference",
        "This page is generated from the docstrings. [Writing a plugin](plugins.md) shows the main names in use.",
        "It lists every public name. The built-in plugins import no others, and any name that is not here may change.",
    ]
    first_listed = {}
    for module in PUBLIC_MODULES:
        names = sorted(import_module(module).__all__, key=str.lower)
        paragraphs += [f"## {module}", text_of(library[module]).partition("\n\n")[0]]
        paragraphs.append(", ".join(f"`{name}`" for name in names))
        for name in names:
            paragraphs += entry(name, library[f"{module}.{name}"], module, first_listed)
    paragraphs.append("## Other public names")
    for path in OTHER_PUBLIC_NAMES:
        paragraphs += entry(path, library[path], path.rpartition(".")[0], first_listed)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def entry(title, item, module, first_listed):
    yield f"### `{title}`"
    if first_listed.setdefault(item.canonical_path, module) != module:
        yield f"The same as in `{first_listed[item.canonical_path]}`."
        return
    yield f"`{signature(item)}`"
    yield text_of(item)
    if item.is_class:
        members = [member for name, member in item.members.items() if is_shown(name, member)]
        yield "\n".join(member_line(member) for member in members)


def is_shown(name, member):
    is_field = member.is_attribute and member.annotation is not None
    return not name.startswith("_") and bool(member.has_docstring or is_field)


def member_line(member):
    text = " ".join(text_of(member).split())
    return f"- `{signature(member)}`. {text}".removesuffix(". ")


def signature(item):
    if item.is_class:
        return f"class {item.name}({', '.join(map(str, item.bases))})".removesuffix("()")
    if item.is_function:
        written = str(item.signature())
        return re.sub(r"\((self|cls)(, )?", "(", written)
    return f"{item.name}: {item.annotation}" if item.annotation else f"{item.name} = {item.value}"


def text_of(item):
    return item.docstring.value if item.docstring else ""


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / f"{name}.md").write_text(text, "utf-8")
