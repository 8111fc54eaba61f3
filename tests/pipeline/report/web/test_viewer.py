"""The viewer in Chromium, with a mouse and keys."""

import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import tomoloom
from browsers.browsing import (
    assert_shows,
    center_of,
    cursor,
    drawn,
    new_tab,
    opened,
    picture,
    pixels_of,
    point_of,
    value_of,
    voxels,
)
from reports import FILE_NAME, IMAGE, INDICES, MARKUP, PORES, SHAPE, STD, TRUTH, VOXEL, report_of, volume
from tomoloom.report import views
from tomoloom.report.pictures import CLASS_COLORS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("viewer")]
YELLOW = (255, 212, 0)
RED = (255, 59, 48)


@pytest.fixture(scope="module")
def tab(chromium):
    return new_tab(chromium)


@pytest.fixture(scope="module")
def pages(chromium, part):
    """One has the whole volume, and one an overview."""
    folder = part.whole.with_name("reduced")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "MOST_BINS", 8000)
        tomoloom.run(part.experiment, folder)
    with opened(new_tab(chromium), part.whole) as whole, opened(new_tab(chromium), folder) as reduced:
        yield {"whole": whole, "reduced": reduced}


@pytest.fixture
def page(pages, request):
    """As it opens, but with no overlay."""
    page = pages[getattr(request, "param", "whole")]
    page.evaluate("""() => {
        for (const input of document.querySelectorAll('#viewer :is([type=checkbox], [type=radio])')) {
            input.checked = ['image', 'all'].includes(input.value);
        }
        document.activeElement.blur();
        document.querySelector('#reset').click();
    }""")
    drawn(page, "null")
    return page


def set_window(page, level, width):
    page.fill("#level-number", str(level))
    page.fill("#width-number", str(width))


def choose(page, number):
    page.click(f"#defects td:first-child[data-order='{number}']")


def drag(page, selector, start, end):
    page.hover(selector, position={"x": start[0], "y": start[1]})
    page.mouse.down()
    box = page.locator(selector).bounding_box()
    page.mouse.move(box["x"] + end[0], box["y"] + end[1])
    page.mouse.up()


def test_each_slider_shows_its_slice(page):
    set_window(page, 0.025, 0.06)
    for axis, (dim, index) in enumerate([("z", 12), ("y", 33), ("x", 13)]):
        page.fill(f"#pane-{dim} input", str(index))
        assert_shows(page, IMAGE.take(index, axis), 0.025, 0.06, dim)
    assert page.text_content("#pane-z output") == "z = -3 mm"


def test_clicks_keys_and_the_wheel_move_the_crosshair(page):
    x, y = point_of(page, "y", 7, 45)
    page.click("#pane-y canvas", position={"x": x, "y": y})
    assert cursor(page) == (7, 14, 45)
    found = re.fullmatch(r"x 5.8, y -4.2, z -5.5 mm · image (\S+) \S* · the part · (.*)", value_of(page, "#readout"))
    assert float(found[1]) == pytest.approx(IMAGE[7, 14, 45], abs=1e-4)
    assert found[2] == MARKUP[:48]
    for key in ("PageUp", "ArrowDown"):
        page.keyboard.press(key)
    assert cursor(page) == (7, 23, 45)
    page.mouse.wheel(0, 100)
    page.wait_for_function("() => document.querySelector('#pane-y input').value === '22'")


def test_a_narrow_window_brings_out_the_noise(page):
    page.fill("#pane-z input", "5")
    set_window(page, 0.05, 0.008)
    assert_shows(page, IMAGE[5], 0.05, 0.008, within=1.5)
    assert len(np.unique(voxels(page)[8:-8])) > 120
    page.fill("#level", "0.048")
    assert_shows(page, IMAGE[5], 0.048, 0.008, within=1.5)

    page.hover("#pane-z canvas")
    page.mouse.down(button="right")
    page.hover("#pane-z canvas", position={"x": 330, "y": 120})
    page.mouse.up(button="right")
    level = float(value_of(page, "#level"))
    width = float(value_of(page, "#width"))
    assert level > 0.049
    assert width > 0.012
    assert cursor(page)[1:] == PORES[0][0][1:]
    assert_shows(page, IMAGE[5], level, width, within=1.5)


@pytest.mark.parametrize("key", ["ArrowUp", "ArrowDown"])
@pytest.mark.parametrize("box", ["#level-number", "#width-number"])
def test_one_press_in_a_box_changes_the_grays_a_little(page, box, key):
    page.fill("#pane-z input", "5")
    set_window(page, 0.04, 0.05)
    before = voxels(page)[8:-8, 8:-8].mean()
    page.press(box, key)
    assert 1 < abs(voxels(page)[8:-8, 8:-8].mean() - before) < 15


