"""Reconstruction of CT scans.

Over many slices, SciPy's product with ASTRA's sparse matrix is over ten times as fast as ASTRA's own CPU algorithms. So
that is the peer of the fixed iterations. Building the matrix is not timed, and neither is building svmbir's.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from tempfile import TemporaryDirectory

import numpy as np

from stages import Peer, Trial, case, measured
from tomoloom.base.threads import shares, thread_count

ITERATIONS, DRAWS = 20, 4
MATRIX = "SciPy, with ASTRA's matrix"
FAR = {"source_to_axis_mm": 120, "source_to_detector_mm": 300}


def scan(views, slices, size, beam="parallel"):
    phantom = {"kind": "casting", "size": size, "slices": slices, "voxel_mm": 24 / size}
    angles = {"stop": 180 if beam == "parallel" else 360, "count": views}
    geometry = {"beam": beam, "angles_deg": angles, **({} if beam == "parallel" else FAR)}
    steps = [{"phantom": phantom}, {"scan": {"geometry": geometry, "photons": 1e4}}, "normalize"]
    return f"{slices}x{size}², {views} views", steps


def few_views(large):
    return scan(55, 45, 181) if large else scan(31, 19, 91)


def astra_projector(geometry):
    import astra

    rays = astra.create_proj_geom("parallel", 1.0, geometry.columns, geometry.angles)
    return astra.create_projector("linear", rays, astra.create_vol_geom(*geometry.grid.shape[1:]))


def astra_matrix(scene):
    import astra

    matrix = astra.matrix.get(number := astra.projector.matrix(astra_projector(scene["geometry"]))).astype(np.float32)
    astra.matrix.delete(number)
    return matrix


def astra_fbp(sinogram, geometry):
    import astra

    projector = astra_projector(geometry)
    data = astra.data2d.create("-sino", astra.projector.projection_geometry(projector), sinogram)
    image = astra.data2d.create("-vol", astra.projector.volume_geometry(projector))
    ids = {"ProjectorId": projector, "ProjectionDataId": data, "ReconstructionDataId": image}
    astra.algorithm.run(astra.algorithm.create({"type": "FBP", **ids}))
    result = astra.data2d.get(image)
    astra.data2d.delete([data, image])
    return result


def on_all_cores(function, parts):
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, parts))


@case("fbp, parallel")
def parallel_fbp(folder, large):
    def some_slices(prepared, geometry):
        return np.array(on_all_cores(partial(astra_fbp, geometry=geometry), prepared))

    def sinograms(scene):
        return scene["data"][:, : thread_count()].values.swapaxes(0, 1).copy()

    views, slices, size = (701, 75, 901) if large else (301, 61, 331)
    label, before = scan(views, slices, size)
    return Trial(label, "fbp", before, Peer("ASTRA, from a part", some_slices, slices / thread_count(), sinograms))


def rtk_fdk(beam, views, slices, size, timed_views=32):
    def loaded(scene):
        import itk

        return itk.RTK.FDKConeBeamReconstructionFilter[itk.Image[itk.F, 3]].New(), scene["data"][:timed_views].values

    def some_views(prepared, geometry):
        import itk

        def centered(values, pitch):
            image = itk.image_from_array(values)
            image.SetSpacing([pitch] * 3)
            image.SetOrigin([-(count - 1) / 2 * pitch for count in values.shape[::-1]])
            return image

        itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(thread_count())
        orbit = itk.RTK.ThreeDCircularProjectionGeometry.New()
        for view in range(timed_views):
            orbit.AddProjection(*FAR.values(), 360 * view / timed_views)
        fdk = prepared[0].New(Geometry=orbit)
        fdk.SetInput(0, centered(np.zeros((size, slices, size), np.float32), 24 / size))
        fdk.SetInput(1, centered(prepared[1], geometry.pixel_at_axis_mm[1] * 2.5))
        fdk.Update()

    label, before = scan(views, slices, size, beam)
    peer = Peer("RTK, from a part", some_views, views / timed_views, loaded)
    return Trial(label, "fbp", before, peer)


@case("fbp, fan")
def fan_fbp(folder, large):
    return rtk_fdk("fan", *((601, 45, 503) if large else (201, 19, 203)))


@case("fbp, cone")
def cone_fbp(folder, large):
    return rtk_fdk("cone", *((301, 251, 251) if large else (121, 101, 101)))


def landweber(A, g):
    f, step = np.zeros((A.shape[1], g.shape[1]), np.float32), 1 / (A.T @ A.sum(axis=1)).max()
    for _ in range(ITERATIONS):
        f = np.maximum(f + step * (A.T @ (g - A @ f)), 0)
    return f


def sart(A, g, subsets=1):
    f, parts = np.zeros((A.shape[1], g.shape[1]), np.float32), shares_of(A, g, subsets)
    for _ in range(ITERATIONS):
        for B, h, R, C in parts:
            f = np.maximum(f + C * (B.T @ (R * (h - B @ f))), 0)
    return f


def shares_of(A, g, count):
    """Blocks of rows cost what interleaved views do."""
    blocks = [(A[rows], g[rows]) for rows in np.array_split(np.arange(len(g)), count)] if count > 1 else [(A, g)]
    return [
        (B, h, *(1 / np.maximum(np.asarray(B.sum(axis)).reshape(-1, 1), 1e-6) for axis in (1, 0))) for B, h in blocks
    ]


def mlem(A, g):
    f, ((_, _, _, C),) = np.ones((A.shape[1], g.shape[1]), np.float32), shares_of(A, g, 1)
    for _ in range(ITERATIONS):
        f *= C * (A.T @ (np.maximum(g, 0) / np.maximum(A @ f, 1e-9)))
    return f


def cgls(A, g, smoothing=0):
    from scipy.ndimage import laplace
    from scipy.sparse.linalg import LinearOperator, cg

    def normal(f):
        side = round(A.shape[1] ** 0.5)
        back = (A.T @ (A @ f.reshape(A.shape[1], -1))).ravel()
        return back - smoothing * laplace(f.reshape(side, side, -1)).ravel() if smoothing else back

    back = (A.T @ g).ravel()
    f, _ = cg(LinearOperator((back.size,) * 2, normal, dtype=np.float32), back, rtol=0, maxiter=ITERATIONS)
    return f.reshape(A.shape[1], -1)


def wavelet_fista(A, g):
    import pywt

    side, step = round(A.shape[1] ** 0.5), 1 / (A.T @ A.sum(axis=1)).max()
    f = ahead = np.zeros((A.shape[1], g.shape[1]), np.float32)
    for number in range(ITERATIONS):
        moved = (ahead + step * (A.T @ (g - A @ ahead))).reshape(side, side, -1)
        coarse, *levels = pywt.swtn(np.pad(moved, [(0, -n % 4) for n in moved.shape]), "haar", 2, trim_approx=True)
        levels = [{key: band - band.clip(-1e-4, 1e-4) for key, band in level.items()} for level in levels]
        before, f = f, pywt.iswtn([coarse, *levels], "haar")[*map(slice, moved.shape)].reshape(f.shape)
        ahead = f + number / (number + 3) * (f - before)
    return f


def with_matrix(solver, stage, folder, large, **parameters):
    def work(data, prepared):
        sinograms = (data[:, rows].swapaxes(1, 2).reshape(prepared.shape[0], -1) for rows in shares(data.shape[1]))
        return np.concatenate([f.T for f in on_all_cores(partial(solver, prepared), sinograms)])

    label, before = scan(31, 19, 127) if large and solver is wavelet_fista else few_views(large)
    name = f"{MATRIX} and PyWavelets" if solver is wavelet_fista else MATRIX
    step = {stage: {"iterations": ITERATIONS, **parameters}}
    return Trial(f"{label}, {ITERATIONS} iterations", step, before, Peer(name, work, prepare=astra_matrix))


def fixed(name, solver, **parameters):
    case(name)(lambda folder, large: with_matrix(solver, name.partition(",")[0], folder, large, **parameters))


fixed("landweber", landweber)
fixed("sirt", sart)
fixed("sart", partial(sart, subsets=8))
fixed("mlem", mlem)
fixed("cgls", cgls)
fixed("tikhonov", partial(cgls, smoothing=10), weight=1, tolerance=0)
fixed("regularized, wavelet", wavelet_fista, priors=["wavelet"], weight=0.1, tolerance=0)


@case("tsvd")
def tsvd(folder, large):
    def decomposed(data, prepared):
        U, s, Vh = np.linalg.svd(prepared.toarray(), full_matrices=False)
        return (data.ravel() @ U[:, :200] / s[:200]) @ Vh[:200]

    label, before = scan(47, 1, 39) if large else scan(31, 1, 23)
    return Trial(label, "tsvd", before, Peer("NumPy, with ASTRA's matrix", decomposed, prepare=astra_matrix))


@cache
def _matrices():
    """svmbir keeps its own here."""
    return TemporaryDirectory()


def svmbir_recon(data, geometry, prepared):
    import svmbir

    return svmbir.recon(data, geometry.angles, num_threads=thread_count(), svmbir_lib_path=prepared.name, verbose=0)


def beside_svmbir(step, large, name="svmbir", work=svmbir_recon, times=1):
    """Each chooses its own weight, and when to stop."""
    label, before = scan(41, 21, 151) if large else few_views(large)
    return Trial(label, step, before, Peer(name, work, times, lambda scene: _matrices()))


@case("tv")
def tv(folder, large):
    return beside_svmbir("tv", large)


@case("regularized, fair")
def fair(folder, large):
    return beside_svmbir({"regularized": {"priors": ["fair"]}}, large)


@case("bayes")
def bayes(folder, large):
    return beside_svmbir({"bayes": {"draws": DRAWS}}, large, "svmbir, for the mode and each draw", times=1 + DRAWS)


@case("potts")
def potts(folder, large):
    def thresholded(data, geometry, prepared):
        from skimage.filters import threshold_otsu

        return (image := svmbir_recon(data, geometry, prepared)), image > threshold_otsu(image)

    return beside_svmbir("potts", large, "svmbir and scikit-image", thresholded)


@case("disc")
def disc(folder, large):
    views = 181 if large else 61
    before = [
        {"read": {"path": str(measured("htc2022/htc2022_tc_full.mat"))}},
        {"crop": {"views": [41, 41 + views]}},
        {"beam_hardening": {"coefficients": [0.01142, 0.06776]}},
    ]
    return Trial(f"512², {views} views", {"disc": {"attenuation_per_mm": 0.04217}}, before)
