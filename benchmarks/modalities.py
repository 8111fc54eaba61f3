"""The problems other than CT: `python benchmarks/modalities.py [deblurring] [coverage] [acoustic] [fresnel] [mri]`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from common import after, data_folder, run_chosen

AIRFOIL = {"x_mm": (-600, 0), "y_mm": (-300, 300), "z_mm": -680, "sound_speed_m_s": 346.04, "invalid_channels": [1, 7]}


def blurred(picture, kernel, folder):
    import h5py

    with h5py.File(data_folder() / "deconv_set12_levin/Levin09.mat") as file:
        np.save(psf := Path(folder, "psf.npy"), file[file["kernels"][()].ravel()[kernel]][()].T)
    path = data_folder() / f"deconv_set12_levin/set12/{picture + 1:02}.png"
    return after(None, "simulate_blur", picture, path=path, blur={"psf": psf}, noise_percent=1)


def psnr(image, truth):
    return 10 * np.log10(255**2 / np.mean((np.asarray(image) - truth) ** 2))


def deblurring():
    """Each photograph with one kernel. Our peer gets its best weight, and once a border that hides its seam."""
    from skimage.restoration import wiener

    scores = []
    for picture in range(12):
        with TemporaryDirectory() as folder:
            scene = blurred(picture, (picture + 3) % 8, folder)
        data, psf, truth = (scene[name].values[0] for name in ("data", "psf", "truth"))
        padded, weights = np.pad(data - data.mean(), 32, "linear_ramp") + data.mean(), np.geomspace(1e-3, 1, 16)
        scores.append(
            [
                max(psnr(wiener(data, psf, weight, clip=False), truth) for weight in weights),
                max(psnr(wiener(padded, psf, weight, clip=False)[32:-32, 32:-32], truth) for weight in weights),
                *(psnr(after(scene, name)["image"][0], truth) for name in ("wiener", "richardson_lucy", "tv")),
            ]
        )
        print(picture, np.round(scores[-1], 2), flush=True)
    print("theirs, theirs with a border, wiener, richardson_lucy, tv:", np.mean(scores, axis=0).round(2))


def coverage():
    """How many true values lie within the 90% interval of `bayes`: in all, and on edges."""
    with TemporaryDirectory() as folder:
        scenes = {f"photograph {number + 1}": blurred(number, number, folder) for number in (2, 5)}
    scenes |= {name: after(None, f"simulate_{name}", seed=1) for name in ("blur", "emission", "mri", "matrix")}
    scenes["microwave"] = after(after(None, "simulate_microwave", seed=1, cells=32), "distorted_born", weight=0.1)
    for name, scene in scenes.items():
        found, truth = after(scene, "bayes", draws=8), scene["truth"].values
        covered = np.abs(found["image"].values - truth) <= 1.645 * found["std"].values
        slope = sum(np.abs(np.gradient(truth, axis=axis)) for axis in range(3) if truth.shape[axis] > 1)
        print(f"{name}: {covered.mean():.0%}; on edges {covered[slope > 0.1 * slope.max()].mean():.0%}", flush=True)


def our_airfoil(cell_mm):
    folder = data_folder() / "acoular_airfoil"
    files = {"microphones": folder / "array_56.xml", "calibration": folder / "example_calib.xml"}
    model = {"acoustic": {**AIRFOIL, **files, "cell_mm": cell_mm}}
    return after(after(None, "read", path=folder / "example_data.h5", model=model), "delay_and_sum")["image"].values[0]


def acoulars_airfoil(cell_mm):
    import acoular as ac

    ac.config.global_caching, folder = "none", data_folder() / "acoular_airfoil"
    samples = ac.MaskedTimeSamples(file=folder / "example_data.h5", invalid_channels=[1, 7])
    factors = ac.Calib(source=samples, file=folder / "example_calib.xml", invalid_channels=[1, 7])
    array = ac.MicGeom(file=folder / "array_56.xml", invalid_channels=[1, 7])
    grid = ac.RectGrid(x_min=-0.6, x_max=0, y_min=-0.3, y_max=0.3, z=-0.68, increment=cell_mm / 1000)
    steering = ac.SteeringVector(grid=grid, mics=array, env=ac.Environment(c=346.04))
    spectra = ac.PowerSpectra(source=factors, window="Hanning", overlap="50%", block_size=128)
    return ac.BeamformerBase(freq_data=spectra, steer=steering).synthetic(4000, 3).T


def acoustic():
    ours, theirs = our_airfoil(50), acoulars_airfoil(50)
    loud = theirs > theirs.max() / 100
    levels = 10 * np.log10([ours.max() / 4e-10, theirs.max() / 4e-10])
    print(f"peak cells {ours.argmax()} and {theirs.argmax()}; levels {levels}")
    print(
        f"within the top 20 dB they differ by at most {np.abs(10 * np.log10(ours[loud] / theirs[loud])).max():.2f} dB"
    )
    one = after(after(None, "simulate_acoustic", sources=[{}], cell_mm=5), "delay_and_sum")["image"].values[0, 60]
    width = 5 * np.sum(one > one.max() / 2)
    print(f"the beam is {width} mm wide at half power")
    for seed in range(10, 15):
        scene = after(None, "simulate_acoustic", seed, sources=[{"x_mm": -20}, {"x_mm": 40}])
        for name in ("delay_and_sum", "damas"):
            line = after(scene, name)["image"].values[0, 15, 13:19]
            print(f"sources 60 mm apart, {name}, dB from -40 to 60 mm:", (10 * np.log10(line / 4e-10 + 1)).round(1))


def fresnel():
    """The rod is what lies above halfway from 1.45 to 3; the foam is the largest disc in the object."""
    from scipy import ndimage

    for name, rod_x in (("Ext", -55.5), ("Int", -5)):
        scene = after(None, "read", path=data_folder() / f"fresnel_2005/FoamDiel{name}TM.exp", model="microwave")
        image = after(scene, "distorted_born")["image"][0]
        at, values = image.x.values + 1j * image.y.values[:, None], image.values
        rod = ndimage.binary_fill_holes(values > 2.225)
        depth = ndimage.distance_transform_edt(values > 1.225)
        foam = (values > 1.225) & ~ndimage.binary_dilation(rod, iterations=2)
        print(
            f"{name}: the rod is {abs(at[rod].mean() - rod_x):.1f} mm off, with {values[rod].mean():.2f}; "
            f"the foam is {abs(at[depth > 0.9 * depth.max()].mean()):.1f} mm off, with {values[foam].mean():.2f}"
        )


def mri():
    """A tenth of the samples is removed from the file, and predicted. Predicting zeros would give an error of 1."""
    kspace = np.load(data_folder() / "mri_kspace/cartesian_ksp.npy")
    y, x = np.ogrid[-115:115, -90:90]
    for label, region in (("anywhere", True), ("outside the fully sampled middle", (abs(y) > 12) | (abs(x) > 12))):
        held = kspace.any(axis=0) & (np.random.default_rng(1).random(kspace.shape[1:]) < 0.1) & region
        with TemporaryDirectory() as folder:
            np.save(path := Path(folder, "kspace.npy"), kspace * ~held)
            scene = after(None, "read", path=path, model="mri")
        for name in ("zero_filling", "tv"):
            error = (after(scene, name)["kspace"].values[:, 0] - kspace)[:, held]
            print(
                f"held out {label}, {name}: {np.linalg.norm(error) / np.linalg.norm(kspace[:, held]):.3f}", flush=True
            )


if __name__ == "__main__":
    run_chosen(deblurring, coverage, acoustic, fresnel, mri)
