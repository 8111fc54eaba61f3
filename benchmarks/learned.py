"""How good the shipped networks are: `python benchmarks/learned.py [PART]...`.

The parts are ellipses, low_dose, helsinki, denoiser and tune_tv.
"""

from itertools import product

import numpy as np
from scipy.io import loadmat

import tomoloom
from common import CONFIGS, data_folder, run_chosen
from scans import micro_ct, psnr, scanned
from tomoloom.experiment.recipe import load
from tomoloom.testing import apply, scene_of
from tomoloom_plugins.learn import objects
from tomoloom_plugins.learn.learned import Learned
from tomoloom_plugins.read.read import Read
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.regularized import Regularized, Tv


def mean_psnr(stage, scenes):
    return float(np.mean([psnr(apply(stage, scene)["image"], scene) for scene in scenes]))


def ellipse_scan(seed):
    """Enlarged to 400 x 400 and projected by ASTRA, so that nothing of the training's simulation is in it."""
    import astra
    from skimage.transform import resize

    random = np.random.default_rng([2027, seed])
    truth, angles = objects.ellipses(128, random), np.arange(30) * np.pi / 30
    rays = astra.create_proj_geom("parallel", 1.0, 183, angles)
    projector = astra.create_projector("strip", rays, astra.create_vol_geom(400, 400, -64, 64, -64, 64))
    handle, data = astra.create_sino(resize(truth, (400, 400), order=1)[::-1].copy(), projector)
    astra.data2d.delete(handle)
    astra.projector.delete(projector)
    data += 0.025 * np.abs(data).mean() * random.standard_normal(data.shape, np.float32)
    geometry = {"angles_rad": angles, "detector": {"columns": 183}, "grid": {"shape": [1, 128, 128]}}
    return scene_of(data=data[:, None], geometry=tomoloom.projector(geometry).geometry, truth=truth[None])


def ellipses():
    tuning, scored = [ellipse_scan(seed) for seed in range(100, 112)], [ellipse_scan(seed) for seed in range(100)]
    trials = [
        Tv(weight=weight, corner=corner, data_term="least_squares", tolerance=1e-4)
        for weight, corner in product((0.1, 0.14, 0.2, 0.28, 0.4, 0.56), (0, 0.03))
    ]
    scores = [mean_psnr(stage, tuning) for stage in trials]
    tv = trials[int(np.argmax(scores))]
    print(f"On 12 other phantoms, TV is best at weight {tv.weight} and corner {tv.corner}: {np.round(scores, 2)}")
    for stage in (Fbp(filter="hann"), tv, Learned(weights="ellipses")):
        print(f"Ellipses, {stage.name}: {mean_psnr(stage, scored):.2f} dB", flush=True)


def helsinki():
    scores = {}
    for disc in ("ta", "tb", "tc", "td"):
        path = data_folder() / f"htc2022/htc2022_{disc}_full.mat"
        full = apply(Read(path=path), tomoloom.Scene())
        mask = loadmat(path.with_name(f"{path.stem}_recon_fbp_seg.mat"))["reconFullFbpSeg"][::-1]
        for start in range(0, 330, 37):
            views = slice(2 * start, 2 * start + 61)
            scene = scene_of(data=full["data"].values[views], geometry=full["geometry"].views(views))
            for stage in [step.stage for step in load(CONFIGS / "helsinki_learned.yaml").steps[-2:]]:
                scene = apply(stage, scene)
            scores.setdefault(disc, []).append(np.corrcoef(scene["labels"].values.ravel(), mask.ravel())[0, 1])
        print(f"Helsinki, {disc}: {np.round(scores[disc], 3)}; residual {scene['residual_percent'].value:.2f}%")
    print(f"Helsinki, 30 degrees from 9 starts: mean Matthews correlation {np.mean(list(scores.values())):.3f}")


def low_dose():
    """The methods of configs/low_dose.yaml, on every fourth of its slices."""
    methods = {
        "FBP": Fbp(filter="hann"),
        "TV": Tv(weight=0.07),
        "U-Net": Learned(weights="low-dose-unet"),
        "Primal-Dual": Learned(weights="low-dose"),
    }
    scenes = [low_dose_scan(file) for file in sorted(data_folder().glob("lidc_slices/*/*.dcm"))[1::4]]
    for name, stage in methods.items():
        print(f"Low dose, {len(scenes)} slices, {name}: {mean_psnr(stage, scenes):.2f} dB", flush=True)


def low_dose_scan(file):
    scene = tomoloom.Scene()
    for step in load(CONFIGS / "low_dose.yaml", [f"phantom.path={file}"]).steps[:3]:
        scene = apply(step.stage, scene)
    return scene


def tune_tv():
    """For configs/low_dose.yaml, on slices of the networks' training patients."""
    scenes = [low_dose_scan(file) for file in sorted(data_folder().glob("tcia_ct_slices/*/*/*.gz"))[30::60]]
    for weight, corner in [(0.035, 0.03), (0.05, 0.03), (0.07, 0.03), (0.1, 0.03), (0.07, 0), (0.1, 0)]:
        print(
            f"Low dose, weight {weight}, corner {corner}: {mean_psnr(Tv(weight=weight, corner=corner), scenes):.2f} dB"
        )


def denoiser():
    """On bone, which is unlike all that the denoiser has seen. Each prior takes its best weight of three."""
    scene = scanned(micro_ct("bone", 1, 128, first=100), views=40, photons=1e4)
    for prior, weights in (("huber", (0.2, 0.4, 0.8)), ("learned_denoiser", (2, 4, 8))):
        scores = [mean_psnr(Regularized(priors=[prior], weight=weight, iterations=100), [scene]) for weight in weights]
        print(f"Bone, {prior}: {max(scores):.2f} dB, of {np.round(scores, 2)}")


if __name__ == "__main__":
    run_chosen(ellipses, low_dose, helsinki, denoiser, on_request=[tune_tv])
