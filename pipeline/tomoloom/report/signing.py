"""The signatures in a report. They are put into the finished page, since its volumes may be gone by then."""

import re
from pathlib import Path
from typing import Any

from markupsafe import Markup

from tomoloom.base.files import write_atomically
from tomoloom.report.templates import templates
from tomoloom.results.signatures import signatures_of
from tomoloom.store.folder import REPORT, is_ours, read_summary

_SECTION = re.compile(r'<section id="signatures">.*?</section>', re.DOTALL)
_END_OF_HEADER = "</header>"


def signatures_html(folder: Path, summary: dict[str, Any]) -> Markup:
    signatures = signatures_of(folder, summary) if summary.get("verdict") else []
    return Markup(templates().get_template("signatures.html").render(signatures=signatures))


def show_signatures(folder: Path) -> None:
    """Brings the report of a finished result up to date with its signatures."""
    path = folder / REPORT
    if not is_ours(path):  # a case of a large sweep has none
        return
    page = path.read_text("utf-8")
    section = str(signatures_html(folder, read_summary(folder)))
    page, found = _SECTION.subn(lambda _: section, page, count=1)
    if not found:  # version 0.1.0 wrote it
        page = page.replace(_END_OF_HEADER, _END_OF_HEADER + section, 1)
    write_atomically(path, page, durably=True)
