"""Segmentation, decisions and learning."""

import csv
from functools import partial

import numpy as np
from scipy import ndimage

from stages import Peer, Trial, case

SMALL, LARGE, HUGE = (101, 163, 161), (251, 333, 337), (401, 433, 431)
PORES = {"few": (8e-6, 2, 9), "many": (1.4e-2, 0.9, 1.4), "foam": (4.4e-4, 5, 9)}  # for each voxel; the range of radii
THREADS, VOXEL_MM = 2, 0.1


def part(folder, shape, kind="few"):
    """The size, and the steps that read a noisy cylinder with such pores, or pure noise, and threshold it."""
    size = "x".join(map(str, shape))
    if not (path := folder.parent / f"{kind}-{size}.npy").exists():
        random = np.random.default_rng(7)
        noise = random.standard_normal(shape, np.float32)
        np.save(path, noise if kind == "noise" else _cylinder(shape, *PORES[kind], random) + 0.05 * noise)
    read = {"path": str(path), "values": "image", "geometry": {"grid": {"voxel_mm": VOXEL_MM}}}
    return size, [{"read": read}, "threshold"]


def _cylinder(shape, density, least, most, random):
    z, y, x = np.ix_(*(np.linspace(-1, 1, count) for count in shape))
    solid, count = (y**2 + x**2 < 0.8) & (np.abs(z) < 0.9), round(density * np.prod(shape))
    for center, radius in zip(random.random((count, 3)) * shape, random.uniform(least, most, count), strict=True):
        box = tuple(slice(max(int(at - radius), 0), int(at + radius) + 2) for at in center)
        indices = np.ix_(*(np.arange(length)[span] for length, span in zip(shape, box, strict=True)))
        solid[box] &= sum((index - at) ** 2 for index, at in zip(indices, center, strict=True)) > radius**2
    return ndimage.gaussian_filter(np.float32(solid), 0.6)


def on_labels(name, step, peer, kind="few", shape=LARGE, simple=False):
    @case(name, simple)
    def trial(folder, large):
        size, before = part(folder, shape if large else SMALL, kind)
        return Trial(size, step, before, peer)


def on_image(name, step, peer, shape=LARGE, simple=False):
    @case(name, simple)
    def trial(folder, large):
        size, before = part(folder, shape if large else SMALL)
        return Trial(size, step, before[:1], peer)


def otsu(image):
    import cv2
    from skimage.filters import threshold_otsu

    rows = image.reshape(-1, image.shape[2])
    low, high, *_ = cv2.minMaxLoc(rows)
    counts = cv2.calcHist([rows], [0], None, [256], [low, high]).ravel()
    return image > np.float32(threshold_otsu(hist=(counts, np.linspace(low, high, 256))))


def sampled(features):
    return features[np.random.default_rng(0).integers(len(features), size=100_000)]


def k_means(image, smooth=False):
    import cv2
    from sklearn.cluster import KMeans

    features = image.reshape(-1, 1)
    if smooth:
        taps = cv2.getGaussianKernel(5, 1)
        blurred = np.array([cv2.sepFilter2D(plane, -1, taps, taps) for plane in image]).reshape(len(image), -1)
        features = np.column_stack([features, cv2.sepFilter2D(blurred, -1, np.ones(1), taps).ravel()])
    return KMeans(2, n_init=1, random_state=0).fit(sampled(features)).predict(features).astype(np.uint8)


def gaussian_mixture(image):
    from sklearn.mixture import GaussianMixture

    model = GaussianMixture(2, covariance_type="tied", random_state=0).fit(sampled(image.reshape(-1, 1)))
    probabilities = np.array([model.predict_proba(plane.reshape(-1, 1)) for plane in image])
    return probabilities, probabilities[..., 1] > 0.5


on_image("threshold", "threshold", Peer("OpenCV", otsu), HUGE, simple=True)
on_image("kmeans", "kmeans", Peer("scikit-learn", k_means))
SMOOTHED = {"kmeans": {"smoothing_voxels": [0, 1]}}
on_image("kmeans, smoothed", SMOOTHED, Peer("OpenCV, scikit-learn", partial(k_means, smooth=True)))
on_image("mixture", "mixture", Peer("scikit-learn", gaussian_mixture))


