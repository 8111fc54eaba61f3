"""A page of the index of `tomoloom serve`."""

from datetime import date

from tomoloom.base.text import printable
from tomoloom.report.templates import templates
from tomoloom.results.listing import IndexPage, IndexRow


def render_index(page: IndexPage) -> str:
    days: dict[date, list[IndexRow]] = {}
    for row in page.rows:
        days.setdefault(row.time.date(), []).append(row)
    return printable(templates().get_template("index.html").render(page=page, days=days))
