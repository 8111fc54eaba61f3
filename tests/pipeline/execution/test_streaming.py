"""Large scans are computed as they are read, and give the bits that stored ones do."""

import pickle

import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import counted
import tomoloom
from dask_processes import dask_cluster
from tomoloom import InputError, Stage, Streamed, Value, like
from tomoloom.experiment.recipe import Recipe
from tomoloom.results.opening import stored_scene
from tomoloom.runner import Run
from tomoloom.store.folder import read_summary


@pytest.fixture(autouse=True)
def large(monkeypatch):
    counted.treat_as_large(monkeypatch)


def experiment(folder, *steps, **more):
    return {"steps": [{"read": {"path": folder / "scan.h5"}}, *(steps or counted.STEPS)], **more}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The folder of a streamed run, and of one that stores everything."""
    folder = tmp_path_factory.mktemp("both")
    counted.write(folder / "scan.h5")
    with pytest.MonkeyPatch.context() as monkeypatch:
        counted.treat_as_large(monkeypatch)
        for keep in ("results", "all"):
            tomoloom.run(experiment(folder, keep=keep), folder / keep)
    return folder / "results", folder / "all"


def test_only_the_volume_is_stored(both):
    streamed, whole = both
    assert counted.stored(streamed) == {"fbp/image"}
    assert counted.stored(whole) == {"read/data", "normalize/data", "remove_rings/data", "fbp/image"}


@pytest.mark.parametrize("step", ["read", "normalize", "fbp"])
def test_the_bits_are_those_of_a_run_that_stores_everything(both, step):
    streamed, whole = (tomoloom.open_result(out, step=step) for out in both)
    xr.testing.assert_equal(streamed, whole)
    assert streamed.data.attrs == whole.data.attrs
    assert streamed.attrs["summary"]["values"] == whole.attrs["summary"]["values"]


def test_the_scan_has_the_faults_that_make_rows_depend_on_each_other(both):
    values = tomoloom.open_result(both[0]).attrs["summary"]["values"]
    assert values["zingers_removed"]["value"] > 100
    assert values["dead_pixels"]["value"] > 20
    assert values["stuck_pixels"]["value"] > 0


def indices(size):
    return st.integers(-size, size - 1) | st.slices(size)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(key=st.tuples(indices(120), indices(40), indices(64)))
def test_any_part_reads_as_a_stored_one(both, key):
    streamed, whole = (stored_scene(out, read_summary(out))["data"] for out in both)
    np.testing.assert_array_equal(streamed[key], whole.values[key])


def test_a_result_goes_to_another_process(both):
    streamed, whole = (tomoloom.open_result(out).data[7] for out in both)
    streamed.compute()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(streamed)), whole)


@pytest.mark.parametrize("layout", [{"chunks": (1, 40, 64)}, {"dtype": ">u2"}, {"dtype": "f4"}])
def test_other_plain_files_are_read_in_place(layout, tmp_path):
    counts = counted.write(tmp_path / "scan.h5", **layout)
    run = Run(Recipe(experiment(tmp_path, "normalize")), tmp_path / "out")
    assert run.forecasts[0].stored_bytes < counts.nbytes / 10
    run.execute()
    np.testing.assert_array_equal(tomoloom.open_result(tmp_path / "out", step="read").data, counts)


class Meddler:
    """It acts once, when a step has done one of its blocks."""

    def __init__(self, step, action):
        self.step = step
        self.action = action

    @tomoloom.hookimpl
    def tomoloom_progress(self, step, done):
        if step == self.step and done and self.action:
            action = self.action
            self.action = None
            action()


def test_a_scan_that_changes_under_a_later_step_is_noticed(both, tmp_path):
    counted.write(tmp_path / "scan.h5")
    meddler = Meddler("fbp", lambda: counted.write(tmp_path / "scan.h5", seed=1))
    with pytest.raises(InputError, match="changed while it was being read"):
        Run(Recipe(experiment(tmp_path)), tmp_path / "out").execute([meddler])
    assert counted.stored(tmp_path / "out") == set()


def test_an_interrupted_run_resumes_to_the_same_bits(both, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    recipe = experiment(both[0].parent)
    for step in ("normalize", "remove_rings", "fbp"):
        with pytest.raises(KeyboardInterrupt):
            Run(Recipe(recipe), tmp_path).execute([Meddler(step, interrupt)])
    result = tomoloom.run(recipe, tmp_path)
    assert counted.computed(result) == ["fbp"]
    xr.testing.assert_equal(result.image, tomoloom.open_result(both[1]).image)


@pytest.mark.slow
def test_a_cluster_streams_to_the_same_bits(both, tmp_path):
    with dask_cluster(tmp_path, 2) as client:
        result = tomoloom.run(experiment(both[0].parent), tmp_path / "out", scheduler=client.scheduler.address)
    assert counted.stored(tmp_path / "out") == {"fbp/image"}
    xr.testing.assert_equal(result.image, tomoloom.open_result(both[1]).image)


class Scale(Stage):
    name = "scale"
    factor: float = 2

    def phases(self, scene):
        return [_Factor(factor=2), _Scaled(), _Factor(factor=3)]


class _Factor(Scale):
    def describe(self, scene):
        return {"factor": Value()}

    def run(self):
        return {"factor": Value(self.factor)}


class _Scaled(Scale):
    def access(self):
        return Streamed()

    def describe(self, scene):
        return {"data": like(scene["data"], **scene["data"].attrs)}

    def run(self, data, factor):
        return {"data": data * factor.value}


def test_a_stage_may_not_replace_what_its_streamed_phase_takes(both, tmp_path, register):
    register(Scale)
    with pytest.raises(InputError, match="streams `data`, and so cannot give `factor` twice"):
        tomoloom.run(experiment(both[0].parent, "normalize", "scale"), tmp_path)