def test_overlays_are_switched(page):
    page.fill("#pane-z input", "9")
    plain = picture(page)
    rows, columns = pixels_of(plain.shape, "z")
    page.check("#labels")
    changed = (picture(page) != plain).any(axis=-1)
    assert changed[rows[36] : rows[30], columns[10] : columns[16]].any()  # around the second pore
    assert not changed[rows[28] : rows[5], columns[5] : columns[56]].any()
    page.uncheck("#labels")
    page.check("#regions")
    assert np.array_equal(np.ptp(voxels(page), axis=-1)[8:-8] > 20, INDICES[2, 9, 8:-8] > 30)
    page.uncheck("#regions")
    assert np.array_equal(picture(page), plain)

    page.check("[value=truth]")
    drawn(page, "null")
    set_window(page, 0.025, 0.06)
    assert_shows(page, TRUTH[9], 0.025, 0.06)
    page.check("[value=error]")
    warmth = voxels(page)[8:-8] @ (1, 0, -1)
    assert np.corrcoef(warmth.ravel(), (IMAGE - TRUTH)[9, 8:-8].ravel())[0, 1] > 0.9
    page.check("[value=std]")
    assert np.corrcoef(voxels(page)[8:-8].sum(axis=-1).ravel(), STD[9, 8:-8].ravel())[0, 1] > 0.9


@pytest.mark.parametrize("page", ["whole", "reduced"], indirect=True)
def test_a_row_leads_to_its_defect_and_shows_it_sharply(page):
    set_window(page, 0.025, 0.02)
    for number, (center, radius) in reversed(list(enumerate(PORES, 1))):
        choose(page, number)
        assert cursor(page) == center
        for axis, dim in enumerate("zyx"):
            shown = picture(page, dim)
            up, right = np.delete(center, axis)
            row, column = center_of(shown, YELLOW)
            rows, columns = pixels_of(shown.shape, dim)
            assert (row, column) == pytest.approx((rows[up], columns[right]), abs=1.5)
            if not radius:  # one black voxel among white ones
                assert shown[row, column, 0] == 0
                assert shown[row, columns[right + 1], 0] > 200
    assert ("is reduced to means of" in page.text_content("#about-viewer")) == page.url.endswith("reduced/report.html")


def test_a_defect_that_breaks_a_rule_is_marked_in_its_row_and_in_its_slice(page):
    assert page.locator("#defects .breach.fail .kind").all_text_contents() == ["pore too long"] * 2
    page.check("#rings")
    (z, y, x), _ = PORES[1]
    page.fill("#pane-z input", str(z))
    assert center_of(picture(page), RED) == pytest.approx(point_of(page, "z", y, x)[::-1], abs=1.5)


def test_the_table_sorts_and_its_rows_keep_their_defects(page):
    def numbers():
        return [int(text) for text in page.locator("#defects td:first-child").all_text_contents()]

    by_x = sorted(range(1, 5), key=lambda number: PORES[number - 1][0][2])
    page.click("#defects th[title=x_mm]")
    assert numbers() == by_x[::-1]
    page.press("#defects th[title=x_mm]", "Enter")
    assert numbers() == by_x
    page.press("#defects tbody tr:first-child", "ArrowDown")
    assert cursor(page) == PORES[by_x[1] - 1][0]


@pytest.mark.parametrize(("dim", "voxels_up", "voxels_right"), [("z", 30, 40), ("y", 24, 40)])
def test_the_ruler_measures_in_millimeters(page, dim, voxels_up, voxels_right):
    page.check("#ruler")
    start = point_of(page, dim, 5, 5)
    drag(page, f"#pane-{dim} canvas", start, point_of(page, dim, 5 + voxels_up, 5 + voxels_right))
    length = re.fullmatch(r"Length: (\S+) mm", value_of(page, "#length"))[1]
    assert float(length) == pytest.approx(20, abs=0.15)  # 12 by 16 mm, to two pixels
    assert cursor(page) == PORES[0][0]


def test_the_3d_view_has_the_part_and_each_defect_in_its_place(page):
    page.check("[name=view][value='3d']")
    drag(page, "#pane-3d canvas", (200, 200), (150, 160))  # from the opening pose to the view along y
    shown = picture(page, "3d")
    rows, columns = np.nonzero(shown[:, 100:].sum(axis=-1))  # the arrows lie to the left
    depth, _, width = np.subtract(SHAPE, 6) * VOXEL
    per_mm = np.ptp(columns) / width
    assert np.ptp(rows) / per_mm == pytest.approx(depth, rel=0.03)
    middle = np.array([shown.shape[1], shown.shape[0]]) / 2
    for center, _ in PORES[::-1]:
        z, _, x = (np.array(center) - (np.array(SHAPE) - 1) / 2) * VOXEL
        column, row = (middle + per_mm * np.array([x, -z])).round().astype(int).tolist()
        page.click("#pane-3d canvas", position={"x": column, "y": row})
        assert cursor(page) == center
        assert center_of(picture(page, "3d"), YELLOW) == pytest.approx((row, column), abs=0.3 * per_mm)
    assert page.text_content("#defects [aria-current=true] td") == "1"


