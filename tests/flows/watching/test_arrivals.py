"""When a scan has arrived."""

import glob
import os
import shutil
import time
from pathlib import Path

import pytest

from scan_files import write_nikon
from tomoloom.experiment.triggers import Watch
from tomoloom_flows.unattended.options import ServeOptions
from tomoloom_flows.watching import arrivals as module
from tomoloom_flows.watching import matches
from tomoloom_flows.watching.arrivals import Arrivals
from watched import SETTLE_S


def watching(folder, pattern="*", **options):
    return Arrivals(Watch(folder=folder, pattern=pattern, settle_s=SETTLE_S), **options)


def arrived(arrivals, meanwhile=lambda: None, taken=lambda name: None):
    arrivals.look(taken)
    meanwhile()
    time.sleep(2 * SETTLE_S)
    return list(arrivals.look(taken))


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text("start")


def test_a_scan_arrives_when_it_and_its_companions_rest(tmp_path):
    write(tmp_path, "a1.h5", "a10.h5", "a10.ang", ".a2.h5", "a3.h5.part", "Thumbs.db", "results/index.html")
    os.mkfifo(tmp_path / "pipe.h5")
    is_ours = ServeOptions([], tmp_path / "results").results_test([])
    assert arrived(watching(tmp_path, is_ours=is_ours)) == ["a1.h5", "a10.ang", "a10.h5"]
    arrivals = watching(tmp_path, "*.h5")
    assert arrived(arrivals, lambda: (tmp_path / "a10.ang").write_text("and more")) == ["a1.h5"]
    with (tmp_path / "a1.h5").open("a"):
        assert arrived(arrivals) == ["a10.h5"]


def test_the_results_may_lie_among_the_scans(tmp_path):
    write(tmp_path, "a.h5", "index.html", "index-0001.html", "index.csv", "line/a/report.html")
    assert arrived(watching(tmp_path, is_ours=ServeOptions([], tmp_path).results_test(["line"]))) == ["a.h5"]


def test_a_settings_file_waits_for_the_images_in_its_folder(tmp_path):
    write_nikon(tmp_path / "part 1")
    image = next(tmp_path.rglob("*.tif"))
    arrivals = watching(tmp_path, "*/*.xtekct")
    assert arrived(arrivals, lambda: shutil.copy2(image, image.with_name("one more.tif"))) == []
    assert [Path(name).parent.name for name in arrived(arrivals)] == ["part 1"]


def test_a_folder_is_no_scan_until_it_holds_a_finished_file(tmp_path):
    (tmp_path / "empty").mkdir()
    write(tmp_path, "copying/.1.dcm.Xy12", "copying/2.dcm.part")
    arrivals = watching(tmp_path, "*/")
    assert arrived(arrivals) == []
    assert arrivals.arriving == []
    write(tmp_path, "empty/1.dcm")
    assert arrived(arrivals) == ["empty"]


@pytest.mark.parametrize("pattern", ["*", "*/", "*.h5", "*/*.h5", "*/*/", "**/*.h5", "b/**", "./*.h5", "*/c/*"])
def test_the_pattern_means_what_it_does_to_glob(pattern, tmp_path):
    write(tmp_path, "a.h5", "b/1.h5", "b/2.txt", "b/c/3.h5", "d/4.h5", ".e/5.h5")
    expected = {Path(name).as_posix() for name in glob.glob(pattern, root_dir=tmp_path, recursive=True)}  # noqa: PTH207
    assert watching(tmp_path, pattern).scans() == expected - ({"b"} if pattern == "b/**" else set())


def test_a_look_reads_only_a_few_of_the_scans_that_were_taken(tmp_path, monkeypatch):
    write(tmp_path, *(f"{number}/scan.h5" for number in range(50)))
    arrivals = watching(tmp_path, "*/*.h5")
    taken = {name: arrivals.signature(name) for name in arrivals.scans()}
    arrivals.look(taken.get)

    read = []
    states = module._states
    monkeypatch.setattr(matches, "_TURN_S", 0)
    monkeypatch.setattr(module, "_states", lambda parts, folder: read.append(parts) or states(parts, folder))
    write(tmp_path, "new/scan.h5")
    assert arrived(arrivals, taken=taken.get) == ["new/scan.h5"]
    assert len(read) < 30
    taken["new/scan.h5"] = arrivals.signature("new/scan.h5")
    monkeypatch.setattr(module, "writers_now", lambda: lambda files: False)

    (tmp_path / "25/scan.h5").write_text("another part")
    for _ in range(2 * len(taken)):  # each has its turn
        arrivals.look(taken.get)
    assert "25/scan.h5" in arrived(arrivals, taken=taken.get)