def dust(labels):
    import cc3d

    remove = partial(cc3d.dust, threshold=8, connectivity=6, in_place=True, binary_image=True)
    return ~remove(~remove(labels.view(bool)))


def opening(labels):
    import fastmorph

    return fastmorph.spherical_open(labels.view(bool), 3, parallel=THREADS, in_place=True)


def flooding(labels):
    import edt
    import SimpleITK as itk

    depth = itk.GetImageFromArray(-edt.edt(labels == 0, parallel=THREADS))
    return labels | (itk.GetArrayFromImage(itk.MorphologicalWatershed(depth, 1, True, False)) == 0)


on_labels("clean", "clean", Peer("cc3d", dust), shape=HUGE)
on_labels("clean, noise", "clean", Peer("cc3d", dust), "noise")
OPENING = {"clean": {"opening_voxels": 3, "smallest_voxels": 0}}
on_labels("clean, opening", OPENING, Peer("fastmorph", opening))
on_labels("watershed", "watershed", Peer("edt, SimpleITK", flooding), "foam", (201, 173, 171))


@case("regions", simple=True)
def regions(folder, large):
    size, before = part(folder, HUGE if large else SMALL)
    named = {
        "end": {"z_mm": [-99, -1]},
        "ring": {"radius_mm": [2, 5]},
        "ball": {"radius_mm": [0, 3], "center_mm": [0] * 3},
    }
    return Trial(size, {"regions": {"named": named}}, before[:1], reads=[])


def flying_edges(image, threshold, folder):
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkSMPTools
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D
    from vtkmodules.vtkIOGeometry import vtkSTLWriter

    vtkSMPTools.SetBackend("STDThread")
    volume = vtkImageData(dimensions=image.shape[::-1])
    volume.GetPointData().SetScalars(numpy_to_vtk(image.ravel()))
    surface = vtkFlyingEdges3D(input_data=volume, compute_normals=False, compute_scalars=False)
    surface.SetValue(0, threshold.value)
    writer = vtkSTLWriter(file_name=str(folder / "surface.stl"), input_connection=surface.GetOutputPort())
    writer.SetFileTypeToBinary()
    writer.Write()


def outlines(image, threshold, folder):
    import contourpy
    import polars

    tables, count = [], 0
    for z, plane in enumerate(image):
        (points,), (ends,) = contourpy.contour_generator(z=plane, line_type="ChunkCombinedOffset").lines(
            threshold.value
        )
        if points is not None:
            numbers, (x, y) = count + np.repeat(np.arange(len(ends) - 1), np.diff(ends)), VOXEL_MM * points.T
            tables.append(polars.DataFrame({"contour": numbers, "z": VOXEL_MM * z, "y": y, "x": x}))
            count += len(ends) - 1
    polars.concat(tables).write_csv(folder / "contours.csv", float_precision=5)


on_labels("mesh", "mesh", Peer("VTK", flying_edges))
on_labels("mesh, noise", "mesh", Peer("VTK", flying_edges), "noise", (101, 133, 137))
on_labels("contours", "contours", Peer("ContourPy, Polars", outlines))
on_labels("contours, noise", "contours", Peer("ContourPy, Polars", outlines), "noise", (101, 233, 237))


def pores(labels, image):
    """Each pore's size, shape, gray values with those around it, depth and neighbor. It gives no intervals, and seeks
    no faint or open pores."""
    import cc3d
    import edt
    import fastmorph
    import SimpleITK as itk
    from scipy.spatial import KDTree

    numbers = cc3d.connected_components(labels == 0, connectivity=6, binary_image=True, out_dtype=np.uint32)
    outside = numbers == np.bincount(numbers[0].ravel())[1:].argmax() + 1
    numbers[outside] = 0
    shapes = itk.LabelShapeStatisticsImageFilter()
    shapes.ComputeFeretDiameterOn()
    shapes.Execute(itk.GetImageFromArray(numbers))
    rows = [(*shapes.GetCentroid(n), shapes.GetRoundness(n), shapes.GetFeretDiameter(n)) for n in shapes.GetLabels()]
    table, depths, inside = np.reshape(rows, (-1, 5)), np.full(numbers.max() + 1, np.inf, np.float32), numbers > 0
    np.minimum.at(depths, numbers[inside], edt.edtsq(~outside, parallel=THREADS)[inside])
    around = fastmorph.dilate(numbers, parallel=THREADS, iterations=2)
    missing = np.bincount(around[around > 0], 1 - image[around > 0])
    return table, depths, missing, KDTree(table[:, :3]).query(table[:, :3], 2)[0]