def test_a_reduced_volume_loses_no_pore_of_one_voxel(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "MOST_BINS", 2000)
    report_of(tmp_path, {"image": volume(IMAGE, VOXEL), "labels": volume((TRUTH > 0).astype(np.uint8), VOXEL)})
    with opened(tab, tmp_path):
        (z, y, x), _ = PORES[3]
        tab.fill("#pane-z input", str(z))
        tab.uncheck("#crosshair")
        shown = picture(tab)
        rows, columns = pixels_of(shown.shape, "z")
        tab.hover("#pane-z canvas", position={"x": int(columns[x]), "y": int(rows[y])})
        side = int(re.search(r"class 0 to class 1 · mean of \d . \d . (\d) voxels", value_of(tab, "#readout"))[1])
        is_outline = np.abs(shown - CLASS_COLORS[0]).max(axis=-1) < 60
        in_its_bin = is_outline[rows[y + side] : rows[y - side], columns[x - side] : columns[x + side]].sum()
        assert in_its_bin == is_outline[rows[39] : rows[10], columns[10] : columns[51]].sum() > 0


def test_zooming_keeps_the_crosshair_in_the_middle(page):
    choose(page, 4)
    page.locator("#zoom").press("End")
    set_window(page, 0.025, 0.02)
    shown = picture(page)
    middle = shown[len(shown) // 2 - 5, :, 0]
    assert middle[len(middle) // 2] == 0
    assert np.mean(middle < 100) == pytest.approx(1 / 12, abs=0.03)


def test_markup_stays_text(pages, tab, tmp_path):
    page = pages["whole"]
    assert page.title() == f"{MARKUP} · tomoloom"
    assert page.text_content("h1") == MARKUP
    assert page.locator(".steps td").first.text_content() == MARKUP
    assert FILE_NAME.replace('"', "\\") in page.locator(".parameters").first.text_content()
    assert MARKUP in page.text_content("#defects tbody")
    assert MARKUP[:48] in page.text_content("#region-keys")
    assert page.locator("script").count() == 3
    assert page.locator("img:not([src^='data:'])").count() == 0

    for name in (FILE_NAME, "plain.npy"):
        np.save(tmp_path / name, IMAGE[:1])
    steps = [{"read": {"id": MARKUP, "values": "image"}}]
    tomoloom.run({"name": MARKUP, "steps": steps, "sweep": {f"{MARKUP}.path": f"{tmp_path}/*.npy"}}, tmp_path / "out")
    with opened(tab, tmp_path / "out") as page:
        assert page.text_content("h1") == MARKUP
        assert page.locator(".gallery figcaption").first.text_content() == FILE_NAME
        assert page.locator("script").count() == 1
        assert page.locator("img").count() == 2


def test_pictures_and_tables_need_no_script(chromium, part):
    with opened(new_tab(chromium, java_script_enabled=False), part.whole, unpacks=False) as still:
        assert still.locator("img:visible").count() == 6
        assert still.locator("#defects tbody tr:visible").count() == 4
        assert not still.is_visible("#viewer")
        jpeg = Image.open(BytesIO(b64decode(still.locator("img").first.get_attribute("src").partition(",")[2])))
    gray = np.asarray(jpeg.convert("L").resize(SHAPE[:0:-1], Image.Resampling.NEAREST))
    assert np.corrcoef(gray[::-1].ravel(), IMAGE[PORES[0][0][0]].ravel())[0, 1] > 0.99


def test_the_still_pictures_stand_in_until_the_voxels_are_unpacked(chromium, part):
    slow = new_tab(chromium)
    slow.add_init_script("Response.prototype.arrayBuffer = () => new Promise(() => {})")
    with opened(slow, part.whole, unpacks=False):
        slow.locator("#level").wait_for()
        assert np.corrcoef(voxels(slow)[8:-8, :, 1].ravel(), IMAGE[PORES[0][0][0], 8:-8].ravel())[0, 1] > 0.5


ODD = {
    "no numbers": {"image": volume(np.full((3, 4, 5), np.nan, np.float32))},
    "some numbers": dict.fromkeys(
        ["image", "truth", "std"], volume(np.resize([np.nan, np.inf, -3e38, 3e38], (3, 4, 5)))
    ),
    "constant": dict.fromkeys(["image", "truth", "std"], volume(np.full((2, 4, 5), -7, np.float32))),
    "complex": {"image": volume(IMAGE * 1j)},
    "labels alone": {"labels": volume((TRUTH > 0).astype(np.uint8))},
    "labels without a surface": {"labels": volume(np.eye(9, dtype=np.uint8)[:, :, None].repeat(2, axis=2))},
    "needle": {"image": volume(np.resize(IMAGE, (9000, 2, 1)))},
    "strip": {"image": volume(np.resize(IMAGE, (1, 2, 100_000)))},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD)
def test_odd_volumes_are_shown(name, tab, tmp_path):
    report_of(tmp_path, ODD[name])
    with opened(tab, tmp_path) as page:
        assert re.search(r"image (not a number|(over |under )?-?\d)", value_of(page, "#readout"))
