"""Simulation, corrections and export."""

import numpy as np

from stages import Peer, Trial, case
from tomoloom.base.threads import in_parallel, thread_count

SHAPES = {False: (301, 61, 331), True: (901, 75, 1101)}
PAGANIN = {"delta_beta": 300, "energy_kev": 25, "distance_mm": 100}


def scan(large, *after, stop=180, **faults):
    """The size, and the steps to a simulated scan."""
    views, rows, columns = SHAPES[large]
    phantom = {"phantom": {"kind": "ellipsoids", "size": columns - 51, "slices": rows, "voxel_mm": 20 / columns}}
    geometry = {"angles_deg": {"stop": stop, "count": views}, "detector": {"columns": columns, "rows": rows}}
    faults = {"rings_percent": 1, "zingers_percent": 0.01, "axis_offset_pixels": 7.3} | faults
    return f"{views}x{rows}x{columns}", [phantom, {"scan": {"geometry": geometry, **faults}}, *after]


def volume(large):
    size = 421 if large else 171
    return f"{size}³", [{"phantom": {"size": size}}]


def each(function, array, axis=0):
    """A function of one view or one sinogram, on all cores."""
    return np.stack(in_parallel(function, np.moveaxis(array, axis, 0)), axis)


def rtk_ellipsoids(filter_name, shape, times):
    """Twenty ellipsoids of the sizes that `phantom` draws, on a part of the slices or views."""

    def chain(scene):
        import itk
        from itk import RTK as rtk

        itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(thread_count())
        return itk, rtk, getattr(rtk, filter_name)[itk.Image[itk.F, 3], itk.Image[itk.F, 3]]

    def work(prepared):
        (itk, rtk, kind), random = prepared, np.random.default_rng(0)
        image = itk.image_from_array(np.zeros(shape, np.float32))
        image.SetOrigin([-size / 2 for size in shape[::-1]])
        geometry = rtk.ThreeDCircularProjectionGeometry.New()
        for view in range(shape[0]):
            geometry.AddProjection(4.0 * shape[2], 0.0, 180 * view / shape[0])
        for _ in range(20):
            step = kind.New(Input=image, Density=0.1, Axis=(shape[2] / 2 * random.uniform(0.05, 0.35, 3)).tolist())
            if hasattr(step, "SetGeometry"):
                step.SetGeometry(geometry)
            step.Update()
            image = step.GetOutput()
        return itk.array_from_image(image)

    return work, times, chain


@case("phantom")
def phantom(folder, large):
    size = 421 if large else 171
    peer = Peer("RTK, from 16 slices", *rtk_ellipsoids("DrawEllipsoidImageFilter", (16, size, size), size / 16))
    return Trial(f"{size}³", {"phantom": {"kind": "ellipsoids", "size": size}}, peer=peer)


@case("scan, without noise")
def exact_scan(folder, large):
    (views, rows, columns), (size, (*before, step)) = SHAPES[large], scan(large, photons=None)
    part = rtk_ellipsoids("RayEllipsoidIntersectionImageFilter", (2, 2 * rows, 2 * columns), views / 2)
    return Trial(size, step, before, Peer("RTK, from 2 views", *part))


@case("scan")
def noisy_scan(folder, large):
    size, (*before, step) = scan(large)
    return Trial(size, step, before, reads=[])


@case("lesions")
def lesions(folder, large):
    import nibabel

    y, x = np.ogrid[-1 : 1 : 391j if large else 201j, -1 : 1 : 511j if large else 255j]
    lungs, body = np.hypot((np.abs(x) - 0.4) / 0.3, y / 0.6) < 1, np.hypot(x, y) < 0.9
    slices = np.repeat(np.select([lungs, body], [-850, 0], -1000)[None], 151 if large else 21, axis=0)
    slices = (slices + np.random.default_rng(0).integers(-30, 30, slices.shape)).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(slices.T, np.diag([350 / x.size] * 2 + [2, 1])), path := folder / "chest.nii")
    return Trial("x".join(map(str, slices.shape)), {"lesions": {"probability": 1}}, [{"phantom": {"path": str(path)}}])


@case("crop", simple=True)
def crop(folder, large):
    size, before = scan(large)
    return Trial(size, {"crop": {"columns": [7, 1071 if large else 311]}}, before)


