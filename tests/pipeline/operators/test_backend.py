"""Choosing between ASTRA and the CPU. Stand-ins take the place of the GPU."""

import pytest

import beads
import tomoloom
from tomoloom.operators import backend
from tomoloom.operators.cpu.projector import CpuProjector

gpu = pytest.importorskip("tomoloom.operators.gpu")


class Mirrored(CpuProjector):
    def _forward(self, image):
        return super()._forward(image[:, ::-1].copy())


class Broken(CpuProjector):
    def _adjoint(self, data):
        raise RuntimeError("out of memory")


@pytest.mark.parametrize(
    ("stand_in", "used", "note"),
    [(CpuProjector, "astra", None), (Mirrored, "cpu", "projection differs"), (Broken, "cpu", "out of memory")],
)
def test_astra_is_used_only_if_it_agrees(stand_in, used, note, monkeypatch, tmp_path):
    monkeypatch.setattr(backend, "gpu_present", lambda: True)
    monkeypatch.setattr(gpu, "AstraProjector", stand_in)
    monkeypatch.setattr("tomoloom.operators.analytic.reconstruction.has_room", lambda *_, **__: False)
    geometry = beads.scanner("cone")
    result = beads.run(tmp_path, beads.project(geometry), geometry, "fbp")
    summary = result.attrs["summary"]
    assert summary["steps"][1]["backend"] == used
    if note:
        assert note in summary["notes"][0]
    else:
        assert not summary["notes"]
    beads.check(result.image)


def test_asking_for_astra_without_a_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(backend, "gpu_present", lambda: False)
    with pytest.raises(tomoloom.InputError, match="no CUDA device"):
        tomoloom.projector(beads.scanner(), "astra")
