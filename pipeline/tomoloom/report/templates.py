"""Fills the pages' templates. All text is escaped, and no report reaches 10 MB."""

import re
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from tomoloom.base.text import number, printable, text_of
from tomoloom.report.drawing import layout
from tomoloom.results import wording
from tomoloom.results.glossary import term_of
from tomoloom.results.software import generator

MOST_BYTES = 10_000_000
_MOST_CHARACTERS = 1000  # of any one text; a plain choice
_LIST_LENGTHS = (200, 50, 12, 3, 1)  # a plain choice
_IMPORT = re.compile(r'^import .* from "\./(.+)";\n', re.MULTILINE)


@dataclass(frozen=True)
class Script:
    text: Markup
    sha256: str
    """A page's security policy lets no other script run."""


@cache
def templates() -> Environment:
    loader = PackageLoader("tomoloom.report", "web")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_short)
    environment.filters |= {"number": number, "label": text_of, "layout": layout, "term": term_of}
    environment.filters["sentence"] = wording.sentence
    environment.globals |= {"generator": generator(), "wording": wording}
    return environment


def fitted(template: str, **context: Any) -> str:
    """The template shows the first `most` of every list, and that shrinks until the page is small enough.

    Its pictures must leave room for one of each.
    """
    pages = (templates().get_template(template).render(context, most=most) for most in _LIST_LENGTHS)
    return next(page for page in pages if len(page.encode()) < MOST_BYTES)


@cache
def script(name: str) -> Script:
    """A module of web/scripts and those that it imports, joined into one, since a page may load no other file."""
    sources: dict[str, str] = {}

    def add(module: str) -> None:
        if module in sources:
            return
        source = files("tomoloom.report").joinpath("web", "scripts", module).read_text("utf-8")
        for imported in _IMPORT.findall(source):
            add(imported)
        sources[module] = _IMPORT.sub("", source)

    add(name)
    text = "\n".join(sources.values())
    return Script(Markup(text), b64encode(sha256(text.encode()).digest()).decode())


def _short(value: Any) -> Any:
    """What must stay whole, such as an address, is escaped in the template."""
    if isinstance(value, Markup | int | float):
        return value
    text = printable(str(value))
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"
