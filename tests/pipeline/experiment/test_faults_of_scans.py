"""A message points at what is at fault: the scan, or a line of the experiment."""

import numpy as np
import pytest

import tomoloom


@pytest.fixture
def message(tmp_path):
    (tmp_path / "part.yaml").write_text("steps:\n  - read: {path: scan.npy, values: image}\n  - threshold\n")

    def run():
        with pytest.raises(tomoloom.InputError) as failure:
            tomoloom.run(tmp_path / "part.yaml", tmp_path / "out")
        return str(failure.value)

    return run


def test_a_damaged_file_is_named_and_the_experiment_is_not(message, tmp_path):
    (tmp_path / "scan.npy").write_bytes(b"cut short")
    assert message().startswith(f"{tmp_path / 'scan.npy'}: ")


def test_values_that_a_later_step_cannot_use_are_the_fault_of_the_scan(message, tmp_path):
    np.save(tmp_path / "scan.npy", np.zeros((4, 8, 8), np.float32))
    assert message().startswith(f"{tmp_path / 'scan.npy'}: step `threshold`: ")


def test_a_path_that_leads_nowhere_is_the_fault_of_its_line(message, tmp_path):
    assert message().startswith(f"{tmp_path / 'part.yaml'}, line 2: step `read`: ")
