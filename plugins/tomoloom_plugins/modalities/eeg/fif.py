"""MNE's forward solutions, evoked responses and covariances."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tomoloom import InputError
from tomoloom.formats import reading
from tomoloom_plugins.modalities.eeg.recording import MM_PER_M, Recording


def read_fif(evoked_path: Path, forward_path: Path, covariance_path: Path | None) -> Recording:
    """The first response, on the good channels that all the files have."""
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

        bad = {*evoked.info["bads"], *covariance["bads"]}
        usable = (set(forward.ch_names) & set(covariance.ch_names)) - bad
        names = [name for name in evoked.ch_names if name in usable]
        if not names:
            raise InputError(f"none of its good channels is in {forward_path}")
        evoked.pick(names)
        has_reference = any("EEG" in projection["desc"] for projection in evoked.info["projs"])
        if "eeg" in evoked and not has_reference:
            evoked.set_eeg_reference(projection=True)
        whitener, _ = mne.cov.compute_whitener(covariance, evoked.info, names, pca=False)

    whitener = np.sqrt(evoked.nave) * whitener  # the covariance is that of one trial
    rows = [forward["sol"]["row_names"].index(name) for name in names]
    gains = whitener @ forward["sol"]["data"][rows]
    lead_field = gains.reshape(len(names), forward["nsource"], -1).swapaxes(1, 2)
    return Recording(whitener @ evoked.data, lead_field, MM_PER_M * forward["source_rr"], evoked.times)
