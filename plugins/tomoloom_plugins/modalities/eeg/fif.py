"""MNE's forward solutions, evoked responses and covariances."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tomoloom import Array, InputError
from tomoloom.formats import reading


def read_fif(evoked_path: Path, forward_path: Path, covariance_path: Path | None) -> tuple[Array, Array, Array, Array]:
    """The recording and the lead field, both whitened; the sources' places in mm; and the times in seconds."""
    if not find_spec("mne"):
        raise InputError("reading .fif files needs MNE: pip install mne")
    import mne

    with mne.use_log_level("error"):
        with reading(forward_path):
            forward = mne.read_forward_solution(forward_path)
        with reading(evoked_path):
            evoked = mne.read_evokeds(evoked_path, 0)
        with reading(covariance_path or evoked_path):
            covariance = mne.read_cov(covariance_path) if covariance_path else mne.make_ad_hoc_cov(evoked.info)
        known = set(forward.ch_names) & set(covariance.ch_names) - {*evoked.info["bads"], *covariance["bads"]}
        if not (names := [name for name in evoked.ch_names if name in known]):
            raise InputError(f"none of its good channels is in {forward_path}")
        evoked.pick(names)
        if "eeg" in evoked and not any("EEG" in item["desc"] for item in evoked.info["projs"]):
            evoked.set_eeg_reference(projection=True)
        whitener = np.sqrt(evoked.nave) * mne.cov.compute_whitener(covariance, evoked.info, names, pca=False)[0]
    gains = whitener @ forward["sol"]["data"][[forward["sol"]["row_names"].index(name) for name in names]]
    lead_field = gains.reshape(len(names), forward["nsource"], -1).swapaxes(1, 2)
    return whitener @ evoked.data, lead_field, 1000 * forward["source_rr"], evoked.times
