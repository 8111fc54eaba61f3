"""What `serve` and `check` find out before anything starts."""

import numpy as np
import pytest

from watched import PEAKS, experiment, filled


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("steps: [read]", "needs `schedule:` or `watch:`"),
        ("steps: [read]\nwatch: {folder: nowhere}", "there is no folder"),
        ("steps: [phantom]\nwatch: {folder: .}", "needs a `read` step"),
        ("steps: [read, {fbp: {filter: han}}]\nwatch: {folder: .}", "Did you mean `hann`?"),
        ("steps: [read, {export: {path: all.tif}}]\nwatch: {folder: .}", "one path"),
        ("steps: [read]\nwatch: {folder: ., pattern: *.h5}", "in quotes"),
        ("steps: [read]\nwatch: {folder: ., pattern: ../*}", "inside `folder`"),
        ("steps: [phantom]\nschedule:\n  cron: * * * * *", "in quotes"),
        ("steps: [phantom]\nschedule: {cron: 0 2 * *}", "number of fields"),
        ("steps: [phantom]\nschedule: {cron: 0 2 * * *, timezone: Europe/Olso}", "Europe/Oslo"),
        ("steps: [phantom]\nschedule: {}", "either `cron` or `interval_s`"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(text, words, cli, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    status, printed = cli("serve", "a.yaml")
    assert status == 2
    assert words in printed
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("days", ["-1", "nan"])
def test_retention_needs_a_number_of_days(days, cli, tmp_path):
    status, printed = cli("serve", experiment(tmp_path, "line"), "--keep-days", days)
    assert status == 2
    assert "a number of 0 or more" in printed


def test_check_plans_a_watch_with_a_scan_that_is_there(peak, cli, tmp_path):
    file = experiment(tmp_path, "line", PEAKS)
    assert "has valid steps" in cli("check", file)[1]
    (tmp_path / "in/a.npy").write_text("broken")
    np.save(tmp_path / "in/b.npy", filled(1))
    assert "image 4 x 6 x 6" in cli("check", file)[1]
    assert "tomoloom serve" in cli("run", file)[1]
    assert cli("run", file, "--set", "read.path=in/b.npy")[0] == 0
