"""What becomes of a scan that is touched, archived, mended or overwritten."""

import os
import shutil

import numpy as np
import pytest

from scan_files import write_slice, write_tiffs
from tomoloom.formats import alias_of
from watched import PEAKS, backlog_of, experiment, filled, notice, work_off

pytestmark = pytest.mark.usefixtures("peak")
PATIENT = "ZEBEDEE_QUIXOTE"


def test_touching_a_scan_does_not_bring_a_deleted_result_back(tmp_path):
    backlog = backlog_of(experiment(tmp_path, "line", PEAKS))
    np.save(tmp_path / "in/a.npy", filled(9))
    assert work_off(backlog) == [("a.npy", "fail")]
    shutil.rmtree(tmp_path / "results/line/a")
    np.save(tmp_path / "in/a.npy", filled(9))
    assert work_off(backlog) == [("a.npy", "fail")]
    assert not (tmp_path / "results/line/a").exists()


def test_an_overwritten_scan_replaces_the_earlier_only_once_it_has_a_result(tmp_path):
    backlog = backlog_of(experiment(tmp_path, "line", PEAKS))
    np.save(tmp_path / "in/a.npy", filled(9))
    work_off(backlog)
    (tmp_path / "in/a.npy").write_text("moved to tape")
    assert work_off(backlog) == [("a.npy", "fail"), ("a.npy", "error")]
    np.save(tmp_path / "in/a.npy", filled(1))
    assert work_off(backlog) == [("a.npy", "replaced"), ("a.npy", "pass")]
    assert backlog.ledger.records[0].verdict == "fail"


def test_archiving_a_scan_file_by_file_leaves_its_verdict(tmp_path):
    backlog = backlog_of(experiment(tmp_path, "line", PEAKS, "*/", images="any"))
    write_tiffs(tmp_path / "in/a", "{}.tif", [*filled(1, 2), *filled(9, 2)])
    work_off(backlog)
    for name in ("3.tif", "2.tif"):
        (tmp_path / "in/a" / name).unlink()
    assert work_off(backlog) == [("a", "fail")]
    assert not backlog.has_scan(backlog.ledger.records[0])
    os.utime(tmp_path / "in/a/0.tif", (0, 0))  # now it may as well be another scan
    assert work_off(backlog) == [("a", "fail"), ("a", "pass")]
    for file in (tmp_path / "in/a").iterdir():
        file.unlink()
    assert work_off(backlog) == [("a", "fail"), ("a", "pass")]


def test_a_refused_scan_is_tried_again_at_a_start_once_it_would_run(tmp_path):
    file = experiment(tmp_path, "line", PEAKS)
    np.save(tmp_path / "in/a.npy", filled(9))
    (tmp_path / "in/broken.npy").write_text("no array")
    assert work_off(backlog_of(file, memory="101MB")) == [("a.npy", "error"), ("broken.npy", "error")]
    backlog = backlog_of(file, memory="4GB")
    notice(backlog)
    backlog.retry_errors(is_by_hand=True)
    assert work_off(backlog) == [("a.npy", "fail"), ("broken.npy", "error")]
    backlog.retry_errors(is_by_hand=True)
    assert notice(backlog) == []


def test_a_name_in_a_windows_code_page_is_explained_once(tmp_path):
    file = experiment(tmp_path, "line", PEAKS)
    np.save(tmp_path / "in" / os.fsdecode(b"Geh\xe4use.npy"), filled(9))
    backlog = backlog_of(file)
    work_off(backlog)
    assert "is not UTF-8 text: rename the file" in backlog.ledger.records[0].reason
    assert notice(backlog_of(file)) == []


def write_series(folder, hu=9):
    folder.mkdir(parents=True, exist_ok=True)
    for z, image in enumerate(filled(hu)):
        write_slice(folder / f"{PATIENT}_{z}", image, z)


def assert_anonymous(out):
    for path in out.rglob("*"):
        assert PATIENT not in str(path)
        assert path.is_dir() or PATIENT.encode() not in path.read_bytes(), path


def test_a_dicom_scan_is_known_by_its_alias_also_after_a_restart(tmp_path):
    file = experiment(tmp_path, "line", PEAKS, "*/", images=4)
    write_series(tmp_path / "in" / PATIENT)
    alias = alias_of(tmp_path / "in" / PATIENT)
    assert work_off(backlog_of(file)) == [(alias, "fail")]
    assert (tmp_path / "results/line" / alias / "report.html").exists()
    backlog = backlog_of(file)
    assert notice(backlog) == []

    shutil.rmtree(tmp_path / "in" / PATIENT)
    (tmp_path / "in" / PATIENT).mkdir()
    (tmp_path / "in" / PATIENT / "archived.txt").write_text("on tape")
    assert notice(backlog) == [alias]
    assert_anonymous(tmp_path / "results")


def test_a_folder_loses_its_name_once_dicom_files_arrive_further_down(tmp_path):
    backlog = backlog_of(experiment(tmp_path, "line", PEAKS, "*/", images=4))
    (tmp_path / "in" / PATIENT).mkdir()
    (tmp_path / "in" / PATIENT / "IM1").write_bytes(bytes(10))
    backlog.notice("line")
    assert backlog.arriving() == [("line", "a new scan")]
    notice(backlog)
    write_series(tmp_path / "in" / PATIENT / "CT")
    assert notice(backlog) == [alias_of(tmp_path / "in" / PATIENT / "CT")]
    assert_anonymous(tmp_path / "results")


@pytest.mark.parametrize("pattern", ["*/", "*/*"])
def test_a_folder_has_no_name_while_it_holds_nothing_that_is_read(pattern, tmp_path):
    backlog = backlog_of(experiment(tmp_path, "line", PEAKS, pattern, images=4))
    (tmp_path / "in" / PATIENT).mkdir()
    (tmp_path / "in" / PATIENT / "referral.pdf").write_text("a letter")
    backlog.notice("line")
    assert backlog.arriving() == [("line", "a new scan")]
    (title,) = notice(backlog)
    assert title.startswith("unknown files of 2")
    assert_anonymous(tmp_path / "results")


def test_unknown_files_get_their_name_or_their_alias_once_the_scan_follows(tmp_path):
    file = experiment(tmp_path, "line", PEAKS, "*/", images=4)
    for name in ("bracket", PATIENT):
        (tmp_path / "in" / name).mkdir()
        (tmp_path / "in" / name / "order.pdf").write_text("a letter")
    assert [status for _, status in work_off(backlog_of(file))] == ["error", "error"]
    write_tiffs(tmp_path / "in/bracket", "{}.tif", filled(1))
    write_series(tmp_path / "in" / PATIENT)
    assert dict(work_off(backlog_of(file))) == {"bracket": "pass", alias_of(tmp_path / "in" / PATIENT): "fail"}
    assert_anonymous(tmp_path / "results")
