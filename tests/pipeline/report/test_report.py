"""The report: its viewer in a real browser, and its size for any result."""

import re
import shutil
import tracemalloc
from base64 import b64decode
from contextlib import contextmanager
from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tomoloom
from tomoloom import Chart, Curve, Note, Scene, Stage, Table, Value, hookimpl
from tomoloom.base.memory import PROGRAM_BYTES
from tomoloom.operators.geometry import Grid
from tomoloom.plugin import registry
from tomoloom.plugin.facts import Decision, Ruling
from tomoloom.plugin.origins import Origin
from tomoloom.plugin.templates import like, volume_template
from tomoloom.report import views
from tomoloom.report.boxes import EXTREMES, Box, gather
from tomoloom.report.page import render
from tomoloom.store import chunks
from tomoloom.store.entry import Entry

MARKUP = """</script><img src=x onerror="alert(1)">'{{ 7*7 }}<!--"""
FILE_NAME = MARKUP.replace("/", "") + ".npy"
SHAPE, VOXEL = (37, 50, 62), (0.5, 0.4, 0.4)
PORES = [((24, 14, 40), 3), ((9, 33, 13), 2), ((17, 38, 50), 0), ((30, 25, 22), 0)]
"""Centers and radii in voxels, the largest first."""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
RED, YELLOW = (255, 82, 82), (255, 212, 0)

rng, indices = np.random.default_rng(0), np.indices(SHAPE)
TRUTH = np.pad(np.full(np.subtract(SHAPE, 6), 0.05, np.float32), 3)
for center, radius in PORES:
    TRUTH[radius >= np.linalg.norm(indices.T - center, axis=-1).T] = 0
IMAGE = TRUTH + rng.uniform(-0.004, 0.004, SHAPE).astype(np.float32)
STD = rng.uniform(0.001, 0.002, SHAPE).astype(np.float32)


class Beside(Stage):
    """All else that the viewer can show. The built-in `regions` would refuse such a name."""

    name = "beside"

    def describe(self, scene):
        image = scene["image"]
        return {"truth": like(image), "std": like(image), "regions": like(image, np.uint8, names=[MARKUP])}

    def run(self, image):
        return {"image": image, "truth": TRUTH, "std": STD, "regions": (indices[2] > 30).astype(np.uint8)}


class Findings(Stage):
    """Far too much of everything."""

    name = "findings"

    def run(self, image, seed):
        return {"image": np.random.default_rng(seed).random(image.shape, np.float32)}

    def summarize(self, cases):
        text, line = '"' * 2000, np.arange(3000.0)
        table = Table(text, [dict.fromkeys((f"{text}{column}" for column in range(14)), text)] * 100, text)
        chart = Chart(text, text, text, [Curve(text, line, line % 7)] * 3)
        return {"table": table, "chart": chart, **{f"note {number}": Note(text) for number in range(300)}}


class Plugin:
    @hookimpl
    def tomoloom_components(self):
        return [Beside, Findings]


@pytest.fixture(scope="module", autouse=True)
def plugin():
    with pytest.MonkeyPatch.context() as patch:
        plugins = (*registry.installed(), Plugin())
        patch.setattr(registry, "installed", lambda: plugins)
        yield


