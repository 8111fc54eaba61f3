"""What the files and the experiment say of the part, the operator and the scanner's settings."""

import h5py
import numpy as np
import pytest

import scan_files
import tomoloom
from tomoloom.formats import open_path
from tomoloom_plugins.read.scanners.bruker import BrukerReader
from tomoloom_plugins.read.scanners.nikon import NikonReader
from tomoloom_plugins.read.scanners.waygate import WaygateReader


@pytest.mark.parametrize(
    ("reader", "pattern", "details"),
    [
        (NikonReader, "*test_1.xtekct", {"voltage_kv": "90", "current_ua": "32", "filter": "Aluminium, 1.0 mm"}),
        (WaygateReader, "*409.pca", {"voltage_kv": "90", "current_ua": "110", "exposure_ms": "500.102"}),
        (BrukerReader, "DRP_P21_3.log", {"operator": "Skyscan", "scanner": "SkyScan1272", "voltage_kv": "60"}),
    ],
)
def test_real_metadata_gives_its_settings(data, reader, pattern, details):
    (path,) = (data / "scanner_metadata").rglob(pattern)
    assert details.items() <= reader().describe(path).facts["about"].details.items()


def test_a_real_zeiss_scan_gives_its_exposure_and_nothing_that_is_blank(data):
    (path,) = (data / "scanner_metadata").rglob("*.txrm")
    assert open_path(path).facts["about"].details == {"exposure_ms": "5000"}


def test_a_broken_link_to_a_name_costs_only_that_name(tmp_path):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["exchange/data"] = np.ones((4, 2, 8), np.float32)
        file["measurement/sample/name"] = "Tooth"
        file["measurement/instrument/name"] = h5py.ExternalLink("gone.h5", "name")
    assert open_path(tmp_path / "scan.h5").facts["about"].details == {"part": "Tooth"}


def test_the_experiment_adds_to_the_file_and_its_text_stays_text(tmp_path):
    scan_files.write_nikon(tmp_path / "scan", scan_files.ANGLES[:4], OperatorID="night shift")
    (tmp_path / "part.yaml").write_text("about: {serial: 007, lot: 1e5}\nsteps: [{read: {path: scan}}]")
    result = tomoloom.run(tmp_path / "part.yaml", tmp_path / "out", settings=["about.part=1.10"])
    expected = {"operator": "night shift", "serial": "007", "lot": "1e5", "part": "1.10"}
    assert result.attrs["summary"]["about"] == expected
    assert tomoloom.run(tmp_path / "out/experiment.yaml", tmp_path / "again").attrs["summary"]["about"] == expected
