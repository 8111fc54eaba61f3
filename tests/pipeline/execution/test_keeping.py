"""What a result folder keeps, and how the rest is made again."""

import numpy as np
import pytest
import xarray as xr

import counted
import tomoloom
from tomoloom import Blocks, InputError, Stage
from tomoloom.execution import keeping
from tomoloom.experiment.recipe import load

JUDGE = ("threshold", "measure", {"accept": {"rules": [{"quantity": "porosity_percent", "max": 1}]}})


class Twice(Stage):
    """A plugin that knows nothing of streams."""

    name = "twice"

    def access(self):
        return Blocks("row")

    def describe(self, scene):
        return {"data": scene["data"]}

    def run(self, data):
        return {"data": 2 * data}


@pytest.fixture
def run(tmp_path, monkeypatch, register):
    """Its scan is compressed, so `read` makes a copy."""
    counted.treat_as_large(monkeypatch)
    monkeypatch.setattr(keeping, "_CHEAP_SECONDS_PER_BYTE", 1)
    register(Twice)
    counted.write(tmp_path / "scan.h5", compression="gzip")

    def run(*steps, settings=(), out="out", **more):
        experiment = {"steps": [{"read": {"path": tmp_path / "scan.h5"}}, "normalize", *steps], **more}
        return tomoloom.run(experiment, tmp_path / out, settings=settings)

    return run


def state_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_cheap_scans_are_dropped_and_made_again_without_writing(run, tmp_path):
    expected = run("twice", "fbp", keep="all", out="all")
    run("twice", "fbp")
    assert counted.stored(tmp_path / "out") == {"fbp/image"}
    (tmp_path / "scan.h5").touch()
    before = state_of(tmp_path / "out")
    result = tomoloom.open_result(tmp_path / "out")
    xr.testing.assert_equal(result, expected)
    assert state_of(tmp_path / "out") == before
    assert "data" not in result.attrs["summary"]["variables"]


def test_plain_zarr_finds_no_zeros_in_place_of_a_dropped_array(run, tmp_path):
    run()
    (group,) = tmp_path.glob("out/store/read-*.zarr")
    assert set(xr.open_zarr(group)) == {"flat"}
    assert set(xr.open_zarr(group, consolidated=False)) == {"flat"}


def test_a_costly_scan_is_kept(run, tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "_CHEAP_SECONDS_PER_BYTE", 0)
    run("twice")
    assert counted.stored(tmp_path / "out") == {"twice/data"}


def test_what_cannot_be_made_again_is_kept(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Twice, "__module__", "__main__")
    run("twice", "remove_rings")
    assert counted.stored(tmp_path / "out") == {"twice/data", "remove_rings/data"}


def test_a_scan_from_an_address_is_kept():
    for path, may_go in (("scan.h5", True), ("http://127.0.0.1/scan.h5", False)):
        experiment = load({"steps": [{"read": {"path": path}}, "normalize"]})
        assert keeping.may_leave_out(experiment, experiment.steps[-1]) == may_go


def test_a_scan_that_has_changed_or_gone_is_named(run, tmp_path):
    result = run("fbp")
    image = result.image.values
    result.data[0].compute()
    counted.write(tmp_path / "scan.h5", seed=1)
    with pytest.raises(InputError, match=r"does not keep `data`.*scan\.h5 has changed since the run"):
        result.data[0].compute()
    (tmp_path / "scan.h5").unlink()
    result = tomoloom.open_result(tmp_path / "out")
    with pytest.raises(InputError, match=r"does not keep `data`.*scan\.h5 does not exist"):
        result.data[0].compute()
    np.testing.assert_array_equal(result.image, image)


def test_other_code_does_not_pass_its_data_off_as_those_of_the_run(run, monkeypatch):
    result = run()
    monkeypatch.setattr("tomoloom.store.keys.fingerprint", lambda classes: "newer")
    with pytest.raises(InputError, match=r"the code of `read`.* has changed"):
        result.data[0].compute()


@pytest.mark.slow
def test_another_threshold_or_rule_reconstructs_nothing(run, tmp_path):
    run("twice", "fbp", *JUDGE)
    settings = ["threshold.levels=0.024"]
    result = run("twice", "fbp", *JUDGE, settings=settings)
    assert counted.computed(result) == ["threshold", "measure", "accept"]
    assert not {name for name in counted.stored(tmp_path / "out") if name.endswith("/data")}
    expected = run("twice", "fbp", *JUDGE, settings=settings, keep="all", out="all")
    assert result.attrs["summary"]["values"] == expected.attrs["summary"]["values"]
    result = run("twice", "fbp", *JUDGE, settings=[*settings, "accept.rules.0.max=2"])
    assert counted.computed(result) == ["accept"]


def test_a_new_step_gets_the_scans_that_were_dropped(run, tmp_path):
    run("twice")
    result = run("twice", "fbp")
    assert counted.computed(result) == ["fbp"]
    assert counted.stored(tmp_path / "out") == {"fbp/image"}
    xr.testing.assert_equal(result.image, run("twice", "fbp", keep="all", out="all").image)


def test_a_report_holds_no_volume_until_more_is_to_be_kept(run, tmp_path):
    result = run("fbp", "threshold", keep="report")
    assert counted.stored(tmp_path / "out") == set()
    assert not {"image", "labels"} & set(result)
    assert counted.computed(run("fbp", "threshold", keep="report")) == []
    assert counted.computed(run("fbp", "threshold")) == ["fbp", "threshold"]
    assert counted.computed(run("fbp", "threshold", keep="all")) == ["read", "normalize"]
    assert counted.stored(tmp_path / "out") == {"read/data", "normalize/data", "fbp/image", "threshold/labels"}


def test_an_earlier_result_keeps_its_volume(run, tmp_path):
    image = run("fbp", "export").image.values
    run("fbp", keep="report")
    (earlier,) = tmp_path.glob("out/earlier/*")
    np.testing.assert_array_equal(tomoloom.open_result(earlier).image, image)


def test_the_cases_of_a_sweep_share_a_dropped_scan(run, tmp_path):
    expected = run().data.values
    result = run("fbp", sweep={"fbp.filter": ["ramp", "hann"]})
    assert counted.stored(tmp_path / "out") == {"fbp/image"}
    assert "data" not in result
    assert result.image.shape == (2, 40, 64, 64)
    np.testing.assert_array_equal(tomoloom.open_result(next(tmp_path.glob("out/cases/*"))).data, expected)


def test_labels_are_compressed_for_any_reader_and_checked(run, tmp_path):
    result = run("fbp", "threshold")
    group = tmp_path / "out" / result.attrs["summary"]["variables"]["labels"]
    chunks = list(group.glob("labels/c.*"))
    assert sum(chunk.stat().st_size for chunk in chunks) < result.labels.nbytes / 10
    labels = result.labels.values
    np.testing.assert_array_equal(xr.open_zarr(group).labels, labels)
    chunks[0].write_bytes(chunks[0].read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        result.labels.compute()
    np.testing.assert_array_equal(run("fbp", "threshold").labels, labels)
