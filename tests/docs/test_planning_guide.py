"""The guide from a CAD model to a verdict. Its plan is run in test_configs.py."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import tifffile
import trimesh
from ruamel.yaml import YAML

import tomoloom
from tomoloom import Scene
from tomoloom.testing import apply
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

ROOT = Path(__file__).parents[2]
BRACKET = ROOT / "configs/parts/bracket.stl"
GUIDE = (ROOT / "docs/planning.md").read_text("utf-8")
(NIGHTLY,) = re.findall(r"^```yaml\n(.*?)^```", GUIDE, re.S | re.M)
PLAN, TRIAL, SERVE = (shlex.split(line) for line in re.findall(r"^tomoloom (.*)", GUIDE, re.M))
SMALL_PORE = [{"diameter_mm": 1, "at_mm": (2.5, 5, 8)}]
NEST = [{"diameter_mm": 1.8, "at_mm": (x, 16, 2.5)} for x in (7, 9.8, 12.6)]


def test_the_script_makes_the_shipped_part():
    made = runpy.run_path(BRACKET.with_suffix(".py"))["bracket"]()
    assert made.volume == pytest.approx(trimesh.load(BRACKET).volume, rel=1e-6)


def test_the_plan_passes_the_check(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    status, printed = cli("check", *PLAN[1:])
    assert status == 0, printed


def scan_into(folder, flaws):
    """As planned, but seated a little differently."""
    geometry = YAML(typ="safe").load(NIGHTLY)["steps"][0]["read"]["geometry"]
    scene = apply(Phantom(path=BRACKET, voxel_mm=0.45, turn_deg=(17, 62, 40), flaws=flaws), Scene())
    spectrum = {"kvp": 225, "scintillator_mm": 0.6}
    exposure = {"power_w": 5, "seconds": 1}
    scene = apply(Scanner(geometry=geometry, spectrum=spectrum, exposure=exposure, blur_pixels=0.5), scene)
    folder.mkdir(parents=True)
    for number, view in enumerate(scene["data"].values):
        tifffile.imwrite(folder / f"proj_{number:04}.tif", view)
    for name in ("flat", "dark"):
        tifffile.imwrite(folder / f"{name}_0.tif", scene[name].values)


@pytest.mark.slow
@pytest.mark.parametrize(("flaws", "broken"), [(SMALL_PORE, []), (NEST, ["largest_nest_mm"])])
def test_the_trial(flaws, broken, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(BRACKET, tmp_path)
    Path("brackets.yaml").write_text(NIGHTLY)
    scan_into(Path("incoming/part 001"), flaws)
    for command in (["check", SERVE[1]], TRIAL):
        status, printed = cli(*command)
        assert status == 0, printed
    summary = tomoloom.open_result("trial").attrs["summary"]
    assert summary["verdict"] == ("fail" if broken else "pass"), summary["reason"]
    assert set(broken) <= {rule["quantity"] for rule in summary["rules"] if rule["verdict"] == "fail"}