PORE_TOOLS = Peer("cc3d, SimpleITK, edt, fastmorph", pores)
on_labels("measure", "measure", PORE_TOOLS)
on_labels("measure, many pores", "measure", PORE_TOOLS, "many", (201, 233, 337))
on_labels("measure, open foam", "measure", PORE_TOOLS, "foam")
on_labels("measure, noise", "measure", PORE_TOOLS, "noise", (101, 233, 237))


@case("accept")
def accept(folder, large):
    size, before = part(folder, LARGE if large else SMALL)
    rules = [{"quantity": name, "max": 1} for name in ("porosity_percent", "largest_diameter_mm", "defect_count")]
    return Trial(size, {"accept": {"rules": rules}}, [*before, "measure"])


@case("classify")
def classify(folder, large):
    random, names = np.random.default_rng(7), ["volume_mm3", "sphericity"]
    examples = np.c_[random.lognormal(-4, 1, 2000 if large else 200), random.uniform(0.3, 1, 2000 if large else 200)]
    classes = np.where(examples[:, 1] + random.normal(0, 0.1, len(examples)) < 0.6, "crack", "pore")
    with (path := folder / "examples.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*names, "class"], *zip(*examples.T, classes, strict=True)])

    def forest(defect_volume_mm3, defect_sphericity):
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.ensemble import RandomForestClassifier

        table = np.loadtxt(path, str, delimiter=",", skiprows=1)
        model = CalibratedClassifierCV(RandomForestClassifier(60, min_samples_leaf=2), cv=3)
        model.fit(table[:, :2].astype(float), table[:, 2])
        return model.predict_proba(np.c_[defect_volume_mm3, defect_sphericity])

    size, before = part(folder, LARGE if large else SMALL, "many")
    return Trial(size, {"classify": {"examples": str(path)}}, [*before, "measure"], Peer("scikit-learn", forest))


def casting(large):
    size, count = (251, 300) if large else (67, 30)
    phantom = {"kind": "casting", "size": size, "voxel_mm": 24 / size, "count": count, "defect_size": [0.015, 0.05]}
    scan = {"geometry": {"angles_deg": {"stop": 180, "count": 201}}}
    return f"{size}x{size}x{size}", [{"phantom": phantom}, {"scan": scan}, "normalize", "fbp", "threshold"]


def scores(image, truth, labels):
    """The same as scikit-image's SSIM, which takes three times as long."""
    import cv2

    def mean(volume):
        planes = np.array([cv2.blur(plane, (7, 7)) for plane in volume])
        return cv2.blur(planes.reshape(len(volume), -1), (1, 7)).reshape(volume.shape)[3:-3, 3:-3, 3:-3]

    a, b, span, true = mean(image), mean(truth), np.ptp(truth), otsu(truth)
    product, squares, c1, c2 = a * b, a * a + b * b, (0.01 * span) ** 2, (0.03 * span) ** 2
    covariance, variances = mean(image * truth) - product, mean(image**2 + truth**2) - squares
    ssim = np.mean((2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2)))
    counts = [np.count_nonzero(some) for some in (true, labels, true & labels)]
    return np.array([ssim, cv2.PSNR(image.ravel(), truth.ravel(), float(span)), *counts])


@case("compare")
def compare(folder, large):
    size, before = casting(large)
    return Trial(size, "compare", before, Peer("OpenCV", scores))


@case("study")
def study(folder, large):
    size, before = casting(large)
    tables = [f"{table}_{dim}_mm" for table in ("defect", "true_defect") for dim in "zyx"]
    return Trial(size, "study", [*before, "measure"], reads=tables)


def slices(count, size, views):
    geometry = {
        "angles_deg": {"stop": 180, "count": views},
        "detector": {"columns": round(1.43 * size), "pixel_mm": 1},
        "grid": {"shape": [1, size, size]},
    }
    return {"examples": {"kind": "ellipses", "count": count, "noise_percent": 2.5, "geometry": geometry}}