@case("bin", simple=True)
def binning(folder, large):
    def local_means(data):
        import cv2

        return each(lambda view: cv2.resize(view[:-1, :-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), data)

    size, before = scan(large)
    return Trial(size, "bin", before, Peer("OpenCV", local_means))


@case("normalize", simple=True)
def normalize(folder, large):
    def normalized(data, flat, dark):
        from algotom.prep.correction import flat_field_correction
        from algotom.prep.removal import remove_zinger

        return each(lambda view: -np.log(remove_zinger(flat_field_correction(view, flat, dark), 0.1)), data)

    size, before = scan(large)
    return Trial(size, "normalize", before, Peer("algotom", normalized))


@case("remove_rings")
def remove_rings(folder, large):
    def sorted_away(data):
        from algotom.prep.removal import remove_stripe_based_sorting

        return each(lambda sinogram: remove_stripe_based_sorting(sinogram, 21), data[:, :4], axis=1)

    size, before = scan(large, "normalize")
    return Trial(size, "remove_rings", before, Peer("algotom, from 4 rows", sorted_away, SHAPES[large][1] / 4))


def center_trial(large, find, **settings):
    """The peer is handed one sinogram, while the stage looks for the best rows and for a tilt."""

    def found(prepared):
        from algotom.prep import calculation

        return find(calculation, prepared)

    size, before = scan(large, "normalize", **settings)
    peer = Peer("algotom", found, prepare=lambda scene: scene["data"][:, 28:32].values.mean(axis=1))
    return Trial(size, "find_center", before, peer)


@case("find_center, half a turn")
def half_turn(folder, large):
    return center_trial(large, lambda algotom, sinogram: algotom.find_center_vo(sinogram))


@case("find_center, offset axis")
def offset_axis(folder, large):
    find = lambda algotom, sinogram: algotom.find_center_360(sinogram, 40)  # noqa: E731
    return center_trial(large, find, stop=360, axis_offset_pixels=-370.6 if large else -110.6)


@case("beam_hardening, given", simple=True)
def given_hardening(folder, large):
    size, before = scan(large, "normalize")
    return Trial(size, {"beam_hardening": {"coefficients": [0.1, 0.01]}}, before)


@case("beam_hardening, fitted")
def beam_hardening(folder, large):
    size, (phantom, *rest) = scan(large, "normalize", axis_offset_pixels=0, rings_percent=0)
    casting = {"phantom": phantom["phantom"] | {"kind": "casting", "inclusions": 0}}
    return Trial(size, "beam_hardening", [casting, *rest])


@case("paganin")
def paganin(folder, large):
    def retrieved(data):
        from algotom.prep.filtering import fresnel_filter, make_fresnel_window

        window = make_fresnel_window(*data.shape[1:], 100, 2)
        return each(lambda view: -np.log(fresnel_filter(np.exp(-view), 100, 2, window, 16, apply_log=False)), data[:64])

    size, before = scan(large, "normalize")
    peer = Peer("algotom, from 64 views", retrieved, SHAPES[large][0] / 64)
    return Trial(size, {"paganin": PAGANIN}, before, peer)


def export_trial(folder, large, name, peer):
    size, before = volume(large)
    return Trial(size, {"export": {"variable": "truth", "path": str(folder / name)}}, before, peer, ["truth"])


@case("export, TIFF", simple=True)
def export_tiff(folder, large):
    import tifffile

    peer = Peer("tifffile", lambda truth, folder: tifffile.imwrite(folder / "a.tif", truth, imagej=True))
    return export_trial(folder, large, "volume.tif", peer)


@case("export, NIfTI", simple=True)
def export_nifti(folder, large):
    import nibabel

    peer = Peer("nibabel", lambda truth, folder: nibabel.Nifti1Image(truth.T, np.eye(4)).to_filename(folder / "a.nii"))
    return export_trial(folder, large, "volume.nii", peer)


@case("export, OME-Zarr", simple=True)
def export_zarr(folder, large):
    def pyramid(truth, folder):
        import zarr

        for level in range(1 + int(np.ceil(np.log2(len(truth) / 64)))):
            zarr.create_array(folder / str(level), data=truth, chunks=(64, 256, 256), compressors=None)
            truth = truth[::2, ::2, ::2]

    return export_trial(folder, large, "volume.zarr", Peer("Zarr, without averaging", pyramid))


@case("export, CSV")
def export_csv(folder, large):
    count, before = 400 if large else 60, ["scan", "normalize", "fbp", "threshold", "measure"]
    phantom = {"phantom": {"size": 161 if large else 101, "count": count, "defect_size": [0.015, 0.02]}}

    def table(prepared, folder):
        np.savetxt(folder / "a.csv", np.column_stack(list(prepared.values())), "%.7g", ",")

    peer = Peer("NumPy", table, prepare=lambda scene: scene.table("defect"))
    return Trial(f"{count} pores", {"export": {"path": str(folder / "defects.csv")}}, [phantom, *before], peer)
