"""What is computed again, what is kept, and what a result folder holds."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import beads
import tomoloom
from tomoloom.operators.analytic import reconstruction
from tomoloom.plugin.templates import template
from tomoloom.store.entry import Entry

GEOMETRY = beads.scanner(rows=48)


@pytest.fixture
def run(tmp_path):
    np.save(tmp_path / "scan.npy", beads.project(GEOMETRY))

    def run(*settings, name="part", **options):
        read = {"path": tmp_path / "scan.npy", "geometry": GEOMETRY}
        accept = {"rules": [{"quantity": "porosity_percent", "max": 1}]}
        steps = [{"read": read}, "fbp", "threshold", "measure", {"accept": accept}]
        return tomoloom.run({"name": name, "steps": steps}, tmp_path / "out", settings=settings, **options)

    return run


def computed(result):
    return [step["id"] for step in result.attrs["summary"]["steps"] if not step["cached"]]


def test_only_what_changed_is_computed(run):
    assert len(computed(run())) == 5
    assert computed(run()) == computed(run("seed=1", memory="1GB")) == []
    assert computed(run("threshold.levels=0.012")) == ["threshold", "measure", "accept"]
    assert computed(run()) == []


def test_a_changed_file_is_noticed_even_with_its_size_and_time_kept(run, tmp_path):
    before = run().image.values
    stat = (tmp_path / "scan.npy").stat()
    os.utime(tmp_path / "scan.npy")
    assert computed(run()) == []
    np.save(tmp_path / "scan.npy", 2 * beads.project(GEOMETRY))
    os.utime(tmp_path / "scan.npy", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    np.testing.assert_allclose(run().image, 2 * before, atol=1e-7)


def test_the_seed_changes_a_simulation(tmp_path):
    experiment = {"steps": [{"phantom": {"size": 16, "kind": "shepp_logan"}}, "scan"]}
    first, again, other = (
        tomoloom.run({**experiment, "seed": seed}, tmp_path / out).data.values
        for seed, out in ((0, "a"), (0, "b"), (1, "b"))
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_interrupted_step_resumes_and_does_not_open_meanwhile(run, tmp_path, monkeypatch):
    expected = run("fbp.cutoff=1").image.values
    real = reconstruction.fbp
    calls = []
    (tmp_path / "out").rename(tmp_path / "clean")
    run("fbp.filter=hann")

    def failing(data, geometry, *rest):
        if geometry.grid.slab(rest[-1]).center_mm[0] > 0 and not calls:
            raise KeyboardInterrupt
        calls.append(geometry) if calls else None
        return real(data, geometry, *rest)

    monkeypatch.setattr(tomoloom.operators, "fbp", failing)
    with pytest.raises(KeyboardInterrupt):
        run()
    with pytest.raises(tomoloom.InputError, match="has not finished"):
        tomoloom.open_result(tmp_path / "out")
    finished = len(list(tmp_path.glob("out/store/fbp-*.blocks/*-*-*")))
    calls.append("resuming")
    assert np.array_equal(run().image, expected)
    assert finished > 0
    assert len(calls) - 1 == 3 - finished


@pytest.mark.parametrize("damage", ["flip", "delete"])
def test_a_damaged_chunk_is_never_read_as_data(damage, run, tmp_path):
    expected = run().image.values
    chunk = next(tmp_path.glob("out/store/fbp-*.zarr/image/c.1.0.0"))
    content = bytearray(chunk.read_bytes())
    content[100] ^= 1
    chunk.write_bytes(content) if damage == "flip" else chunk.unlink()
    with pytest.raises(tomoloom.InputError, match="missing or damaged"):
        tomoloom.open_result(tmp_path / "out").image.load()
    result = run()
    assert computed(result) == ["fbp"]
    assert np.array_equal(result.image, expected)


@pytest.mark.parametrize("name", ["report.html", "summary.json", "store/notes.txt"])
def test_files_of_others_are_never_replaced(name, run, tmp_path):
    (tmp_path / "out" / name).parent.mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(tomoloom.InputError, match="not written by tomoloom"):
        run()
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_other_files_may_share_the_folder(run, tmp_path):
    (tmp_path / "out/image.zarr").mkdir(parents=True)
    (tmp_path / "out/image.zarr/notes.txt").write_text("mine")
    run(), run("fbp.filter=hann")
    assert (tmp_path / "out/image.zarr/notes.txt").read_text() == "mine"


def test_a_folder_takes_one_run_at_a_time(run, tmp_path):
    summary = run().attrs["summary"]
    with (
        FileLock(tmp_path / "out/store/lock"),
        ThreadPoolExecutor() as pool,
        pytest.raises(tomoloom.InputError, match="another run"),
    ):
        pool.submit(run).result()
    assert tomoloom.open_result(tmp_path / "out").attrs["summary"] == summary


def test_a_result_is_lazy_plain_zarr_and_can_be_moved(run, tmp_path):
    expected = run().load()
    (tmp_path / "scan.npy").unlink()
    folder = (tmp_path / "out").rename(tmp_path / "moved")
    result = tomoloom.open_result(folder)
    summary = json.loads((folder / "summary.json").read_text())
    assert result.image.chunks
    assert summary["format"] == 1
    assert result.attrs["summary"] == summary
    xr.testing.assert_identical(result, expected)
    for name, store in summary["variables"].items():
        xr.testing.assert_equal(xr.open_zarr(folder / store)[name], expected[name])


def test_variables_on_different_grids_open_together(tmp_path):
    steps = [
        {"phantom": {"size": 16, "kind": "shepp_logan"}},
        {"scan": {"photons": None, "geometry": {"grid": {"shape": [4, 9, 9]}}}},
        "fbp",
    ]
    result = tomoloom.run({"steps": steps}, tmp_path)
    assert result.image.dims == ("z", "y", "x")
    assert result.truth.dims == ("truth_z", "truth_y", "truth_x")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    entry = Entry(tmp_path_factory.mktemp("store"), "entry")
    values = np.random.default_rng(0).random((37, 300, 5))
    entry.create({"image": template({"z": 37, "y": 300, "x": 5}, float)})["image"].write((slice(None),) * 3, values)
    return entry.variables()["image"], values


@given(st.tuples(*(st.slices(size) | st.integers(-size, size - 1) for size in (37, 300, 5))))
def test_any_selection_reads_back(stored, key):
    array, values = stored
    if values[key].size:
        assert np.array_equal(array[key].values, values[key])
