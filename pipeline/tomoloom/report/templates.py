"""Fills the pages' templates. All text is escaped, and no report reaches 10 MB."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from tomoloom.base.text import number, printable, text_of
from tomoloom.report.drawing import layout
from tomoloom.results.software import generator

MOST_BYTES = 10_000_000
_MOST_CHARACTERS = 1000


@cache
def templates() -> Environment:
    loader = PackageLoader("tomoloom.report", "web")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_short)
    environment.filters |= {"number": number, "label": text_of, "layout": layout}
    environment.globals["generator"] = generator()
    return environment


def fitted(template: str, **context: Any) -> str:
    """The template shows the first `most` of every list, and that shrinks until the page is small enough.

    Its pictures must leave room for one of each.
    """
    pages = (templates().get_template(template).render(context, most=most) for most in (200, 50, 12, 3, 1))
    return next(page for page in pages if len(page.encode()) < MOST_BYTES)


def _short(value: Any) -> Any:
    """What must stay whole, such as an address, is escaped in the template."""
    if isinstance(value, Markup):
        return value
    text = printable(str(value))
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"
