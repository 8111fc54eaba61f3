"""Problems other than CT: their simulators, their classical methods, and the general solvers on them."""

import numpy as np

from stages import Peer, Trial, case
from stages.reconstruction_cases import astra_fbp, astra_projector


def blurred(large, side=None):
    side = side or (2011 if large else 331)
    return f"{side}²", [{"simulate_blur": {"size": side, "blur": {"defocus_pixels": 5}}}]


@case("simulate_blur")
def simulate_blur(folder, large):
    def convolved():
        from scipy.signal import fftconvolve

        clean = fftconvolve(sharp := np.load(path), np.full((11, 11), 1 / 121, np.float32), "valid")
        return clean + 0.01 * np.random.default_rng(0).standard_normal(clean.shape, np.float32), sharp

    side = 3011 if large else 331
    np.save(path := folder / "sharp.npy", np.random.default_rng(0).random((side, side), np.float32))
    step = {"simulate_blur": {"path": str(path), "blur": {"defocus_pixels": 5}}}
    return Trial(f"{side}²", step, peer=Peer("SciPy", convolved))


def with_border(restore):
    """Without one, the picture's seam costs scikit-image 5 dB."""

    def work(data, psf):
        from scipy.fft import next_fast_len

        ends = [(32, next_fast_len(side + 64, real=True) - side - 32) for side in data.shape[1:]]
        return restore(np.pad(data[0] - data.mean(), ends, "linear_ramp"), psf[0])

    return work


@case("inverse_filter")
def inverse_filter(folder, large):
    def divided(picture, psf):
        from skimage.restoration import wiener

        return wiener(picture, psf, 1e-3, clip=False)

    size, before = blurred(large)
    return Trial(size, "inverse_filter", before, Peer("scikit-image's `wiener`", with_border(divided)))


@case("wiener")
def wiener(folder, large):
    def self_tuned(picture, psf):
        from skimage.restoration import unsupervised_wiener

        return unsupervised_wiener(picture, psf, clip=False, rng=0)[0]

    size, before = blurred(large, large * 901)
    return Trial(size, "wiener", before, Peer("scikit-image", with_border(self_tuned)))


@case("richardson_lucy")
def richardson_lucy(folder, large):
    def theirs(data, psf):
        from skimage.restoration import richardson_lucy

        return richardson_lucy(np.maximum(data[0], 0), psf[0], 30)

    size, before = blurred(large, large * 901)
    return Trial(size, "richardson_lucy", before, Peer("scikit-image", theirs))


def sound(large, cell_mm):
    microphones = 57 if large else 31
    step = {"simulate_acoustic": {"microphones": microphones, "cell_mm": cell_mm, "block": 256, "seconds": 1 + large}}
    return f"{microphones} microphones, {round(600 / cell_mm) + 1}² cells", [step]


def acoular():
    import acoular

    acoular.config.global_caching = "none"
    return acoular


@case("simulate_acoustic")
def simulate_acoustic(folder, large):
    def recorded():
        ac, count = acoular(), 51200 * (1 + large)
        array = ac.MicGeom(pos_total=np.random.default_rng(0).uniform(-0.3, 0.3, (3, 57 if large else 31)))
        signals = (ac.WNoiseGenerator(sample_freq=51200, num_samples=count, seed=seed) for seed in range(3))
        first, *rest = (ac.PointSource(signal=each, mics=array, loc=(0.1 * each.seed, 0, 1)) for each in signals)
        return ac.PowerSpectra(source=ac.Mixer(source=first, sources=rest), block_size=256, overlap="50%").csm

    size, (step,) = sound(large, 20)
    return Trial(size, step, peer=Peer("Acoular", recorded))


