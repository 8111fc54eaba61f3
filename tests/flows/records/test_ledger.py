"""Ledgers of each format open whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tomoloom import InputError
from tomoloom_flows.records.ledger import Ledger
from watched import backlog_of, experiment, notice, part

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("fixture", ["ledger_1", "ledger_2"])
def test_a_stored_ledger_opens_whole_and_again(fixture, tmp_path):
    shutil.copytree(FIXTURES / fixture, tmp_path, dirs_exist_ok=True)
    stored = [json.loads(path.read_bytes()) for path in tmp_path.glob(".tomoloom/ledger/*.json")]
    for _ in range(2):
        records = {record.scan: record for record in Ledger(tmp_path).records}
        assert {scan: record.status for scan, record in records.items()} == {
            "bad.npy": "fail",
            "broken.npy": "error",
            "good.npy": "pass",
        }
        for fields in stored:
            for name in ("folder", "taken", "signature", "content", "first_file", "flow_run", "reason"):
                assert getattr(records[fields["scan"]], name) == fields[name]
        assert records["bad.npy"].findings.values["defect_count"].value == 3


def test_a_scan_that_the_first_release_judged_may_be_copied_again(tmp_path):
    shutil.copytree(FIXTURES / "ledger_1", tmp_path / "results")
    file = experiment(tmp_path, "line")
    np.save(tmp_path / "in/bad.npy", part(3))
    np.save(tmp_path / "in/good.npy", part(2))
    assert notice(backlog_of(file)) == ["good.npy"]


def test_a_record_that_a_power_cut_emptied_is_passed_over_and_a_newer_one_is_refused(tmp_path):
    shutil.copytree(FIXTURES / "ledger_2", tmp_path, dirs_exist_ok=True)
    path = next(tmp_path.glob(".tomoloom/ledger/*.json"))
    path.write_bytes(bytes(100))
    assert len(Ledger(tmp_path).records) == 2
    path.write_text('{"format": 3}')
    with pytest.raises(InputError, match="needs a newer tomoloom"):
        Ledger(tmp_path)
