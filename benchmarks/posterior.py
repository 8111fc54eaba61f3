"""How often the intervals of `bayes` hold the truth: `python benchmarks/posterior.py [score] [halves] [fit]`.

`halves` holds `noise_std` against the difference between the even and the odd views of measured scans.

`fit` prints the constants of solvers/bayesian/calibration.py. It uses other objects than the score does.
"""

from tempfile import TemporaryDirectory

import numpy as np
from scipy import ndimage, optimize, special

import tomoloom
from common import data_folder, run_chosen
from scans import WALNUT_FILE, WALNUT_GEOMETRY, chest, micro_ct, native_micro_ct, scanned
from tomoloom.operators.sampling import mean_of_groups
from tomoloom.testing import apply
from tomoloom_plugins.preprocess.normalize import Normalize
from tomoloom_plugins.reconstruct.bayes import Bayes
from tomoloom_plugins.simulate.phantom import Phantom
from tomoloom_plugins.simulate.scanner import Scanner

KINDS = ["ellipsoids", "cement", "shepp_logan", "chest", "casting", "bone"]
SAMPLES = 300
FIRST_SCORED = 240  # a multiple of 12, so that each kind of object comes with both kinds of scan


def case(number, for_fit):
    """An object, with few views or a limited arc, at a random size and dose."""
    random, kind = np.random.default_rng([number, for_fit]), KINDS[number % 6]
    is_slice = kind == "chest" or random.random() < 0.55
    slices, size = (1, int(random.choice([96, 128]))) if is_slice else [(8, 64), (16, 64), (40, 48)][random.integers(3)]
    size = 128 if kind == "chest" else size
    arc = 180 if number // 6 % 2 else int(random.choice([90, 105, 120, 150] + [60] * for_fit))
    most = 1.5 if for_fit and random.random() < 0.25 else 0.5
    views = (
        max(10, int(size * 0.12 * (most / 0.12) ** random.random()))
        if arc == 180
        else int(arc * random.uniform(0.3, 1))
    )
    photons = 10 ** random.uniform(3.2, 5.7)
    if kind in ("cement", "bone", "chest"):
        first = int(random.integers(24)) + 64 * (not for_fit)
        cut = native_micro_ct if random.random() < 0.6 else micro_ct
        slices = min(slices, 16)
        patient = int(random.integers(90)) + 110 * (not for_fit)
        fine = 3 * mean_of_groups(chest(patient), 2, 2) if kind == "chest" else cut(kind, slices, size, first)
        return kind, arc, scanned(fine, views, photons, angles_deg={"stop": arc, "count": views})
    beam = "cone" if slices > 1 and random.random() < 0.4 else "parallel"
    angles = {"stop": 360 if (beam, arc) == ("cone", 180) else arc, "count": views | 1}
    strength = (50 if kind == "shepp_logan" else 15) / size
    scene = apply(
        Phantom(kind=kind, size=size, slices=slices, attenuation_per_mm=strength),
        tomoloom.Scene(),
        seed=2 * number + for_fit,
    )
    return (
        kind,
        arc,
        apply(Normalize(), apply(Scanner(photons=photons, geometry={"beam": beam, "angles_deg": angles}), scene)),
    )


def regions(truth):
    """Edges, flat places inside the object, and air, by the range of the truth's values among neighbors."""
    top, high = truth.max(), ndimage.maximum_filter(truth, 3)
    span, air = high - ndimage.minimum_filter(truth, 3), high < 0.01 * top
    low, middle, steep = np.quantile(span[~air], [0.35, 0.5, 0.75])
    edges = span > (max(0.1 * top, min(steep, 0.5 * top)) if middle > 1e-3 * top else 0.04 * top)
    return edges, ~air & ~edges & (span <= max(low, 1e-4 * top)), air


def score(count=48):
    found = {}
    for number in range(FIRST_SCORED, FIRST_SCORED + count):
        kind, arc, scene = case(number, False)
        result, truth = apply(Bayes(draws=2), scene), scene["truth"].values
        held = np.abs(result["image"].values - truth) <= 1.645 * result["std"].values
        key = "real" if kind in KINDS[1::2] else "phantoms", "few views" if arc == 180 else "limited angle"
        found.setdefault(key, []).append([100 * held[region].mean() for region in regions(truth)])
        print(number, kind, truth.shape, np.round(found[key][-1]), flush=True)
    print("| Objects | Scan | Edges | Flat | Air | Within 85% to 95% |\n|---|---|--:|--:|--:|--:|")
    for (objects, scan), shares in found.items():
        columns = [f"{share.mean():.0f}% ({share.min():.0f} to {share.max():.0f})" for share in np.transpose(shares)]
        within = np.abs(np.array(shares)[:, :2] - 90) <= 5
        print(f"| {objects} | {scan} | {' | '.join(columns)} | {within.sum()} of {within.size} |")


