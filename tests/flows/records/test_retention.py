"""The retention rule."""

import numpy as np
import pytest

import tomoloom
from tomoloom.store.folder import claim
from tomoloom_flows.records.retention import Retention
from watched import PEAKS, backlog_of, experiment, filled, work_off


def test_it_removes_the_volumes_of_passed_and_old_scans_and_nothing_else(peak, tmp_path):
    backlog = backlog_of(experiment(tmp_path, "line", [*PEAKS, "export"]))
    for name, value in (("good", 1), ("close", 5), ("bad", 9)):
        np.save(tmp_path / f"in/{name}.npy", filled(value))
    work_off(backlog)
    results = tmp_path / "results/line"
    files = set(results.glob("*/*"))

    def with_volumes(retention):
        retention.apply(backlog.ledger)
        return {path.parent.parent.name for path in results.glob("*/store/*.zarr")}

    assert with_volumes(Retention()) == {"good", "close", "bad"}
    assert with_volumes(Retention(keep_days=30, keep_passed_days=1)) == {"good", "close", "bad"}
    with claim(results / "good"):
        assert with_volumes(Retention(keep_passed_days=0)) == {"good", "close", "bad"}
    assert with_volumes(Retention(keep_days=30, keep_passed_days=0)) == {"close", "bad"}
    for record in backlog.ledger.records:
        record.queued -= 31 * 24 * 3600
    assert with_volumes(Retention(keep_days=30)) == {"close"}
    assert set(results.glob("*/*")) == files
    assert len(list((tmp_path / "in").iterdir())) == 3

    with pytest.raises(tomoloom.InputError, match="a retention rule has removed the volumes"):
        tomoloom.open_result(results / "bad")
    assert np.array_equal(tomoloom.run(results / "bad", results / "bad").image, filled(9))
