"""The three pages in Chromium: on a desk, on a tablet and on a phone, with touch, and in print."""

import re

import numpy as np
import pytest

import tomoloom
from browsers.browsing import (
    DESKTOP,
    PHONE,
    TABLET,
    center_of,
    cursor,
    cut_off,
    line,
    new_tab,
    opened,
    picture,
    point_of,
    touch,
    value_of,
)
from reports import PORES
from tomoloom.report.index import render_index

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("layouts")]
SIZES = pytest.mark.parametrize("size", [DESKTOP, TABLET, PHONE], ids=["desktop", "tablet", "phone"])
TOUCHED = pytest.mark.parametrize("size", [TABLET, PHONE], ids=["tablet", "phone"])
A4 = (688, 1017)  # pixels within the margins
YELLOW = (255, 212, 0)
CANVAS = "#pane-z canvas"


@pytest.fixture
def tab(chromium, size):
    tab = new_tab(chromium, size)
    yield tab
    tab.close()


@pytest.fixture
def report(tab, part):
    with opened(tab, part.whole):
        yield tab


@pytest.fixture(scope="module")
def sweep(plugin, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    tomoloom.run({"steps": [{"score": {"others": 25}}], "sweep": {"score.x": [1, 3, 4], "seed": [0, 1]}}, out)
    return out


@pytest.fixture
def index(tab, listing, tmp_path):
    (tmp_path / "index.html").write_text(render_index(listing), "utf-8")
    tab.clock.install()
    with opened(tab, tmp_path / "index.html"):
        yield tab


def widths(page, selector):
    return [element.bounding_box()["width"] for element in page.locator(f"{selector}:visible").all()]


def scans(page):
    return page.locator("td.scan:visible").all_text_contents()


@SIZES
def test_nothing_of_the_report_is_cut_off(report, size):
    assert report.evaluate("document.documentElement.scrollWidth") == size[0]
    assert cut_off(report) == []
    assert report.locator(".rules td:visible").count() == 12
    assert min(widths(report, "[type=range]")) > 130


@SIZES
def test_the_table_stays_in_view_with_the_slices(report, size):
    report.click("#defects tbody tr:last-child td")
    assert cursor(report) == PORES[3][0]
    for element in report.locator(".pane canvas:visible, #defects [aria-current=true]").all():
        box = element.bounding_box()
        assert box["y"] >= -1
        assert box["y"] + box["height"] <= size[1] + 1


@TOUCHED
def test_a_tap_moves_the_crosshair_and_a_swipe_scrolls_the_page(report):
    touch(report, CANVAS, [point_of(report, "z", 30, 20)])
    assert cursor(report) == (24, 30, 20)
    before = report.evaluate("scrollY")
    touch(report, CANVAS, line((60, 200), (60, 40)))
    report.wait_for_function(f"() => scrollY > {before}")
    assert cursor(report) == (24, 30, 20)


@TOUCHED
def test_two_fingers_zoom_about_what_they_hold_and_then_one_pans(report):
    (_, y, x), _ = PORES[0]
    column, row = point_of(report, "z", y, x)
    touch(report, CANVAS, line((column - 20, row), (column - 60, row)), line((column + 20, row), (column + 60, row)))
    assert 2 ** float(value_of(report, "#zoom")) == pytest.approx(3, rel=0.02)
    touch(report, CANVAS, line((100, 100), (130, 80)))
    assert center_of(picture(report), YELLOW) == pytest.approx((row - 20, column + 30), abs=3)
    assert cursor(report) == PORES[0][0]
    assert report.evaluate("visualViewport.scale") == 1


@TOUCHED
def test_a_finger_draws_the_ruler_and_turns_the_part(report):
    report.tap("#ruler")
    touch(report, CANVAS, line(point_of(report, "z", 5, 30), point_of(report, "z", 45, 30)))
    assert float(re.fullmatch(r"Length: (\S+) mm", value_of(report, "#length"))[1]) == pytest.approx(16, abs=0.15)
    report.check("[name=view][value='3d']")
    before = center_of(picture(report, "3d"), YELLOW)
    touch(report, "#pane-3d canvas", line((30, 100), (330, 100)))  # about half a turn
    middle = picture(report, "3d").shape[1] / 2
    assert np.sign(center_of(picture(report, "3d"), YELLOW)[1] - middle) == -np.sign(before[1] - middle)


@pytest.mark.parametrize("size", [DESKTOP])
def test_the_printed_report_has_a_key_all_rows_and_room_to_sign(report):
    assert not report.is_visible(".sign-off")
    report.set_viewport_size({"width": A4[0], "height": A4[1]})
    report.emulate_media(media="print")
    assert report.locator(".sign-off span").all_inner_texts() == ["Inspected by", "Decision", "Date", "Signature"]
    assert report.locator("#key .key:visible").all_inner_texts() == [
        "Outline of the part",
        "Pore (4)",
        "Breaks a rule",
        "The chosen defect",
    ]
    assert report.locator("canvas:visible").count() == 4
    assert not report.is_visible("#level")
    assert cut_off(report) == []


@SIZES
def test_nothing_of_a_sweep_is_cut_off(tab, sweep, size):
    with opened(tab, sweep):
        assert tab.evaluate("document.documentElement.scrollWidth") == size[0]
        assert cut_off(tab) == []
        assert tab.locator("tr.best").first.bounding_box()["y"] < size[1]


@pytest.mark.parametrize("size", [A4])
def test_a_sweep_prints_whole(tab, sweep):
    with opened(tab, sweep):
        tab.emulate_media(media="print")
        assert tab.evaluate("[...document.querySelectorAll('.wide')].every(box => box.scrollWidth <= box.clientWidth)")
        assert cut_off(tab) == []
        assert tab.locator("td:not(:empty):visible").count() == tab.locator("td:not(:empty)").count() > 250


@SIZES
def test_the_index_leaves_its_reasons_room(index, size):
    assert index.evaluate("document.documentElement.scrollWidth") == size[0]
    assert index.evaluate("document.querySelector('.wide').scrollWidth") <= size[0]
    assert cut_off(index) == []
    assert min(widths(index, ".findings")) > 300


@SIZES
def test_the_index_filters_and_sorts(index):
    index.click("th[title=porosity_percent]")
    index.click("th[title=porosity_percent]")
    assert scans(index)[:3] == ["part 1", "part 2", "part 4"]
    index.fill("#search", "POROSITY is")
    assert scans(index) == ["part 1", "part 4"]
    index.check("[name=status][value=fail]")
    assert scans(index) == ["part 4"]
    assert not index.is_visible("td.extra >> nth=0")
    index.check("#all-values")
    assert index.locator("td.extra:visible").all_text_contents() == ["no defects found near a surface"]


@pytest.mark.parametrize("size", [DESKTOP])
def test_the_index_reloads_itself_and_keeps_the_filter_and_the_order(index):
    index.fill("#search", "part")
    for _ in range(2):
        index.click("th[title=porosity_percent]")
    with index.expect_navigation():
        index.clock.fast_forward(31_000)
    index.locator("th[aria-sort=ascending]").wait_for()
    assert index.input_value("#search") == "part"
    assert scans(index) == ["part 1", "part 2", "part 4"]
