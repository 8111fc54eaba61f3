import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from modeled import after, doubts
from tomoloom import InputError
from tomoloom_plugins.modalities.acoustic import maps
from tomoloom_plugins.modalities.acoustic.welch import cross_spectra


def test_cross_spectra_are_scipys():
    samples = np.random.default_rng(0).normal(size=(300_001, 3)) @ np.triu(np.ones((3, 3)))
    samples[:, 2] = np.roll(samples[:, 2], 3)
    expected = signal.csd(samples.T[None], samples.T[:, None], 64, np.hanning(64), detrend=False)[1]
    np.testing.assert_allclose(
        cross_spectra(samples, 64, np.arange(5, 9)), np.moveaxis(expected, -1, 0)[5:9], rtol=1e-3
    )


def test_a_tone_in_a_wav_file_has_its_place_and_level(tmp_path):
    microphones = np.c_[np.random.default_rng(0).uniform(-0.3, 0.3, (16, 2)), np.zeros(16)]
    source = np.array([0.1, -0.2, 1])
    paths, time = np.linalg.norm(microphones - source, axis=1), np.arange(9600)[:, None] / 48000
    pascals = np.linalg.norm(source) / paths * np.sin(2 * np.pi * 4100 * (time - paths / 343))
    wavfile.write(tmp_path / "tone.wav", 48000, (pascals * 2**14).astype(np.int16))
    np.savetxt(tmp_path / "array.csv", microphones, delimiter=",", header="x,y,z", comments="")
    np.savetxt(tmp_path / "factors.txt", np.full(16, 2.0))
    model = {"microphones": tmp_path / "array.csv", "calibration": tmp_path / "factors.txt", "block": 1024}
    found = after(after(None, "read", path=tmp_path / "tone.wav", model={"acoustic": model}), "delay_and_sum")
    assert found["peak_x_mm"].value == 100
    assert found["peak_y_mm"].value == -200
    assert found["peak_level_db"].value == pytest.approx(10 * np.log10(0.5 / 4e-10), abs=0.1)

    np.savetxt(tmp_path / "factors.txt", np.ones(15))
    with pytest.raises(InputError, match="16 channels, but there are 16 microphones and 15 factors"):
        after(None, "read", path=tmp_path / "tone.wav", model={"acoustic": model})


def test_deconvolution_separates_sources_at_half_the_beam_width():
    one_source = after(None, "simulate_acoustic", sources=[{}], cell_mm=10, seconds=0.2)
    lone = after(one_source, "delay_and_sum")["image"][0, 30]
    assert 10 * np.sum(lone > lone.max() / 2) >= 120
    scene = after(None, "simulate_acoustic", sources=[{"x_mm": -20}, {"x_mm": 40}])
    blurred, sharp = (after(scene, name)["image"].values[0, 15, 14:18] / 4e-4 for name in ("delay_and_sum", "damas"))
    assert blurred[1:3].min() > blurred[[0, 3]].max()
    assert sharp == pytest.approx([1, 0, 0, 1], abs=0.2)


def test_a_deconvolution_that_runs_out_of_rounds_is_a_doubt(monkeypatch):
    scene = after(None, "simulate_acoustic", seconds=0.2)
    assert doubts(after(scene, "damas")) == set()
    monkeypatch.setattr(maps, "_MOST_ROUNDS", 1)
    assert doubts(after(scene, "damas")) == {"unconverged"}
