"""Which faults are worth another try."""

import errno
import shutil
from types import SimpleNamespace

import pytest

import tomoloom
from commands import STEPS
from tomoloom.store.folder import claim
from tomoloom_flows.orchestration.faults import is_transient


def test_a_full_disk_and_a_busy_folder_pass_but_a_missing_file_does_not(tmp_path, monkeypatch):
    def passes(steps=STEPS[:1], **options):
        with pytest.raises(tomoloom.InputError) as caught:
            tomoloom.run({"steps": steps}, tmp_path, **options)
        return is_transient(caught.value)

    assert not passes([{"read": {"path": tmp_path / "absent.h5"}}])
    assert not passes(memory="1MB")
    with claim(tmp_path):
        assert passes()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert passes()


@pytest.mark.parametrize(
    ("number", "winerror", "passes"),
    [
        (errno.ENOENT, 53, True),  # the network path was not found
        (errno.EINVAL, 64, True),  # the network name is no longer available
        (errno.EACCES, 32, True),  # another process is using the file
        (errno.EACCES, None, True),  # the same, from `open`
        (errno.ENOENT, 2, False),
        (errno.EACCES, 5, False),
    ],
)
def test_windows_has_its_own_codes_for_a_lost_share_and_a_locked_file(number, winerror, passes):
    cause = OSError(number, "")
    cause.winerror = winerror
    refusal = tomoloom.InputError("it is damaged or unreadable")
    refusal.__context__ = cause
    assert is_transient(refusal) == passes
