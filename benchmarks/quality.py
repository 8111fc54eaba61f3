"""How good `tv` is without tuning: `python benchmarks/quality.py [PART]...`.

The parts are weights, uniform, cracks, tooth, lcurve and low_dose.
These objects are not the ones that the solver's constants were set on.
"""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import gaussian_filter

import tomoloom
from common import data_folder, run_chosen
from scans import chest, doubled, exactly_scanned, micro_ct, phantom, psnr, scanned
from tomoloom.testing import apply
from tomoloom_plugins.reconstruct.fbp import Fbp
from tomoloom_plugins.reconstruct.regularized import Tv

EXPOSURES = [(20, 1e3), (20, 1e6), (50, 1e4), (150, 1e5), (1000, 1e3), (1000, 1e6)]  # views and photons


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
    """27 of them, each with its title."""
    wide = {"voxel_mm": 1.4, "detector": {"rows": 1, "columns": 364, "pixel_mm": 1.4}}
    scanners = {
        "bone": (partial(scanned, micro_ct("bone", 8, 96, first=90)), EXPOSURES),
        "chest": (partial(scanned, chest(185), **wide), EXPOSURES),
        "another chest": (partial(scanned, chest(130), **wide), EXPOSURES[:3]),  # many views of a chest are slow
        "ellipsoids": (partial(scanned, phantom("ellipsoids", 1, 160)), EXPOSURES),
        "exact ellipsoids": (exactly_scanned, EXPOSURES),
    }
    for name, (scan, exposures) in scanners.items():
        for views, photons in exposures:
            yield f"{name}, {views} views, {photons:.0e} photons", scan(views, photons)


def weights():
    found = []
    for title, scene in scans():
        found.append(shortfall(scene))
        print(f"{title}: {found[-1]:.2f} dB short", flush=True)
    print(f"On average {np.mean(found):.2f} dB short, and at worst {max(found):.2f}")


def uniform():
    """Objects of a few even materials, which would gain from more smoothing than cracks can bear."""
    for kind in ("shepp_logan", "casting"):
        for views, photons in [(50, 1e4), (150, 1e3)]:
            short = shortfall(scanned(phantom(kind, 1, 160), views, photons))
            print(f"{kind}, {views} views, {photons:.0e} photons: {short:.2f} dB short", flush=True)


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
            scene = scanned(doubled(bar), views, photons, angles_deg=angles, **beam)
            by_fbp, by_tv = (apply(stage, scene)["image"].values for stage in (Fbp(), Tv()))
            in_fbp, in_tv = (image[beside].mean() - image[crack].mean() for image in (by_fbp, by_tv))
            print(
                f"{views} views, {photons:.0e} photons, {direction}: a crack of {in_fbp / by_fbp[beside].std():.1f}"
                f" times FBP's noise keeps {in_tv / in_fbp:.0%} of its depth",
                flush=True,
            )


def tooth():
    """The depth of the crack in TomoPy's tooth, along its darkest line and against the material 7 voxels beside it."""
    steps = [{"read": {"path": data_folder() / "tomopy_tooth/tooth.h5"}}, "normalize", "remove_rings", "find_center"]
    with TemporaryDirectory() as out:
        by_fbp, by_tv = (tomoloom.run({"steps": [*steps, last]}, out).image.values[0] for last in ("fbp", "tv"))
    x = np.arange(283, 298)
    y = 240 + gaussian_filter(by_fbp, 0.7)[240:272, x].argmin(axis=0)
    in_fbp, in_tv = (np.mean(image[y - 7, x] + image[y + 7, x] - 2 * image[y, x]) for image in (by_fbp, by_tv))
    print(f"The tooth's crack keeps {in_tv / in_fbp:.0%} of its depth")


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


if __name__ == "__main__":
    run_chosen(weights, uniform, cracks, tooth, lcurve, low_dose)
