import shutil
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

import tomoloom
from reports import FILE_NAME, IMAGE, INDICES, MARKUP, STD, TRUTH, VOXEL
from tomoloom import Stage, Value, hookimpl, like
from tomoloom.plugin import registry
from tomoloom.results.listing import IndexPage, IndexRow, ListedDoubt, ListedRule, ListedValue
from tomoloom.results.signatures import Signature

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Beside(Stage):
    """All else that the viewer can show. The built-in `regions` would refuse such a name."""

    name = "beside"

    def describe(self, scene):
        image = scene["image"]
        return {"truth": like(image), "std": like(image), "regions": like(image, np.uint8, names=[MARKUP])}

    def run(self, image):
        return {"image": image, "truth": TRUTH, "std": STD, "regions": (INDICES[2] > 30).astype(np.uint8)}


class Score(Stage):
    """Its PSNR is highest, and it misses fewest defects, at an `x` of 3 and of 1."""

    name = "score"
    x: float = 0
    others: int = 0

    def run(self, seed):
        others = {f"figure_{number}_mm": Value(self.x + number) for number in range(self.others)}
        psnr = 30 - abs(self.x - 3) + 0.01 * seed
        return {"psnr_db": Value(psnr), "missed_defects": Value(abs(self.x - 1)), **others}


class Plugin:
    @hookimpl
    def tomoloom_components(self):
        return [Beside, Score]


@pytest.fixture(scope="module")
def plugin():
    with pytest.MonkeyPatch.context() as patch:
        plugins = (*registry.installed(), Plugin())
        patch.setattr(registry, "installed", lambda: plugins)
        yield


@pytest.fixture(scope="module")
def part(plugin, tmp_path_factory):
    """The experiment, and the folder of its result, whose report has the whole volume."""
    path = tmp_path_factory.mktemp("part") / FILE_NAME
    np.save(path, IMAGE)
    read = {"id": MARKUP, "path": path, "values": "image", "geometry": {"grid": {"voxel_mm": VOXEL}}}
    rules = [{"quantity": "largest_diameter_mm", "max": 1.5}, {"quantity": "porosity_percent", "max": 5}]
    steps = [{"read": read}, "beside", "threshold", {"measure": {"subvoxel": False}}, {"accept": {"rules": rules}}]
    experiment = {"name": MARKUP, "about": {"serial": "007", MARKUP: MARKUP}, "steps": steps}
    tomoloom.run(experiment, path.with_name("whole"))
    return SimpleNamespace(experiment=experiment, whole=path.with_name("whole"))


@pytest.fixture(scope="module")
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright, to drive a browser")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, "--disable-gpu"])


@pytest.fixture(scope="session")
def listing():
    """A page of the index. The porosity of `part N` is N / 2 percent, and the limit was raised from 1 to 1.2."""
    morning = datetime(2030, 1, 2, 6)

    def judged(number, status, limit, **more):
        values = {"porosity_percent": ListedValue(number / 2), "smallest_depth_mm": ListedValue(None)}
        rule = ListedRule("porosity_percent", None, limit, "fail" if status == "fail" else "pass")
        time = morning - timedelta(hours=3 * (4 - number))
        return IndexRow("castings", f"part {number}", status, time, values=values, rules=[rule], **more)

    doubt = ListedDoubt("dark_views", f"Some views are dark, so the beam may have been off. {MARKUP}.")
    signature = Signature(MARKUP, "qa", "2030-01-02T08:15:00+01:00", "pass", "Scanned again.", "")
    rows = [
        judged(4, "fail", 1.2, reason="Porosity is 2%, over the limit of 1.2%", folder="castings/part #4"),
        judged(2, "review", 1.2, reason=doubt.text[:-1], doubts=[doubt], signatures=[signature]),
        IndexRow("castings", MARKUP, "error", morning, reason=f"/incoming/{'long' * 30}.h5: it is damaged"),
        judged(1, "pass", 1, reason="Porosity is 0.5%; it must be at most 1%", notes=[MARKUP]),
    ]
    return IndexPage(rows, morning, "index.csv", warnings=["The disk is nearly full."], older="index-0001.html")
