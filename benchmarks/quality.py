"""How good `tv` is without tuning: `python benchmarks/quality.py [weights] [cracks] [lcurve] [low_dose] [walnut]`.

These objects are not the ones that the solver's constants were set on.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tomoloom
from scans import chest, exactly_scanned, micro_ct, phantom, psnr, scanned
from tomoloom.testing import apply
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.regularized import Tv


def shortfall(scene):
    """The dB by which `weight: auto` misses the best weight, which is sought in steps of the square root of 2."""
    automatic = apply(Tv(), scene)

    def score(step):
        return psnr(apply(Tv(weight=automatic["weight"].value * 2 ** (step / 2)), scene)["image"], scene)

    scores = {-1: score(-1), 0: psnr(automatic["image"], scene), 1: score(1)}
    while (best := max(scores, key=scores.get)) in (min(scores), max(scores)) and abs(best) < 12:
        scores[best + np.sign(best)] = score(best + np.sign(best))
    return scores[best] - scores[0]


def scans():
    """Thirty of them, each with its title."""
    wide = {"voxel_mm": 1.4, "detector": {"rows": 1, "columns": 364, "pixel_mm": 1.4}}
    objects = {
        "bone": (micro_ct("bone", 8, 96, first=90), {}),
        "chest": (chest(185), wide),
        "another chest": (chest(130), wide),
        "ellipsoids": (phantom("ellipsoids", 1, 160), {}),
    }
    for name, (fine, geometry) in {**objects, "exact ellipsoids": (None, {})}.items():
        for views, photons in [(20, 1e3), (20, 1e6), (50, 1e4), (150, 1e5), (1000, 1e3), (1000, 1e6)]:
            scene = exactly_scanned(views, photons) if fine is None else scanned(fine, views, photons, **geometry)
            yield f"{name}, {views} views, {photons:.0e} photons", scene


def weights():
    found = []
    for title, scene in scans():
        found.append(shortfall(scene))
        print(f"{title}: {found[-1]:.2f} dB short", flush=True)
    print(f"On average {np.mean(found):.2f} dB short, and at worst {max(found):.2f}")


def lcurve():
    gains = []
    for title, scene in scans():
        gains.append(
            psnr(apply(Tv(criterion="lcurve"), scene)["image"], scene) - psnr(apply(Fbp(), scene)["image"], scene)
        )
        print(f"{title}: `lcurve` is {gains[-1]:.1f} dB over FBP", flush=True)
    print(f"At least {min(gains):.1f} dB over FBP")


def cracks():
    """A crack of one voxel in a square bar, which runs along the axis or across it."""
    cone = {"beam": "cone", "source_to_axis_mm": 400, "source_to_detector_mm": 400}
    for views, photons, depth, beam in [
        (200, 2e3, 1, {}),
        (60, 3e4, 0.5, {}),
        (120, 1e5, 0.2, cone),
        (40, 1e4, 1, cone),
    ]:
        angles = {"stop": 360 if beam else 180, "count": views | 1}
        for direction, crack, beside in [
            ("along", np.s_[8:16, 40:52, 44:45], np.s_[8:16, 40:52, 50:60]),
            ("across", np.s_[12:13, 40:52, 40:52], np.s_[16:20, 40:52, 40:52]),
        ]:
            bar = np.zeros((24, 96, 96), np.float32)
            bar[:, 18:78, 18:78] = 0.03
            bar[crack] *= 1 - depth
            fine = bar.repeat(2, 0).repeat(2, 1).repeat(2, 2)
            scene = scanned(fine, views, photons, angles_deg=angles, **beam)
            by_fbp, by_tv = (apply(stage, scene)["image"].values for stage in (Fbp(), Tv()))
            in_fbp, in_tv = (image[beside].mean() - image[crack].mean() for image in (by_fbp, by_tv))
            print(
                f"{views} views, {photons:.0e} photons, {direction}: a crack of {in_fbp / by_fbp[beside].std():.1f}"
                f" times FBP's noise keeps {in_tv / in_fbp:.0%} of its depth",
                flush=True,
            )


def low_dose():
    geometry = {
        "beam": "fan",
        "source_to_axis_mm": 500,
        "source_to_detector_mm": 1000,
        "angles_deg": {"stop": 360, "count": 1000},
    }
    scene = scanned(
        chest(150, enlarged=True),
        1000,
        1e4,
        0.5,
        detector={"rows": 1, "columns": 1000, "pixel_mm": [1, 0.72]},
        **geometry,
    )
    automatic = apply(Tv(), scene)
    weight = automatic["weight"].value
    print(f"Low dose: {psnr(automatic['image'], scene):.2f} dB, {automatic['iterations'].value:.0f} iterations")
    for iterations in (10, 20, 100):
        image = apply(Tv(weight=weight, iterations=iterations, tolerance=0), scene)["image"]
        print(f"Low dose, {iterations} iterations: {psnr(image, scene):.2f} dB", flush=True)


def walnut():
    configs = Path(__file__).parents[1] / "configs"
    with TemporaryDirectory() as out:
        full = tomoloom.run(configs / "walnut.yaml", out).image.values
        (Path(out) / "fdk.yaml").write_text((configs / "walnut_few_views.yaml").read_text().replace("- tv", "- fbp"))
        for name, config in (("FDK", Path(out) / "fdk.yaml"), ("tv", configs / "walnut_few_views.yaml")):
            result = tomoloom.run(config, out)
            decibels = 10 * np.log10(np.ptp(full) ** 2 / np.mean((result.image.values - full) ** 2))
            print(f"Walnut, {name}: {decibels:.1f} dB in {result.attrs['summary']['steps'][-1]['seconds']:.0f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["weights", "cracks", "lcurve", "low_dose", "walnut"]:
        globals()[name]()
