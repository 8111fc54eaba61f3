"""Three unequal, off-axis spheres and their exact projections, worked out from the documented conventions alone."""

import numpy as np
import xarray as xr

import tomoloom

MU = 0.02
BEADS = [((9.0, -5.0, 0.5), 7.0), ((-11.0, 4.0, -4.0), 5.0), ((1.0, 13.0, 5.0), 4.0)]  # (x, y, z) and radius, mm


def scanner(beam="parallel", angles=None, rows=40, columns=64, pixel=1.0, **more):
    """A geometry whose pixels measure `pixel` at the axis."""
    zoom = 1 if beam == "parallel" else 2
    if angles is None:
        angles = np.arange(0, 180 * zoom, 1.5 * zoom)
    distances = {} if beam == "parallel" else {"source_to_axis_mm": 200.0, "source_to_detector_mm": 400.0}
    detector = {"rows": rows, "columns": columns, "pixel_mm": (np.multiply(pixel, zoom) * np.ones(2)).tolist()}
    return {"beam": beam, "angles_deg": np.asarray(angles, float).tolist(), "detector": detector, **distances, **more}


def project(geometry, beads=BEADS, tilt_deg=0.0, mu=MU):
    """Averaged over 2 x 2 rays a pixel. A tilt turns the axis' shadow toward higher columns at higher rows."""
    detector, beam = geometry["detector"], geometry["beam"]
    rows, columns = detector["rows"], detector["columns"]
    row_pitch, column_pitch = np.broadcast_to(detector["pixel_mm"], 2)
    t = np.radians(geometry["angles_deg"])[:, None, None]
    u = ((np.arange(2 * columns) - 0.5) / 2 - geometry.get("center", (columns - 1) / 2)) * column_pitch
    v = ((np.arange(2 * rows)[:, None] - 0.5) / 2 - (rows - 1) / 2) * row_pitch
    tilt = np.radians(tilt_deg)
    u, v = u * np.cos(tilt) - v * np.sin(tilt), u * np.sin(tilt) + v * np.cos(tilt)
    total = 0
    for (x, y, z), radius in beads:
        across, depth = x * np.cos(t) + y * np.sin(t), y * np.cos(t) - x * np.sin(t)
        if beam == "parallel":
            miss = (u - across) ** 2 + (v - z) ** 2
        else:
            near, far = geometry["source_to_axis_mm"], geometry["source_to_detector_mm"]
            rise, height = (v, z) if beam == "cone" else (0, z - v * near / far)
            along = (across * u + (depth + near) * far + height * rise) ** 2 / (u**2 + far**2 + rise**2)
            miss = across**2 + (depth + near) ** 2 + height**2 - along
        total = total + 2 * mu * np.sqrt(np.maximum(radius**2 - miss, 0))
    return total.reshape(len(t), rows, 2, columns, 2).mean(axis=(2, 4)).astype(np.float32)


def voxels(axes, beads=BEADS):
    """The beads on a grid with these (z, y, x) axes, with soft edges."""
    z, y, x = np.ix_(*axes)
    size = max(axis[1] - axis[0] for axis in axes if len(axis) > 1)
    distances = [(np.sqrt((x - c[0]) ** 2 + (y - c[1]) ** 2 + (z - c[2]) ** 2), r) for c, r in beads]
    return (MU * sum(np.clip((r - d) / size + 0.5, 0, 1) for d, r in distances)).astype(np.float32)


def run(folder, data, geometry, *steps, values="line_integrals"):
    folder.mkdir(exist_ok=True)
    np.save(folder / "scan.npy", data)
    read = {"path": str(folder / "scan.npy"), "values": values, "geometry": geometry}
    return tomoloom.run({"steps": [{"read": read}, *steps]}, folder / "out")


def check(image: xr.DataArray, beads=BEADS, scale=1.0, voxels_off=0.1, mu=MU):
    """Each bead's attenuation is within 2%, and its centroid within so many voxels."""
    image, size = image.compute(), {dim: image[dim].attrs["spacing"] for dim in "xyz"}
    for center, radius in beads:
        center, radius = dict(zip("xyz", np.multiply(center, scale), strict=True)), radius * scale
        distance = np.sqrt(sum((image[dim] - center[dim]) ** 2 for dim in "xyz"))
        core = distance < max(radius - 2 * max(size.values()), 0.45 * radius)
        np.testing.assert_allclose(float(image.where(core).mean()) * scale, mu, rtol=0.02)
        mass = image.where(distance < radius + 1.5 * max(size.values()), 0)
        for dim in "xyz":
            assert abs(float((mass * image[dim]).sum() / mass.sum()) - center[dim]) < voxels_off * size[dim]


def value(result, name):
    return result.attrs["summary"]["values"][name]["value"]


def error(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
