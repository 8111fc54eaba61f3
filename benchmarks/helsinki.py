"""configs/helsinki.yaml on the challenge's training discs: `python benchmarks/helsinki.py [score] [calibrate]`.

`calibrate` prints the config's constants, from the scan of the solid disc.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.io import loadmat, savemat

import tomoloom
from common import CONFIGS, data_folder, run_chosen
from tomoloom_plugins.reconstruct.outline import fit_outline

CONFIG = CONFIGS / "helsinki.yaml"
STARTS_DEG = (53, 197)  # `disc` was developed at others


def matthews(disc, start, arc, folder):
    """From a limited-angle file like the challenge's own."""
    scan = loadmat(data_folder() / f"htc2022/htc2022_{disc}_full.mat", simplify_cells=True)["CtDataFull"]
    views = slice(2 * start, 2 * (start + arc) + 1)
    scan["sinogram"], scan["parameters"]["angles"] = scan["sinogram"][views], scan["parameters"]["angles"][views]
    savemat(path := Path(folder, "limited.mat"), {"CtDataLimited": scan})
    labels = tomoloom.run(CONFIG, Path(folder, "out"), settings=[f"read.path={path}"]).labels.values[0, ::-1]
    mask = loadmat(data_folder() / f"htc2022/htc2022_{disc}_full_recon_fbp_seg.mat")["reconFullFbpSeg"]
    return np.corrcoef(labels.ravel(), mask.ravel())[0, 1]


def calibrate():
    with TemporaryDirectory() as folder:
        result = tomoloom.run(
            {"steps": [{"read": {"path": str(data_folder() / "htc2022/htc2022_solid_disc_full.mat")}}]}, folder
        )
        g = result["data"].values[:, 0].astype(float)
    detector = {"rows": 1, "columns": 560, "pixel_mm": 0.2}
    scanner = {"beam": "fan", "angles_deg": (np.arange(721) / 2).tolist(), "detector": detector}
    geometry = tomoloom.projector({**scanner, "source_to_axis_mm": 410.66, "source_to_detector_mm": 553.74}).geometry
    powers = np.stack([g**power - np.median(g[:, :8]) ** power for power in (1, 2, 3)], -1)
    mix = np.array([30.0, 0, 0])
    for _ in range(10):  # the outline and the polynomial, in turn
        chords = fit_outline(powers @ mix, geometry).chords
        mix = np.linalg.lstsq(powers[chords > 10], chords[chords > 10])[0]
    print(f"coefficients: {(mix[1:] / mix[0]).round(5).tolist()}, attenuation_per_mm: {1 / mix[0]:.5f}")


def score():
    for arc in (90, 60, 30):
        with TemporaryDirectory() as folder:
            scores = [
                np.mean([matthews(disc, start, arc, folder) for start in STARTS_DEG])
                for disc in ("ta", "tb", "tc", "td")
            ]
        print(f"{arc} degrees: {np.mean(scores):.3f}; by disc {np.round(scores, 3)}", flush=True)


if __name__ == "__main__":
    run_chosen(score, on_request=[calibrate])