def beamformed(name, large, cell_mm, kind, **options):
    def work(data, microphones_mm, prepared):
        ac, count = acoular(), len(microphones_mm)
        spectra = np.zeros((len(data), count, count), complex)
        spectra[:, *np.triu_indices(count, 1)] = data
        spectra = ac.PowerSpectraImport(csm=spectra + spectra.conj().swapaxes(1, 2), frequencies=prepared)
        grid = ac.RectGrid(x_min=-0.3, x_max=0.3, y_min=-0.3, y_max=0.3, z=1, increment=cell_mm / 1000)
        steering = ac.SteeringVector(grid=grid, mics=ac.MicGeom(pos_total=microphones_mm.T / 1000))
        maps = getattr(ac, kind)(freq_data=spectra, steer=steering, **options).result
        return sum(maps[line] for line in range(len(data)))

    size, before = sound(large, cell_mm)
    return Trial(size, name, before, Peer("Acoular", work, prepare=lambda scene: scene["data"].hz.values))


@case("delay_and_sum")
def delay_and_sum(folder, large):
    return beamformed("delay_and_sum", large, 2.5 if large else 15, "BeamformerBase")


@case("damas")
def damas(folder, large):
    return beamformed("damas", large, 20 if large else 30, "BeamformerDamas")


def microwaves(large):
    cells, antennas = (47, 19) if large else (23, 11)
    return f"{cells}², {antennas} antennas", [{"simulate_microwave": {"cells": cells, "antennas": antennas}}]


@case("simulate_microwave")
def simulate_microwave(folder, large):
    size, (step,) = microwaves(large)
    return Trial(size, step)


@case("backpropagation")
def backpropagation(folder, large):
    size, before = microwaves(large)
    return Trial(size, "backpropagation", before, reads=["data"])


@case("distorted_born")
def distorted_born(folder, large):
    size, before = microwaves(large)
    return Trial(size, {"distorted_born": {"weight": 0.1}}, before)


def head(large):
    """The sensors, the sources' spacing in mm, and MNE's model of them."""
    import mne

    mne.set_log_level("error")
    count, spacing = (211, 6) if large else (61, 11)
    places = np.random.default_rng(0).normal(size=(count, 3))
    places *= 0.09 / np.linalg.norm(places, axis=1, keepdims=True)
    info = mne.create_info([f"E{number}" for number in range(count)], 250, "eeg")
    info.set_montage(mne.channels.make_dig_montage(dict(zip(info.ch_names, places, strict=True)), coord_frame="head"))
    sphere = mne.make_sphere_model((0, 0, 0), 0.09)
    space = mne.setup_volume_source_space(pos=spacing, sphere=(0, 0, 0, 0.077), mindist=0, exclude=1)
    return info, spacing, lambda: mne.make_forward_solution(info, None, space, sphere)


@case("simulate_eeg")
def simulate_eeg(folder, large):
    info, spacing, forward = head(large)
    step = {"simulate_eeg": {"sensors": info["nchan"], "voxel_mm": spacing}}
    return Trial(f"{info['nchan']} sensors, {spacing} mm", step, peer=Peer("MNE", lambda: forward()["sol"]["data"]))


@case("minimum_norm")
def minimum_norm(folder, large):
    import mne

    def inverted():
        inverse = mne.minimum_norm.make_inverse_operator(evoked.info, forward, noise, loose=1, depth=None)
        return mne.minimum_norm.apply_inverse(evoked, inverse, 1 / 9, "MNE", pick_ori="vector").data

    info, spacing, solve = head(large)
    recording, forward = np.random.default_rng(0).normal(0, 1e-6, (info["nchan"], 301)), solve()
    evoked, noise = mne.EvokedArray(recording, info).set_eeg_reference(projection=True), mne.make_ad_hoc_cov(info)
    evoked.save(folder / "a-ave.fif")
    forward.save(folder / "a-fwd.fif")
    read = {"path": str(folder / "a-ave.fif"), "model": {"eeg": {"lead_field": str(folder / "a-fwd.fif")}}}
    return Trial(f"{info['nchan']} sensors, {spacing} mm", "minimum_norm", [{"read": read}], Peer("MNE", inverted))


def coils(large):
    size, count = (382, 13) if large else (110, 5)
    return size, count, [{"simulate_mri": {"size": size, "coils": count}}]


