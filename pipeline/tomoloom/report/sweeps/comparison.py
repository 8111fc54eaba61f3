"""The report of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from tomoloom.base.text import folder_name, text_of
from tomoloom.plugin.facts import Chart
from tomoloom.plugin.findings import Findings, Table
from tomoloom.report.heading import index_above
from tomoloom.report.signing import signatures_html
from tomoloom.report.sweeps.differences import MINUS
from tomoloom.report.sweeps.gallery import Gallery
from tomoloom.report.sweeps.means import varied
from tomoloom.report.sweeps.scores import Rows, best_by, scores_among
from tomoloom.report.tables import Cell, Column, Row, Sheet, cell_of, is_number, verdict_cell
from tomoloom.report.templates import fitted, script
from tomoloom.results.glossary import Term, term_of
from tomoloom.results.table import case_rows, columns_of
from tomoloom.store.folder import REPORT, SUMMARY, TABLE

_MOST_ROWS = 200  # a page shows no more
_MOST_LEADING_COLUMNS = 9  # which fit across a sheet of paper


@dataclass(frozen=True)
class Section:
    """A table, and the file that has all of it."""

    title: str
    sheet: Sheet
    row_count: int
    file: str
    caption: str
    best: str = ""
    """Says which setting has the best score."""


def render_comparison(
    summary: dict[str, Any],
    findings: Findings,
    charts: dict[str, Chart],
    gallery: Gallery | None,
    out: Path,
    linked: bool,
) -> str:
    """`out` is the sweep's folder. `linked` says whether each case has a report of its own."""
    axes = list(summary["sweep"])
    tables = {name: item for name, item in findings.items() if isinstance(item, Table)}
    sections = [_section(table, f"{folder_name(name)}.csv", axes) for name, table in tables.items()]
    cases = _cases(summary, linked, is_judged="means" not in tables)
    sections.append(cases)
    sections.sort(key=lambda section: not section.best)
    if sections[0].best and len(sections[0].sheet.columns) > _MOST_LEADING_COLUMNS:
        sections.insert(0, _only_scores(sections[0], axes))
    found_charts = [item for item in findings.values() if isinstance(item, Chart)]
    scores = scores_among(list(charts))
    return fitted(
        "comparison.html",
        summary=summary,
        back=index_above(out),
        signatures=signatures_html(out, summary),
        leading=sections[0],
        score_charts=[*found_charts, *(charts[name] for name in scores)],
        gallery=gallery,
        sections=sections[1:],
        other_charts=[chart for name, chart in charts.items() if name not in scores],
        script=script("sorting.js"),
    )


def _cases(summary: dict[str, Any], linked: bool, is_judged: bool) -> Section:
    """Where a setting is repeated, its mean is judged, and not its luckiest case."""
    shown = [*summary["sweep"], "verdict", *varied(summary), "doubts", "error"]
    rows = [{name: row.get(name) for name in shown} for row in case_rows(summary)]
    words = "The time is that of all a case's steps, when they were computed."
    if not linked:
        words += " With so many cases, none has a report of its own, so each links to its summary."
    links = [_link_to(case, index, linked) for index, case in enumerate(summary["cases"])]
    return _section(Table("Cases", rows, words), TABLE, list(summary["sweep"]), is_judged, links)


def _section(table: Table, file: str, axes: list[str], is_judged: bool = True, links: Sequence[Cell] = ()) -> Section:
    """The settings come first, and then the scores, in each of which the best is marked."""
    columns = columns_of(table.rows[:_MOST_ROWS])
    has_differences = MINUS in columns
    if has_differences:
        axes = [*axes, MINUS]
        is_judged = False
    scores = scores_among([name for name in columns if name not in axes])
    names = [name for name in dict.fromkeys([*axes, "verdict", *scores, *columns]) if name in columns]
    has_settings = any(axis in columns for axis in axes)
    bests = [best for score in scores if is_judged and has_settings and (best := best_by(score, table.rows))]
    winners = bests[0].rows if bests else []
    if table.answer:
        winners = [0]
    marked = {(number, best.score) for best in bests for number in best.rows}

    rows = []
    for number in _shown_rows(table.rows, winners):
        cells = [
            _cell(name, table.rows[number].get(name), axes, (number, name) in marked, has_differences) for name in names
        ]
        if links:
            cells.insert(0, links[number])
        rows.append(Row(cells, "best" if number in winners else ""))
    headings = [Column(_term(name, axes), any(map(is_number, columns[name])), name) for name in names]
    if links:
        headings.insert(0, Column(Term("Case"), is_numeric=False))
    sentence = bests[0].sentence(table.rows, axes) if bests else ""
    return Section(table.title, Sheet(headings, rows), len(table.rows), file, table.caption, table.answer or sentence)


def _only_scores(section: Section, axes: list[str]) -> Section:
    columns = section.sheet.columns
    names = ("", *axes, "verdict", "seconds")  # the links have no name
    is_kept = [column.name in names or column.term.better for column in columns]
    rows = [replace(row, cells=list(compress(row.cells, is_kept))) for row in section.sheet.rows]
    return replace(section, title=f"Scores: {section.title.lower()}", sheet=Sheet([*compress(columns, is_kept)], rows))


def _shown_rows(rows: Rows, winners: list[int]) -> list[int]:
    """If not all have room, the best comes first."""
    if len(rows) <= _MOST_ROWS:
        return list(range(len(rows)))
    return list(dict.fromkeys([*winners[:1], *range(_MOST_ROWS)]))[:_MOST_ROWS]


def _term(name: str, axes: list[str]) -> Term:
    """An axis keeps the name that the experiment gave it."""
    return Term(name) if name in axes else term_of(name)


def _cell(name: str, item: Any, axes: list[str], is_best: bool, is_difference: bool) -> Cell:
    if name in axes and item is not None:
        return Cell(text_of(item), item if is_number(item) else None, style="setting")
    if name == "verdict":
        return verdict_cell(item)
    term = replace(term_of(name), if_zero=None) if is_difference else term_of(name)
    cell = cell_of(item, term, "top" if is_best else "")
    return replace(cell, style="message") if name in ("error", "doubts") else cell


def _link_to(case: dict[str, Any], index: int, linked: bool) -> Cell:
    """A case that failed has left nothing."""
    link = "" if case["error"] else f"{case['folder']}/{REPORT if linked else SUMMARY}"
    return Cell(f"Case {index + 1}", index, style="setting", link=link)
