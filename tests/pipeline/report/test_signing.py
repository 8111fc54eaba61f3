"""The signatures in a report."""

import shutil

import pytest

import tomoloom
from reports import MARKUP, parsed, texts
from tomoloom.report.signing import show_signatures
from tomoloom.results.signatures import sign


@pytest.fixture
def review(register, tmp_path):
    @register
    class Gauge(tomoloom.Stage):
        name = "gauge"

        def run(self):
            return {"size_mm": tomoloom.Value(0.78, 0.7, 0.86)}

    def run(limit=0.8):
        tomoloom.run({"steps": ["gauge", {"accept": {"rules": [{"quantity": "size_mm", "max": limit}]}}]}, tmp_path)

    run()
    sign(tmp_path, "pass", "first shift", "qa", r"Gauged by hand \1")
    return run


def signatures(folder):
    return texts(parsed(folder / "report.html"), ".signature")


def test_signatures_are_shown_without_the_store_and_the_last_counts(review, tmp_path):
    shutil.rmtree(tmp_path / "store")
    show_signatures(tmp_path)
    sign(tmp_path, "fail", f"</section>{MARKUP}", "qa", "Cut open")
    show_signatures(tmp_path)
    show_signatures(tmp_path)
    last, first = signatures(tmp_path)
    assert last.startswith(f"Settled as fail by </section>{MARKUP} on ")
    assert first.startswith("Earlier settled as pass by first shift on ")
    assert r"Gauged by hand \1" in first


def test_a_repeated_run_keeps_the_signature_and_another_result_does_not(review, tmp_path):
    review()
    assert len(signatures(tmp_path)) == 1
    review(limit=0.75)
    assert signatures(tmp_path) == []


def test_a_report_of_the_first_release_takes_signatures(review, tmp_path):
    (tmp_path / "report.html").write_text('<meta name="generator" content="tomoloom 0.1.0"><header></header><p>rest')
    show_signatures(tmp_path)
    show_signatures(tmp_path)
    assert len(signatures(tmp_path)) == 1