def measured_scans():
    """The steps that lead to each one's line integrals. The walnut is cut, to save time."""
    tooth = {"path": data_folder() / "tomopy_tooth/tooth.h5"}
    yield "Tooth", 180, [{"read": tooth}, "normalize", "remove_rings", "find_center"]
    walnut = {"path": data_folder() / WALNUT_FILE, "values": "line_integrals"}
    cone = {"read": {**walnut, "geometry": WALNUT_GEOMETRY}}
    fan = {"read": {**walnut, "geometry": {**WALNUT_GEOMETRY, "beam": "fan"}}}
    yield "Walnut, a middle row as a fan", 240, [fan, {"crop": {"rows": [127, 128]}}, "find_center"]
    yield "Walnut, 12 rows, binned by 2", 240, [cone, "find_center", {"crop": {"rows": [122, 134]}}, "bin"]


def halves():
    print("| Scan | Edges | Flat |\n|---|--:|--:|")
    for name, views, steps in measured_scans():
        with TemporaryDirectory() as out:
            crops = [{"crop": {"id": "half", "views": [first, views], "every": 2}} for first in (0, 1)]
            even, odd = (
                tomoloom.run({"steps": [*steps, crop, "bayes"]}, out)[["image", "noise_std"]].compute()
                for crop in crops
            )
        scaled = ((even.image - odd.image) / np.hypot(even.noise_std, odd.noise_std)).values
        mean = (even.image + odd.image).values / 2
        top = np.percentile(mean, 99)
        span = ndimage.morphological_gradient(mean, (1, 3, 3))
        edges = span > 0.15 * top
        flat = (mean > 0.25 * top) & (ndimage.maximum_filter(span, (1, 3, 3)) < 0.05 * top)
        print(f"| {name} | {' | '.join(f'{np.sqrt(np.mean(scaled[region] ** 2)):.2f}' for region in (edges, flat))} |")


def samples(number):
    """The clues and the logarithm of the error, at some voxels of each region."""
    scene, stage, random = case(number, True)[2], Bayes(), np.random.default_rng(number)
    inversion = stage.mode_stage().inversion(scene["data"].values, scene, "cpu")
    mode = stage.mode_stage().minimum(inversion)
    crop, truth = inversion.crop, scene["truth"].values
    at = np.array([random.choice(np.flatnonzero(region), SAMPLES) for region in regions(truth)])
    features, _ = stage.posterior(inversion, mode).rehearsed(inversion.first_estimate)
    clues = [1.0, *features]
    error = np.abs(crop(mode.f) - truth / inversion.scale).ravel()[at] / 1.645
    return np.stack([crop(clue + 0 * mode.f).ravel()[at] for clue in clues], -1), np.log(error + 1e-7)


def fit(count=132):
    """Each region's coverage is drawn toward 90%, and the pinball loss keeps the map sharp."""
    clues, errors = map(np.concatenate, zip(*map(samples, range(count)), strict=True))
    middle, weights = np.r_[0, clues[..., 1:].mean(axis=(0, 1))], np.tile([1.3, 1, 0.25], count)
    clues = clues - middle

    def loss(powers):
        room = clues @ powers - errors
        held = special.expit(room / 0.12).mean(axis=1)
        pinball = np.maximum(-0.9 * room, 0.1 * room).mean(axis=1)
        return (
            np.mean(weights * ((np.log(held / (1.01 - held)) - 2.1) ** 2 + 3 * pinball))
            + 0.02 * powers[1:] @ powers[1:]
        )

    powers = optimize.minimize(loss, np.r_[-2, 0.5, np.zeros(clues.shape[-1] - 2)]).x.round(3)
    print(f"LOG_FACTOR = {powers[0] - powers @ middle:.3f}\nPOWERS = {tuple(powers[1:].tolist())}")


if __name__ == "__main__":
    run_chosen(score, halves, on_request=[fit])
