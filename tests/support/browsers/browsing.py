"""Looking at pages in a browser, and at what the viewer has drawn."""

from base64 import b64decode
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import Image

from reports import SHAPE, VOXEL

DESKTOP = (1280, 900)
TABLET = (768, 1024)
PHONE = (390, 844)
PATIENCE_MS = 120_000  # for a loaded machine


def new_tab(browser, size=DESKTOP, **options):
    """Narrower ones have touch."""
    has_touch = size != DESKTOP
    viewport = {"width": size[0], "height": size[1]}
    tab = browser.new_page(viewport=viewport, has_touch=has_touch, is_mobile=has_touch, **options)
    tab.set_default_timeout(PATIENCE_MS)
    return tab


@contextmanager
def opened(page, path, unpacks=True):
    """The page must load nothing else, and never complain. A folder stands for its report."""
    url = (path / "report.html" if path.is_dir() else path).as_uri()
    events = []
    for kind in ("request", "console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(getattr(event, "url", str(event))))
    page.goto(url)
    if unpacks:
        page.locator("[aria-busy]").wait_for(state="detached")
    yield page
    assert {event for event in events if not event.startswith("data:")} == {url}


def drawn(page, expression):
    """A canvas that changes its size is drawn again in the frame after."""
    frame = "new Promise(requestAnimationFrame)"
    return page.evaluate(f"{frame}.then(() => {frame}).then(() => {expression})")


def picture(page, dim="z"):
    url = drawn(page, f"document.querySelector('#pane-{dim} canvas').toDataURL()")
    return np.asarray(Image.open(BytesIO(b64decode(url.partition(",")[2]))).convert("RGB")).astype(int)


def cursor(page):
    return tuple(drawn(page, "[...document.querySelectorAll('.pane input')].map(input => input.valueAsNumber)"))


def value_of(page, selector):
    return drawn(page, f"document.querySelector('{selector}').value")


def pixels_of(canvas_shape, dim):
    """The rows and columns at the voxels' centers, when the whole slice is in sight, with its second axis upward."""
    sizes = np.delete(SHAPE, "zyx".index(dim))
    voxel = np.delete(VOXEL, "zyx".index(dim))
    per_mm = min(canvas_shape[:2] / (sizes * voxel))
    up, right = ((np.arange(size) - (size - 1) / 2) * step * per_mm for size, step in zip(sizes, voxel, strict=True))
    return (canvas_shape[0] / 2 - up).astype(int), (canvas_shape[1] / 2 + right).astype(int)


def point_of(page, dim, row, column):
    """Where a voxel of a slice lies on its canvas, as x and y."""
    rows, columns = pixels_of(picture(page, dim).shape, dim)
    return int(columns[column]), int(rows[row])


def voxels(page, dim="z"):
    """The color of each voxel of a slice."""
    shown = picture(page, dim)
    return shown[np.ix_(*pixels_of(shown.shape, dim))]


def center_of(shown, color):
    """The row and the column in the middle of all pixels of about this color."""
    found = np.argwhere(np.abs(shown - color).max(axis=-1) < 30)
    return tuple(((found.min(axis=0) + found.max(axis=0)) / 2).round().astype(int))


def assert_shows(page, values, level, width, dim="z", within=1):
    gray = 255 * np.clip((values - level) / width + 0.5, 0, 1)
    wrong = np.abs(voxels(page, dim) - gray[..., None]).max(axis=-1) > within
    assert not wrong[8:-8].any()  # above and below lies the lettering
    assert wrong.mean() < 0.05


def touch(page, selector, *paths):
    """One finger for each path, whose points are in pixels from the element's top left corner."""
    page.locator(selector).scroll_into_view_if_needed()
    drawn(page, "null")
    box = page.locator(selector).bounding_box()
    session = page.context.new_cdp_session(page)
    for number, points in enumerate(zip(*paths, strict=True)):
        fingers = [{"id": id, "x": box["x"] + x, "y": box["y"] + y} for id, (x, y) in enumerate(points)]
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if number else "touchStart", "touchPoints": fingers}
        )
        drawn(page, "null")
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()


def line(start, end, points=6):
    return np.linspace(start, end, points).tolist()


def cut_off(page):
    """The texts of the elements that reach past the window's side, and not within something that scrolls."""
    return page.evaluate(
        """[...document.querySelectorAll('body *')].filter(element => {
            const scrolls = (box) => box && (getComputedStyle(box).overflowX === 'auto' || scrolls(box.parentElement));
            const { left, right, width } = element.getBoundingClientRect();
            const isOutside = width && (left < -1 || right > document.documentElement.clientWidth + 1);
            return isOutside && !scrolls(element.parentElement);
        }).map(element => element.outerHTML.slice(0, 80))"""
    )
