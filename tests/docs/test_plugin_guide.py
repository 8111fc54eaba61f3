"""The examples of docs/plugins.md run as they stand, and give what they promise."""

import re
import tomllib
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from scipy.ndimage import median_filter, uniform_filter

import beads
import scan_files
import tomoloom
from tomoloom.plugin import registry
from tomoloom.testing import block_test, dot_test, scene_of

PAGE = (Path(__file__).parents[2] / "docs/plugins.md").read_text("utf-8")
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.S | re.M)


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Gives the example that defines a class of this name, as a module."""
    monkeypatch.chdir(tmp_path)

    def load(name):
        (code,) = (code for code in EXAMPLES if f"class {name}(" in code)
        module = ModuleType("example")
        exec(code, vars(module))
        return module

    return load


def run(*steps):
    return tomoloom.run({"steps": list(steps)}, "out")


def volume(values, **more):
    np.save("volume.npy", np.float32(values))
    return {"read": {"path": "volume.npy", "values": "image", **more}}


@pytest.mark.parametrize("name", re.findall(r"^class (\w+)", "".join(EXAMPLES), re.M))
def test_each_example_can_be_imported(name, example):
    assert isinstance(getattr(example(name), name), type)


def test_the_median_is_found_by_its_hook_and_equals_scipys(example, monkeypatch):
    module = example("Median")
    plugins = (*registry.installed(), module)
    monkeypatch.setattr(registry, "installed", lambda: plugins)
    image = np.random.default_rng(0).random((40, 9, 9), np.float32)
    assert np.array_equal(run(volume(image), {"median": {"radius": 2}}).image, median_filter(image, 5))
    assert block_test(module.Median(), scene_of(image=image)) == 40


def test_the_entry_point_is_that_of_the_plugin_that_the_tests_install(request):
    (shown,) = re.findall(r"^```toml\n(.*?)^```", PAGE, re.S | re.M)
    installed = (request.config.rootpath / "tests/support/example_plugin/pyproject.toml").read_text()
    assert tomllib.loads(shown)["project"]["entry-points"] == tomllib.loads(installed)["project"]["entry-points"]


def test_the_cross_section_of_a_pyramid(example, register):
    register(example("CrossSection").CrossSection)
    pyramid = np.zeros((20, 24, 24))
    for z in range(20):
        pyramid[z, :z, :z] = 1
    result = run(volume(pyramid, geometry={"grid": {"voxel_mm": 0.5}}), "threshold", "cross_section")
    assert result.area_mm2.dims == ("z",)
    np.testing.assert_allclose(result.area_mm2, (0.5 * np.arange(20)) ** 2)


def test_the_cross_section_is_refused_before_any_work_without_a_voxel_size(example, register):
    register(example("CrossSection").CrossSection)
    with pytest.raises(tomoloom.InputError, match="it needs the size of a voxel"):
        run(volume(np.ones((4, 4, 4))), "threshold", "cross_section")
    assert not Path("out").exists()


def test_the_boxcar_prior_smooths_the_noise_away(example, register):
    register(example("Boxcar").Boxcar)
    result = run(
        {"phantom": {"size": 32, "slices": 1, "count": 0, "inclusions": 0}},
        {"scan": {"photons": 200}},
        "normalize",
        {"cgls": {"iterations": 30}},
        {"regularized": {"priors": ["boxcar"], "weight": 10, "iterations": 30}},
    )
    plain = tomoloom.open_result("out", step="cgls").image.values

    def roughness(image):
        return np.linalg.norm(image - uniform_filter(image))

    assert roughness(result.image.values) < roughness(plain) / 3
    assert beads.error(result.image, result.truth) < beads.error(plain, result.truth) / 2


def test_the_running_sum_is_inverted(example, register):
    module = example("RunningSum")
    register(module.RunningSum)
    dot_test(module.Sums(12))
    signal = np.random.default_rng(0).uniform(1, 2, 12)
    np.savetxt("sums.txt", np.cumsum(signal))
    result = run({"read": {"path": "sums.txt", "model": {"running_sum": {"step_mm": 2}}}}, {"cgls": {"iterations": 60}})
    np.testing.assert_allclose(result.image.values.ravel(), signal, rtol=1e-2)
    assert result.x.spacing == 2


def test_the_reader_gives_the_beads(example, register):
    register(example("BenchReader").BenchReader)
    counts = scan_files.parallel_counts()
    header = f"{' '.join(map(str, counts.shape))} 1.0 {scan_files.WHITE}\n"
    Path("beads.bench").write_bytes(header.encode() + counts.astype("<u2").tobytes())
    beads.check(run({"read": {"path": "beads.bench"}}, "normalize", "fbp").image)
