"""The report of a sweep."""

import numpy as np
import pytest

import tomoloom
from reports import parsed, texts
from tomoloom import Chart, Curve, Note, Stage, Table, Value

pytestmark = pytest.mark.usefixtures("plugin")


def swept(out, others=0, **sweep):
    tomoloom.run({"steps": [{"score": {"others": others}}], "sweep": {"score.x": [1, 3, 4], **sweep}}, out)
    return parsed(out / "report.html")


def test_the_page_leads_with_the_scores_and_marks_the_best_of_each(tmp_path):
    page = swept(tmp_path, others=20)
    assert texts(page, "#best span") == ["x 3 has the best score: PSNR, 30 dB."]
    first = page.select_one("table")
    assert texts(first, "th") == ["Case", "score.x", "PSNR dB", "Missed defects", "Time s"]
    assert texts(first, "tr.best td")[:2] == ["Case 2", "3"]
    assert texts(first, ".top") == ["0", "30"]


def test_a_setting_is_judged_by_its_mean_and_not_by_its_luckiest_seed(tmp_path):
    means, _, cases = swept(tmp_path, seed=[0, 2]).select("table.sheet")
    assert texts(means, "tr.best td > span")[:2] == ["3", "30.01"]
    assert not cases.select(".best, .top")


def test_a_close_second_is_said(tmp_path):
    assert texts(swept(tmp_path, seed=[0, 100]), "#best span")[0].endswith("overlaps with 2 other settings.")


def test_every_value_that_differs_has_its_chart(tmp_path):
    titles = texts(swept(tmp_path, others=20), ".charts h3")
    assert titles == ["PSNR", "Missed defects", *(f"Figure {number}" for number in range(20)), "Time"]


def test_a_case_and_its_sweep_link_to_each_other(tmp_path):
    case = tmp_path / swept(tmp_path).select_one("table a")["href"].replace("%3D", "=")
    back = parsed(case).select_one("nav a")["href"]
    assert (case.parent / back).resolve() == tmp_path / "report.html"


def test_cases_without_a_report_say_so_and_link_to_their_summaries(tmp_path, monkeypatch):
    monkeypatch.setattr("tomoloom.runner.sweep._MOST_REPORTS", 2)
    page = swept(tmp_path)
    assert "none has a report of its own" in page.text
    assert [link["href"].rpartition("/")[2] for link in page.select("table a")] == ["summary.json"] * 3


def test_what_cannot_be_drawn_is_said(tmp_path, register):
    @register
    class Ratio(Stage):
        name = "ratio"
        x: float = 0

        def run(self):
            return {"ratio": Value(self.x or np.nan)}

        def summarize(self, cases):
            return {"empty": Chart("Empty", "", "", [Curve("", [1], [np.nan])])}

    tomoloom.run({"steps": ["ratio"], "sweep": {"ratio.x": [0, 1, 2]}}, tmp_path)
    empty, ratio, _ = texts(parsed(tmp_path / "report.html"), ".charts figure")
    assert empty == "Empty It has no finite value to draw."
    assert ratio.endswith("Points that are not finite, and so are not drawn: 1.")


@pytest.mark.slow
def test_no_sweep_reaches_10_mb(tmp_path, monkeypatch, register):
    @register
    class Findings(Stage):
        """Far too much of everything."""

        name = "findings"

        def run(self, image, seed):
            return {"image": np.random.default_rng(seed).random(image.shape, np.float32)}

        def summarize(self, cases):
            text = '"' * 2000
            line = np.arange(3000.0)
            table = Table(text, [dict.fromkeys((f"{text}{column}" for column in range(14)), text)] * 100, text)
            chart = Chart(text, text, text, [Curve(text, line, line % 7)] * 3)
            return {"table": table, "chart": chart, **{f"note {number}": Note(text) for number in range(300)}}

    monkeypatch.setattr("tomoloom.runner.sweep._MOST_REPORTS", 0)
    np.save(tmp_path / "flat.npy", np.zeros((1, 320, 320), np.float32))
    steps = [{"read": {"path": tmp_path / "flat.npy", "values": "image"}}, "findings"]
    tomoloom.run({"steps": steps, "sweep": {"seed": {"count": 37}}}, tmp_path / "out")
    assert 4e6 < (tmp_path / "out/report.html").stat().st_size < 10e6
    assert "There is room for the first 36 of 37." in (tmp_path / "out/report.html").read_text("utf-8")
