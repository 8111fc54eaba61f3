"""Exact scans of a porous bar that is larger than the detector, from several places. Lengths are in voxels of 1 mm."""

import numpy as np

import beads
import tomoloom
from tomoloom.operators import mean_of_groups
from tomoloom_plugins.simulate import shapes

MU = 0.02


def porous_bar(random, radii=(20, 16, 200), pores=40, spread=(12, 9, 36), center=(1, -1, 0)):
    places = center + random.uniform(-1, 1, (pores, 3)) * spread
    balls = [shapes.solid(place, [random.uniform(1.2, 2.5)] * 3, -MU) for place in places]
    return np.array([shapes.solid(center, radii, MU, 20, "cylinder"), *balls])


def line_integrals(solids, spec, along=0, across=0):
    """With the field of view moved so far along the axis, and the detector so far across it."""
    geometry = tomoloom.projector(spec).geometry
    geometry = geometry.with_center(geometry.center - across).helical(np.full(geometry.shape[0], float(along)))
    return mean_of_groups(shapes.line_integrals(solids, geometry.subdivided(2, 2)), 2, 2)


def saved(path, exact, random, photons=20_000, beam=1):
    """Counts, with flats and a dark of its own. The views get `beam` times the flats' photons."""
    open_beam = photons * random.uniform(0.9, 1.1, exact.shape[1:])
    views = random.poisson(beam * open_beam * np.exp(-exact))
    flats = random.poisson(open_beam, (20, *open_beam.shape))
    np.savez(path, data=np.uint16(views + 100), flat=np.uint16(flats + 100), dark=np.full(open_beam.shape, 100))
    return path


def scans(folder, solids, spec, places, random, photons=20_000):
    """One file for each (along, across). Each has another exposure, and a beam that has dimmed since its flats."""
    return [
        saved(
            folder / f"{number}.npz", line_integrals(solids, spec, *place), random, photons * 1.2**number, 0.98**number
        )
        for number, place in enumerate(places)
    ]


def scanner(beam, rows=32, columns=56, views=90):
    return beads.scanner(beam, np.arange(views) * (180 if beam == "parallel" else 360) / views, rows, columns)


def true_image(solids, image, shift_z=0):
    grid = tomoloom.grid_of(image)
    return shapes.rasterize(solids, tomoloom.Grid(grid.shape, grid.voxel_mm, (grid.center_mm[0] + shift_z, 0, 0)))
