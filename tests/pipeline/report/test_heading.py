"""The way from a report back to its index."""

import pytest

from reports import parsed, report_of
from tomoloom.report.index import render_index


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "castings/part 1").mkdir(parents=True)
    return tmp_path / "castings/part 1"


def test_a_served_report_links_back_to_its_index(folder, listing, tmp_path):
    (tmp_path / "index.html").write_text(render_index(listing), "utf-8")
    assert parsed(report_of(folder, {})).select_one("nav a")["href"] == "../../index.html"


def test_someone_elses_index_is_not_linked(folder, tmp_path):
    (tmp_path / "index.html").write_text("<html>")
    assert not parsed(report_of(folder, {})).select("nav")
