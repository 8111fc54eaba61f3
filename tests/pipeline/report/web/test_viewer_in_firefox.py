"""The viewer in Firefox."""

import re
import shutil

import numpy as np
import pytest

from browsers import firefox
from browsers.browsing import (
    DESKTOP,
    PHONE,
    TABLET,
    assert_shows,
    center_of,
    cursor,
    drawn,
    line,
    picture,
    point_of,
    value_of,
)
from reports import IMAGE, PORES

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("firefox")]
YELLOW = (255, 212, 0)
CANVAS = "#pane-z canvas"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not (program := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("needs firefox on the PATH")
    with firefox.started(program, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def page(tab, part, request):
    tab.open(part.whole / "report.html", *getattr(request, "param", DESKTOP))
    yield tab
    assert tab.complaints == []


def enter(page, selector, value):
    page.evaluate(f"""(input => {{
        input.value = {value};
        input.dispatchEvent(new Event('input'));
    }})(document.querySelector('{selector}'))""")


@pytest.mark.parametrize("page", [DESKTOP, TABLET, PHONE], indirect=True, ids=["desktop", "tablet", "phone"])
def test_a_slice_has_the_grays_of_its_voxels(page):
    for switch in ("#labels", "#rings", "#crosshair"):
        page.click(switch)
    enter(page, "#pane-z input", 12)
    enter(page, "#level-number", 0.025)
    enter(page, "#width-number", 0.06)
    assert_shows(page, IMAGE[12], 0.025, 0.06)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_click_moves_the_crosshair_and_a_row_leads_to_its_defect(page):
    page.drag(CANVAS, [point_of(page, "z", 30, 20)])
    assert cursor(page) == (24, 30, 20)
    for _ in range(2):
        page.click("#defects th[title=x_mm]")
    page.click("#defects tbody td")
    assert cursor(page) == min((center for center, _ in PORES), key=lambda center: center[2])


def test_the_ruler_measures_in_millimeters(page):
    page.click("#ruler")
    page.drag(CANVAS, line(point_of(page, "z", 5, 5), point_of(page, "z", 35, 45)))
    assert float(re.fullmatch(r"Length: (\S+) mm", value_of(page, "#length"))[1]) == pytest.approx(20, abs=0.15)


def test_one_press_in_a_box_moves_the_level_a_little(page):
    before = float(value_of(page, "#level-number"))
    after = drawn(page, "(box => (box.stepUp(), box.valueAsNumber))(document.querySelector('#level-number'))")
    assert 0 < after - before <= float(value_of(page, "#width")) / 20


def test_the_part_turns_in_3d(page):
    before = picture(page, "3d")
    middle = before.shape[1] / 2
    assert (before.sum(axis=-1) > 0).mean() > 0.25
    page.drag("#pane-3d canvas", line((20, 100), (320, 100)))  # about half a turn
    after = picture(page, "3d")
    assert np.sign(center_of(after, YELLOW)[1] - middle) == -np.sign(center_of(before, YELLOW)[1] - middle)


@pytest.mark.parametrize("page", [TABLET], indirect=True, ids=["tablet"])
def test_two_fingers_zoom(page):
    page.drag(CANVAS, line((150, 100), (110, 100)), line((190, 100), (230, 100)), pointer="touch")
    assert 2 ** float(value_of(page, "#zoom")) == pytest.approx(3, rel=0.02)
