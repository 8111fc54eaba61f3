import numpy as np
import pytest

from modeled import after, error
from tomoloom_plugins.modalities.eeg import spheres

mne = pytest.importorskip("mne")
mne.set_log_level("error")
RANDOM = np.random.default_rng(0)
SENSORS = RANDOM.normal(size=(32, 3))
SENSORS *= 0.09 / np.linalg.norm(SENSORS, axis=1, keepdims=True)
SOURCES = RANDOM.uniform(-0.04, 0.04, (50, 3))


@pytest.fixture(scope="module")
def head():
    info = mne.create_info([f"E{number}" for number in range(32)], 250, "eeg")
    info.set_montage(mne.channels.make_dig_montage(dict(zip(info.ch_names, SENSORS, strict=True)), coord_frame="head"))
    space = mne.setup_volume_source_space(pos={"rr": SOURCES, "nn": np.tile([0.0, 0, 1], (50, 1))})
    return info, mne.make_forward_solution(info, None, space, mne.make_sphere_model((0, 0, 0), 0.09))


@pytest.mark.slow
def test_the_spheres_potentials_are_mnes(head):
    """MNE fits three dipoles to the series."""
    theirs = head[1]["sol"]["data"].reshape(32, 50, 3).swapaxes(1, 2)
    assert error(spheres.electric(SENSORS, SOURCES, 0.09), theirs) < 0.02


def test_the_spheres_magnetic_field_is_the_dipoles_own():
    """A dipole along x under the crown gives no radial field there, and by the right-hand rule an outward one at +y."""
    sensors, source = np.array([[0, 0, 0.1], [0, 0.06, 0.08]]), np.array([[0, 0, 0.05]])
    field = spheres.magnetic(sensors, source)[..., 0]
    np.testing.assert_allclose(field, [[0, 0, 0], [1e-7 * 0.05 * 0.6 / np.hypot(0.06, 0.03) ** 3, 0, 0]], atol=1e-12)


@pytest.mark.parametrize("form", ["fif", "npy"])
@pytest.mark.slow
def test_minimum_norm_is_mnes(form, head, tmp_path):
    info, forward = head
    mixing, gains = 1e-7 * (np.eye(32) + 0.2 * RANDOM.normal(size=(32, 32))), forward["sol"]["data"]
    recording = gains[:, [30, 91]] @ RANDOM.normal(0, 2e-8, (2, 6)) + mixing @ RANDOM.normal(size=(32, 6))
    evoked = mne.EvokedArray(recording, info, nave=4).set_eeg_reference(projection=True)
    covariance = mne.Covariance(mixing @ mixing.T, info.ch_names, [], [], 1000)
    inverse = mne.minimum_norm.make_inverse_operator(evoked.info, forward, covariance, loose=1, depth=None)
    expected = 1e9 * mne.minimum_norm.apply_inverse(evoked, inverse, 1 / 9, "MNE", pick_ori="vector").data
    if form == "fif":
        paths = [tmp_path / f"head-{kind}.fif" for kind in ("ave", "fwd", "cov", "unused")]
        for path, item in zip(paths, (evoked, forward, covariance), strict=False):
            item.save(path)
    else:
        paths = [tmp_path / f"{number}.npy" for number in range(4)]
        for path, item in zip(paths, (recording, gains, covariance.data, 1000 * SOURCES), strict=True):
            np.save(path, item)
    model = {"lead_field": paths[1], "noise_covariance": paths[2], "sources": paths[3] if form == "npy" else None}
    found = after(after(None, "read", path=paths[0], model={"eeg": model}), "minimum_norm")
    assert error(found["courses"].values.swapaxes(0, 1), expected) < 1e-4
    strongest = np.linalg.norm(expected[..., int(found["sample"].value)], axis=1)
    assert found["image"].values.max() == pytest.approx(strongest.max(), rel=1e-3)
    assert found["peak_x_mm"].value == pytest.approx(1000 * SOURCES[strongest.argmax(), 0], abs=0.01)
