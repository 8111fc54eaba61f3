"""How honest `measure` and `accept` are: `python benchmarks/decisions.py [castings] [conditions] [methods]`.

The constants of the intervals were set on seeds under FIRST_SEED.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from common import after, run_chosen
from scans import scanned
from tomoloom import Scene, Value

FIRST_SEED = 40_000
CONDITIONS = {
    "as shipped": {},
    "a tenth of the dose": {"scan": {"photons": 2e3}},
    "a fortieth of the dose": {"scan": {"photons": 500}},
    "no noise": {"scan": {"photons": None}},
    "40 views": {"views": 40},
    "Hann filter": {"fbp": {"filter": "hann"}},
    "detector blur of 1 pixel": {"scan": {"blur_pixels": 1}},
    "pores of 1 to 2.5 voxels": {"phantom": {"defect_size": (0.016, 0.04), "count": 40}},
    "pores of 1 to 2.5 voxels, Hann": {
        "phantom": {"defect_size": (0.016, 0.04), "count": 40},
        "fbp": {"filter": "hann"},
    },
    "3 large pores": {"phantom": {"defect_size": (0.08, 0.13), "count": 3, "inclusions": 0}},
    "no pores": {"phantom": {"count": 0}},
    "20 inclusions, 3 classes": {"phantom": {"inclusions": 20}, "threshold": {"classes": 3}},
    "beam hardening, uncorrected": {"scan": {"spectrum": {"kvp": 120, "filters_mm": {"Al": 1}}}},
    "irregular parts and pores": {"irregular": True},
    "irregular, a tenth of the dose": {"irregular": True, "scan": {"photons": 2e3}},
}
METHODS = {
    f"{method}, {name}": {"method": method, **condition}
    for method in ("tv", "bayes", "potts")
    for name, condition in {
        "30 views": {"views": 30},
        "a tenth of the dose": {"views": 60, "scan": {"photons": 4e3}},
    }.items()
}


def through(scene, seed, **steps):
    for name, parameters in steps.items():
        scene = after(scene, name, seed, **parameters)
    return scene


def casting(seed, size, views, phantom, scan):
    geometry = {"beam": "cone", "angles_deg": {"stop": 360, "count": views or 2 * size}}
    phantom = {"size": size, "voxel_mm": 24 / size, **phantom}
    return through(Scene(), seed, phantom=phantom, scan={"geometry": geometry, **scan}, normalize={})


def irregular(seed, size, views, photons):
    """A lumpy part with ragged pores, some of them flat or long, from voxels twice as fine."""
    random, voxel_mm = np.random.default_rng(seed), 24 / size

    def field(blur):
        values = ndimage.gaussian_filter(random.standard_normal((size // 2,) * 3, np.float32), blur, mode="wrap")
        return ndimage.zoom(values / values.std(), 4, order=1)

    z, y, x = np.ogrid[-1 : 1 : 2j * size, -1 : 1 : 2j * size, -1 : 1 : 2j * size]
    part = np.maximum(np.hypot(y, x), np.abs(z)) + 0.06 * field(size / 16) < 0.72
    inside = ndimage.minimum_filter(part, 9)
    ragged = field(random.uniform(0.6, 1.8, 3))
    pores = inside & (ragged > np.quantile(ragged[inside], 1 - random.uniform(0.005, 0.025)))
    scene = scanned(np.float32(0.075) * (part & ~pores), views or 2 * size, photons, voxel_mm)
    numbered = ndimage.label(pores)[0]
    corners = [np.argwhere(numbered[box] == number) for number, box in enumerate(ndimage.find_objects(numbered), 1)]
    extents = [
        pdist(points[ConvexHull(points, qhull_options="QJ").vertices]).max() for points in corners if len(points) > 30
    ]
    truths = {
        "porosity_percent": 100 * pores.sum() / part.sum(),
        "largest_diameter_mm": (max(extents) + 0.5) * voxel_mm / 2,
    }
    return scene.updated({f"true_{name}": Value(float(value)) for name, value in truths.items()})


def segmented(seed, size=64, views=None, method="fbp", **given):
    if given.get("irregular"):
        scene = irregular(seed, size, views, given.get("scan", {}).get("photons", 2e4))
    else:
        scene = casting(seed, size, views, given.get("phantom", {}), given.get("scan", {}))
    labeling = {} if method == "potts" else {"threshold": given.get("threshold", {})}
    return through(scene, seed, **{method: given.get(method, {})}, **labeling)


def score(scenes, name):
    """The share of intervals that hold the truth, their median half-width, and the median error, in percent."""
    value, low, high, true = np.array(
        [(scene[name].value, *scene[name].ends, scene[f"true_{name}"].value) for scene in scenes]
    ).T
    covered = f"{np.sum((low <= true) & (true <= high))} of {len(true)}"
    if not true.all():
        return f"{covered} | up to {np.median(high):.2g} | {np.median(value):.2g}"
    return f"{covered} | {50 * np.median((high - low) / true):.1f}% | {100 * np.median(value / true - 1):+.1f}%"


def report(title, scenes):
    print(f"| {title} | {score(scenes, 'porosity_percent')} | {score(scenes, 'largest_diameter_mm')} |", flush=True)


def facts_of(scene):
    measured = through(scene, 0, measure={})
    return Scene(facts=measured.facts, origins=measured.origins)


def castings():
    """40 parts in a cone beam, with a limit at their median porosity."""
    scenes = [facts_of(segmented(FIRST_SEED + number, 96)) for number in range(40)]
    report("40 castings", scenes)
    true = np.array([scene["true_porosity_percent"].value for scene in scenes])
    rules = [{"quantity": "porosity_percent", "max": float(np.median(true))}]
    verdicts = np.array([through(scene, 0, accept={"rules": rules})["decision"].rulings[0].verdict for scene in scenes])
    for name, some in (("Within", true <= np.median(true)), ("Out of", true > np.median(true))):
        print(
            f"{name} tolerance:",
            {verdict: int(np.sum(verdicts[some] == verdict)) for verdict in ("pass", "review", "fail")},
        )


def conditions(table=CONDITIONS, parts=10):
    for number, (title, condition) in enumerate(table.items(), 1):
        report(title, [facts_of(segmented(FIRST_SEED + 100 * number + part, **condition)) for part in range(parts)])


def methods():
    conditions(METHODS, 4)


if __name__ == "__main__":
    print(
        "| Parts | Porosity held | Half-width | Error | Diameter held | Half-width | Error |\n|---" + "|--:" * 6 + "|"
    )
    run_chosen(castings, conditions, methods)