@case("simulate_mri")
def simulate_mri(folder, large):
    def sampled():
        import sigpy
        from sigpy import mri

        kspace = sigpy.fft(mri.birdcage_maps((count, part, part)) * sigpy.shepp_logan((part, part)), axes=(1, 2))
        return kspace, mri.app.EspiritCalib(kspace, max_iter=10, show_pbar=False).run()

    size, count, (step,) = coils(large)
    part = 64
    return Trial(f"{count}x{size}²", step, peer=Peer("SigPy with ESPIRiT, from a part", sampled, (size / part) ** 2))


def beside_sigpy(step, large, estimate):
    """Like our stages, it also gives the k-space that its estimate predicts."""

    def work(data, sampled, sensitivities):
        from sigpy import mri

        kspace, maps = np.zeros_like(sensitivities[:, 0]), sensitivities[:, 0]
        kspace[:, sampled[0]] = data
        return (image := estimate(mri, kspace, maps)), mri.linop.Sense(maps)(image)

    size, count, before = coils(large)
    return Trial(f"{count}x{size}²", step, before, Peer("SigPy", work))


@case("zero_filling")
def zero_filling(folder, large):
    return beside_sigpy("zero_filling", large, lambda mri, kspace, maps: mri.linop.Sense(maps).H(kspace))


@case("tv, mri")
def compressed_sensing(folder, large):
    def estimate(mri, kspace, maps):
        return mri.app.TotalVariationRecon(kspace, maps, 0.01, max_iter=15, max_power_iter=5, show_pbar=False).run()

    return beside_sigpy({"tv": {"weight": 0.02, "noise": 0.01, "iterations": 15, "tolerance": 0}}, large, estimate)


def emission(large):
    size = 501 if large else 151
    return f"{size}², {size} views", [{"simulate_emission": {"size": size}}]


def astra_shadows(volume, scanner):
    import astra

    number, sinogram = astra.create_sino(volume[0], astra_projector(scanner))
    astra.data2d.delete(number)
    return sinogram


@case("simulate_emission")
def simulate_emission(folder, large):
    def counted():
        import tomoloom

        scanner = tomoloom.projector({"angles_deg": {"stop": 180, "count": side}, "detector": detector}).geometry
        activity, attenuation = (astra_shadows(np.full(scanner.grid.shape, 1 / side), scanner) for _ in range(2))
        return np.random.default_rng(0).poisson(activity * np.exp(-attenuation))

    size, (step,) = emission(large)
    detector = {"rows": 1, "columns": (side := step["simulate_emission"]["size"]), "pixel_mm": 1}
    return Trial(size, step, peer=Peer("ASTRA", counted))


@case("corrected_fbp")
def corrected_fbp(folder, large):
    def corrected(data, attenuation, scanner):
        return astra_fbp(data[:, 0] * np.exp(astra_shadows(attenuation, scanner)), scanner)

    size, before = emission(large)
    return Trial(size, "corrected_fbp", before, Peer("ASTRA", corrected))


def random_matrix(large):
    rows, columns = (4001, 8011) if large else (601, 1501)
    return (rows, columns), [{"simulate_matrix": {"data": rows, "unknowns": columns}}]


@case("simulate_matrix")
def simulate_matrix(folder, large):
    def multiplied():
        return (matrix := np.random.default_rng(0).standard_normal(shape, np.float32)), matrix @ matrix[0]

    shape, (step,) = random_matrix(large)
    return Trial("{}x{}".format(*shape), step, peer=Peer("NumPy", multiplied))


@case("cgls, matrix")
def least_squares(folder, large):
    def lsqr(matrix, data):
        from scipy.sparse.linalg import lsqr

        return lsqr(matrix, data, atol=0, btol=0, conlim=0, iter_lim=20)[0]

    shape, before = random_matrix(large)
    return Trial("{}x{}".format(*shape), {"cgls": {"iterations": 20}}, before, Peer("SciPy", lsqr))
