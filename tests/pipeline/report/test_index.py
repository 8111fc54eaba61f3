"""What a page of the index says."""

from dataclasses import replace

import pytest

from reports import MARKUP, parsed, texts
from tomoloom.report.index import render_index


@pytest.fixture(scope="module")
def page(listing):
    return parsed(render_index(listing))


def test_each_value_has_a_numeric_column_and_the_ruled_come_first(page):
    assert texts(page, "th.number") == ["Porosity %", "Depth of the shallowest defect mm"]
    assert [cell["data-order"] for cell in page.select("td.number[data-order]")] == ["2", "1", "0.5"]
    assert set(texts(page, "td.extra")) == {"no defects found near a surface", ""}
    assert texts(page, "td.beyond.fail") == ["2"]


def test_a_doubt_stands_first_and_once_and_then_who_signed(page):
    doubt, signature = texts(page.select(".findings")[1], "p")
    assert doubt == f"Doubt: Some views are dark, so the beam may have been off. {MARKUP}."
    assert signature == f"Settled as pass by {MARKUP} on 2030-01-02: Scanned again."


def test_text_stays_text(page):
    assert MARKUP in texts(page, ".scan")
    assert len(page.select("script")) == 1
    assert not page.select("img")
    assert page.select_one(".scan a")["href"] == "castings/part%20%234/report.html"


def test_a_stopped_service_and_its_troubles_are_said(page):
    assert texts(page, ".warning") == ["The service has stopped. No new scan is judged.", "The disk is nearly full."]


def test_an_older_page_leads_back_and_does_not_reload(listing):
    page = parsed(render_index(replace(listing, is_latest=False, warnings=[])))
    assert page.select_one("nav a")["href"] == "index.html"
    assert not page.select("[data-reloads], [http-equiv=refresh], .warning")


def test_an_index_without_scans_says_so(listing):
    assert "None yet." in render_index(replace(listing, rows=[]))