@pytest.fixture(scope="module")
def part(tmp_path_factory):
    """The experiment, and the folders of two reports: one with the whole volume, and one with an overview."""
    np.save(path := tmp_path_factory.mktemp("part") / FILE_NAME, IMAGE)
    read = {"id": MARKUP, "path": path, "values": "image", "geometry": {"grid": {"voxel_mm": VOXEL}}}
    rules = [{"quantity": "defect_count", "max": 0}]
    steps = [{"read": read}, "beside", "threshold", {"measure": {"subvoxel": False}}, {"accept": {"rules": rules}}]
    experiment = {"name": MARKUP, "steps": steps}
    tomoloom.run(experiment, path.with_name("whole"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "MOST_BINS", 8000)
        tomoloom.run(experiment, path.with_name("reduced"))
    return SimpleNamespace(experiment=experiment, whole=path.with_name("whole"), reduced=path.with_name("reduced"))


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright, to drive a browser")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-gpu"])


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@contextmanager
def opened(page, folder, unpacks=True):
    """The report must load nothing else, and never complain."""
    url, events = (folder / "report.html").as_uri(), []
    for kind in ("request", "console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(getattr(event, "url", str(event))))
    page.goto(url)
    if unpacks:
        page.locator("[aria-busy]").wait_for(state="detached")
    yield page
    assert [event for event in events if not event.startswith("data:")] == [url]


@pytest.fixture(scope="module")
def pages(browser, part):
    with opened(browser.new_page(), part.whole) as whole, opened(browser.new_page(), part.reduced) as reduced:
        yield {"whole": whole, "reduced": reduced}


@pytest.fixture
def page(pages, request):
    """As it opens, but with no overlay."""
    page = pages[getattr(request, "param", "whole")]
    page.evaluate("""() => {
        for (const input of document.querySelectorAll('#viewer :is([type=checkbox], [type=radio])')) {
            input.checked = input.value === 'image';
        }
        document.querySelector('#reset').click();
    }""")
    return page


def drawn(page, expression):
    return page.evaluate(f"new Promise(requestAnimationFrame).then(() => {expression})")


def picture(page, dim="z"):
    url = drawn(page, f"document.querySelector('#pane-{dim} canvas').toDataURL()")
    return np.asarray(Image.open(BytesIO(b64decode(url.partition(",")[2]))).convert("RGB")).astype(int)


def cursor(page):
    return tuple(drawn(page, "[...document.querySelectorAll('.pane input')].map(input => input.valueAsNumber)"))


def readout(page):
    return drawn(page, "document.querySelector('#readout').value")


def pixels_of(canvas_shape, dim):
    """The rows and columns at the voxels' centers, when the whole slice is in sight, with its second axis upward."""
    sizes, voxel = (np.delete(item, "zyx".index(dim)) for item in (SHAPE, VOXEL))
    per_mm = min(canvas_shape[:2] / (sizes * voxel))
    up, right = ((np.arange(size) - (size - 1) / 2) * step * per_mm for size, step in zip(sizes, voxel, strict=True))
    return (canvas_shape[0] / 2 - up).astype(int), (canvas_shape[1] / 2 + right).astype(int)


def voxels(page, dim="z"):
    """The color of each voxel of a slice."""
    shown = picture(page, dim)
    return shown[np.ix_(*pixels_of(shown.shape, dim))]


def set_window(page, level, width):
    page.fill("#level-number", str(level))
    page.fill("#width-number", str(width))


def assert_shows(page, values, level, width, dim="z", within=1):
    gray = 255 * np.clip((values - level) / width + 0.5, 0, 1)
    wrong = np.abs(voxels(page, dim) - gray[..., None]).max(axis=-1) > within
    assert not wrong[8:-8].any()  # above and below lies the lettering
    assert wrong.mean() < 0.05


def test_each_slider_shows_its_slice(page):
    set_window(page, 0.025, 0.06)
    for axis, (dim, index) in enumerate([("z", 12), ("y", 33), ("x", 13)]):
        page.fill(f"#pane-{dim} input", str(index))
        assert_shows(page, IMAGE.take(index, axis), 0.025, 0.06, dim)
    assert page.text_content("#pane-z output") == "z = -3 mm"


def test_clicks_keys_and_the_wheel_move_the_crosshair(page):
    rows, columns = pixels_of(picture(page, "y").shape, "y")
    page.click("#pane-y canvas", position={"x": int(columns[45]), "y": int(rows[7])})
    assert cursor(page) == (7, 14, 45)
    value = re.fullmatch(r"x 5.8, y -4.2, z -5.5 mm · image (\S+) \S* · class 1 · (.*)", readout(page))
    assert (float(value[1]), value[2]) == (pytest.approx(IMAGE[7, 14, 45], abs=1e-4), MARKUP[:48])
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
    page.hover("#pane-z canvas", position={"x": 330, "y": 150})
    page.mouse.up(button="right")
    level, width = drawn(page, "['#level', '#width'].map(id => document.querySelector(id).valueAsNumber)")
    assert (level > 0.049, width > 0.012, cursor(page)[1:]) == (True, True, PORES[0][0][1:])
    assert_shows(page, IMAGE[5], level, width, within=1.5)


def test_overlays_are_switched(page):
    page.fill("#pane-z input", "9")
    plain = picture(page)
    page.check("#labels")
    changed, (rows, columns) = (picture(page) != plain).any(axis=-1), pixels_of(plain.shape, "z")
    assert changed[rows[36] : rows[30], columns[10] : columns[16]].any()  # around the second pore
    assert not changed[rows[28] : rows[5], columns[5] : columns[56]].any()
    page.uncheck("#labels")
    page.check("#regions")
    assert np.array_equal(np.ptp(voxels(page), axis=-1)[8:-8] > 20, indices[2, 9, 8:-8] > 30)
    page.uncheck("#regions")
    assert np.array_equal(picture(page), plain)

    page.check("[value=truth]")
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
    for number, (center, radius) in reversed(list(enumerate(PORES))):
        page.locator("#defects tbody tr").nth(number).click()
        assert cursor(page) == center
        for axis, dim in enumerate("zyx"):
            shown, at = picture(page, dim), np.delete(center, axis)
            ring = np.argwhere(np.abs(shown - YELLOW).max(axis=-1) < 30)
            row, column = ((ring.min(axis=0) + ring.max(axis=0)) / 2).round().astype(int)
            rows, columns = pixels_of(shown.shape, dim)
            assert (row, column) == pytest.approx((rows[at[0]], columns[at[1]]), abs=1.5)
            if not radius:  # one black voxel among white ones
                assert (shown[row, column, 0], shown[row, columns[at[1] + 1], 0] > 200) == (0, True)
    assert ("is reduced to means of" in page.text_content("#about-viewer")) == page.url.endswith("reduced/report.html")


def test_a_reduced_volume_loses_no_pore_of_one_voxel(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "MOST_BINS", 2000)
    labels = volume((TRUTH > 0).astype(np.uint8), VOXEL)
    (tmp_path / "report.html").write_text(
        report_of(tmp_path, {"image": volume(IMAGE, VOXEL), "labels": labels}), "utf-8"
    )
    with opened(tab, tmp_path):
        (z, y, x), _ = PORES[3]
        tab.fill("#pane-z input", str(z))
        rows, columns = pixels_of((shown := picture(tab)).shape, "z")
        tab.hover("#pane-z canvas", position={"x": int(columns[x]), "y": int(rows[y])})
        side = int(re.search(r"class 0 to 1 · mean of \d . \d . (\d) voxels", readout(tab))[1])
        is_red = np.abs(shown - RED).max(axis=-1) < 60
        in_its_bin = is_red[rows[y + side] : rows[y - side], columns[x - side] : columns[x + side]].sum()
        assert in_its_bin == is_red[rows[39] : rows[10], columns[10] : columns[51]].sum() > 0


def test_zooming_keeps_the_crosshair_in_the_middle(page):
    page.locator("#defects tbody tr").nth(3).click()
    page.locator("#zoom").press("End")
    set_window(page, 0.025, 0.02)
    shown = picture(page)
    middle = shown[len(shown) // 2 - 5, :, 0]
    assert middle[len(middle) // 2] == 0
    assert np.mean(middle < 100) == pytest.approx(1 / 12, abs=0.03)


def test_markup_stays_text(pages, tab, tmp_path):
    page = pages["whole"]
    assert (page.title(), page.text_content("h1")) == (f"{MARKUP} · tomoloom", MARKUP)
    assert page.locator(".steps td").first.text_content() == MARKUP
    assert FILE_NAME.replace('"', "\\") in page.locator(".parameters").first.text_content()
    assert MARKUP in page.locator("#defects tbody tr").first.text_content()
    assert MARKUP[:48] in page.text_content("#region-keys")
    assert (page.locator("script").count(), page.locator("img:not([src^='data:'])").count()) == (2, 0)

    for name in (FILE_NAME, "plain.npy"):
        np.save(tmp_path / name, IMAGE[:1])
    steps = [{"read": {"id": MARKUP, "values": "image"}}]
    tomoloom.run({"name": MARKUP, "steps": steps, "sweep": {f"{MARKUP}.path": f"{tmp_path}/*.npy"}}, tmp_path / "out")
    with opened(tab, tmp_path / "out") as page:
        assert (page.text_content("h1"), page.locator(".gallery figcaption").first.text_content()) == (
            MARKUP,
            FILE_NAME,
        )
        assert (page.locator("script").count(), page.locator("img").count()) == (0, 2)


def test_pictures_and_tables_need_no_script_and_are_printed(page, browser, part):
    page.emulate_media(media="print")
    assert (page.is_visible("#pane-z canvas"), page.is_visible("#level")) == (True, False)
    page.emulate_media(media="screen")
    with opened(browser.new_page(java_script_enabled=False), part.whole, unpacks=False) as still:
        assert (still.locator("img:visible").count(), still.locator("#defects tbody tr:visible").count()) == (6, 4)
        assert not still.is_visible("#viewer")
        jpeg = Image.open(BytesIO(b64decode(still.locator("img").first.get_attribute("src").partition(",")[2])))
    gray = np.asarray(jpeg.convert("L").resize(SHAPE[:0:-1], Image.Resampling.NEAREST))
    assert np.corrcoef(gray[::-1].ravel(), IMAGE[PORES[0][0][0]].ravel())[0, 1] > 0.99


def test_the_still_pictures_stand_in_until_the_voxels_are_unpacked(browser, part):
    slow = browser.new_page()
    slow.add_init_script("Response.prototype.arrayBuffer = () => new Promise(() => {})")
    with opened(slow, part.whole, unpacks=False):
        assert slow.is_visible("#level")
        assert np.corrcoef(voxels(slow)[8:-8, :, 1].ravel(), IMAGE[PORES[0][0][0], 8:-8].ravel())[0, 1] > 0.5


def test_a_repeated_run_reads_no_volume(part, tmp_path, monkeypatch):
    out, read = shutil.copytree(part.whole, tmp_path / "out"), chunks.ChunkedArray.read
    monkeypatch.setattr(chunks.ChunkedArray, "read", lambda self, key: read(self, key) if len(key) < 3 else 1 / 0)
    tomoloom.run(part.experiment, out, settings=["accept.rules=[{quantity: defect_count, max: 9}]"])
    before, after = ((folder / "report.html").read_text("utf-8") for folder in (part.whole, out))
    assert ('"verdict fail"' in before, '"verdict pass"' in after) == (True, True)
    assert before.partition("<script")[2] == after.partition("<script")[2] != ""


def report_of(tmp_path, variables, facts=(), memory=10**10, **summary):
    entry, scene = Entry(tmp_path, "step"), Scene().updated(variables)
    outcome = SimpleNamespace(step=SimpleNamespace(id="step", parent=None), entry=entry, cached=False)
    vars(outcome).update(scene=scene, variables=list(variables), gives=list(variables), facts=dict(enumerate(facts)))
    return render({"name": "", "notes": [], "values": {}, "steps": []} | summary, [outcome], memory)


def volume(values, voxel=(1.0, 1.0, 1.0), **attrs):
    return volume_template(Grid(values.shape, voxel), **attrs).copy(data=values)


def incompressible(shape):
    """Every layer, with long tails that use all 16 bits; four more volumes; and 100,000 defects."""
    rng = np.random.default_rng(1)
    gray = rng.standard_normal(shape, np.float32) / (0.01 + rng.random(shape, np.float32))
    classes = volume(rng.integers(0, 256, shape, np.uint8), classes=256, names=["\N{ROCKET}" * 999] * 255)
    columns = {
        f"defect_{dim}_mm": rng.uniform(-size / 2, size / 2, 10**5) for dim, size in zip("zyx", shape, strict=True)
    }
    variables = {name: xr.DataArray(column, dims="defect") for name, column in columns.items()}
    variables |= dict.fromkeys(["image", "truth", "std"], volume(gray, units='"' * 9999))
    return variables | dict.fromkeys(["labels", "regions"], classes) | dict.fromkeys("abcde", volume(gray, title="t"))


@pytest.mark.parametrize("shape", [(165, 165, 165), (1, 2300, 2300)])
def test_no_result_reaches_10_mb(shape, tmp_path):
    text, many = '"' * 5000, range(5000)
    step = {"id": text, "cached": True, "entry": text, "parameters": {"x": text}}
    plot, rule = Chart.line(text, text, text, list(many), list(many)), Ruling(text, Value(1, 0, 2), 0, 1, "review")
    values = {f"{text}{number}": {"value": 1e300} for number in many}
    facts, summary = [plot, Decision([rule] * 5000)], {"notes": [text] * 5000, "steps": [step] * 5000, "values": values}
    page = report_of(tmp_path, incompressible(shape), facts, name=text, **summary)
    assert 5e6 < len(page.encode()) < 10e6
    assert "of 5000 values; summary.json has all" in page


def test_no_sweep_reaches_10_mb(tmp_path, monkeypatch):
    monkeypatch.setattr("tomoloom.runner.sweep._MOST_REPORTS", 0)
    np.save(tmp_path / "flat.npy", np.zeros((1, 320, 320), np.float32))
    steps = [{"read": {"path": tmp_path / "flat.npy", "values": "image"}}, "findings"]
    tomoloom.run({"steps": steps, "sweep": {"seed": {"count": 37}}}, tmp_path / "out")
    assert 4e6 < (tmp_path / "out/report.html").stat().st_size < 10e6


def test_a_small_memory_bounds_the_report(tmp_path):
    variables = incompressible((40, 300, 300))
    report_of(tmp_path, {"image": volume(IMAGE)})  # to import
    tracemalloc.start()
    try:
        report_of(tmp_path, variables, memory=PROGRAM_BYTES + 50_000_000)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


ODD = {
    "no numbers": {"image": volume(np.full((3, 4, 5), np.nan, np.float32))},
    "some numbers": dict.fromkeys(
        ["image", "truth", "std"], volume(np.resize([np.nan, np.inf, -3e38, 3e38], (3, 4, 5)))
    ),
    "constant": dict.fromkeys(["image", "truth", "std"], volume(np.full((2, 4, 5), -7, np.float32))),
    "complex": {"image": volume(IMAGE * 1j)},
    "labels alone": {"labels": volume((TRUTH > 0).astype(np.uint8))},
    "needle": {"image": volume(np.resize(IMAGE, (9000, 2, 1)))},
    "strip": {"image": volume(np.resize(IMAGE, (1, 2, 100_000)))},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD)
def test_odd_volumes_are_shown(name, tab, tmp_path):
    (tmp_path / "report.html").write_text(report_of(tmp_path, ODD[name]), "utf-8")
    with opened(tab, tmp_path) as page:
        assert re.search(r"image (not a number|(over |under )?-?\d)", readout(page))


def test_the_table_is_of_the_last_measurement_and_has_its_longest_defect():
    def columns(**given):
        return {f"defect_{name}_mm": xr.DataArray(column, dims="defect") for name, column in given.items()}

    lengths = np.where(np.arange(90) == 77, 9.0, 1.0)
    scene = Scene().updated(columns(x=[0.0], depth=[0.0])).after(Origin(), columns(x=lengths, largest_diameter=lengths))
    table = views.views_of(scene)["defects"]
    assert (table["count"], table["numbers"]) == (90, [*range(1, 50), 78])
    assert list(table["columns"]) == ["x_mm", "largest_diameter_mm"]


def test_a_line_is_a_curve_that_keeps_its_peak(tmp_path):
    page = report_of(tmp_path, {"image": volume(np.eye(1, 10**6, 777_777, np.float32)[None])})
    heights = {point.partition(",")[2] for point in re.search(r'points="(.*?) "', page)[1].split()}
    assert (len(page) < 100_000, len(heights), "<script" in page) == (True, 2, False)


@given(st.tuples(*[st.sampled_from([1, 2, 3, 17, 160, 4000, 8000, 10**6])] * 3), st.floats(0.01, 100))
def test_any_volume_is_binned_to_fit_and_little_more(shape, thickness):
    box = Box.whole(shape).within(10**6, np.array([thickness, 1, 1]))
    assert box.size <= 10**6
    assert box.shape.max() <= 4096
    assert box.size >= min(10**6, np.minimum(shape, 4096).prod()) / 8


@given(st.data())
def test_bins_hold_the_mean_or_the_extremes_of_their_voxels(data):
    values = np.random.default_rng(0).integers(0, 200, (35, 300, 4), np.uint8)  # of several chunks
    start = np.array([data.draw(st.integers(0, size - 1)) for size in values.shape])
    stop = np.array([data.draw(st.integers(first + 1, size)) for first, size in zip(start, values.shape, strict=True)])
    box = Box(start, stop, np.array([data.draw(st.integers(1, 20)) for _ in "zyx"]))
    part = volume(values)[tuple(map(slice, start, stop))].drop_vars([*"zyx"]).astype(float)
    blocks = part.coarsen(dict(zip("zyx", box.step, strict=True)), boundary="pad")
    assert np.allclose(gather(volume(values), [box])[0], blocks.mean())
    assert np.array_equal(gather(volume(values), [box], EXTREMES)[0], [blocks.min(), blocks.max()])