class AstraSlices:
    """ASTRA's CPU projector, a slice on each core."""

    def __init__(self, size, views, columns):
        import astra

        self.astra, self.image_shape, self.data_shape = astra, (size, size), (views, columns)
        rays = astra.create_proj_geom("parallel", 1, columns, np.linspace(0, np.pi, views, endpoint=False))
        self.projector = astra.create_projector("linear", rays, astra.create_vol_geom(size, size))

    def batch(self, adjoint, arrays):
        from tomoloom.base.threads import in_parallel

        def one(array):
            create = self.astra.create_backprojection if adjoint else self.astra.create_sino
            number, result = create(np.ascontiguousarray(array), self.projector)
            self.astra.data2d.delete(number)
            return result

        return np.array(in_parallel(one, arrays))


@case("examples")
def examples(folder, large):
    count, share = (403, 13) if large else (31, 1)

    def projected():
        from PIL import Image

        from tomoloom_plugins.learn.objects import ellipses

        random = np.random.default_rng(0)
        truth = np.array([ellipses(128, random) for _ in range(count // share)])
        fine = [np.asarray(Image.fromarray(one).resize((384, 384), Image.Resampling.BILINEAR)) for one in truth]
        data = AstraSlices(384, 30, 549).batch(False, fine).reshape(-1, 30, 183, 3).mean(axis=3)
        return truth, data + random.standard_normal(data.shape, np.float32)

    return Trial(f"{count}x128x128", slices(count, 128, 30), peer=Peer("ASTRA, on our ellipses", projected, share))


@case("learned")
def learned(folder, large):
    count, share = (40, 5) if large else (3, 1)

    def prepare(scene):
        from tomoloom.learn.bridge import Slices
        from tomoloom_plugins.learn.weights import load

        model = load("ellipses", scene).module
        layer = Slices(model.card.geometry.build())
        layer._batch = AstraSlices(128, 30, 183).batch
        return model, model.scaled(layer), scene["data"].values.swapaxes(0, 1)[: count // share, None].copy()

    def infer(prepared):
        import torch

        from tomoloom.learn import Inputs

        model, physics, data = prepared
        with torch.inference_mode():
            return model(Inputs(torch.from_numpy(data / (data.mean() * physics.norm)), physics))[0].numpy()

    peer = Peer("PyTorch, ASTRA", infer, share, prepare)
    return Trial(f"{count}x128x128", {"learned": {"weights": "ellipses"}}, [slices(count, 128, 30)], peer)


def plain_unet(outputs):
    """The same layers, in PyTorch's usual layout."""
    from tomoloom.learn import UNet, UNetSize

    return UNet(1, outputs, UNetSize())


@case("train")
def train(folder, large):
    size, steps = (129, 40) if large else (65, 20)

    def adam(image, truth):
        import torch

        network = plain_unet(1)
        optimizer = torch.optim.Adam(network.parameters())
        images, truths = (torch.from_numpy(stack[:, None]) for stack in (image, truth))
        for step in range(steps):
            chosen = torch.randint(4, len(images), (4,))
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(images[chosen] + network(images[chosen]), truths[chosen]).backward()
            optimizer.step()
            if (step + 1) * 12 // steps > step * 12 // steps:
                with torch.inference_mode():
                    torch.nn.functional.mse_loss(images[:4] + network(images[:4]), truths[:4])
        torch.save(network.state_dict(), folder / "weights.pt")

    before = [slices(41, size, 60), "fbp"]
    return Trial(f"{steps} steps, {size}x{size}", {"train": {"steps": steps}}, before, Peer("PyTorch", adam))


@case("unet")
def unet(folder, large):
    def segment(image):
        import torch

        network = plain_unet(2)
        with torch.inference_mode():
            logits = (network(torch.from_numpy(plane[None, None]))[0] for plane in image)
            return np.array([(each[1] > each[0]).numpy() for each in logits])

    size, before = part(folder, (101, 333, 337) if large else SMALL)
    training = {"train": {"network": "image", "task": {"kind": "segment"}, "steps": 2, "patch": 32}}
    return Trial(size, "unet", [*before, training], Peer("PyTorch", segment))
