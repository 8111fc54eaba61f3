"""Tilted detectors and helices against exact projections of balls: `python benchmarks/tilts_and_helices.py`."""

import sys
from pathlib import Path

import numpy as np

from tomoloom.operators import fbp, mean_of_groups, projector_for
from tomoloom.operators.cpu.oblique import Oblique
from tomoloom_plugins.simulate import shapes

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import beads
from trajectories import attenuations, built, tilted

BALLS = [((0, 0, 0), 17), ((41, -20, 22), 9), ((-30, 44, -25), 6), ((-48, -31, 9), 4.5)]  # (x, y, z) and radius
COLUMNS = 139


def projections(geometry):
    solids = np.array([shapes.solid(center, [radius] * 3, beads.MU) for center, radius in BALLS])
    return mean_of_groups(shapes.line_integrals(solids, geometry.subdivided(2, 2)), 2, 2)


def cone(angles, rows=101, distance=420.0, **more):
    return built("cone", angles, rows, COLUMNS, source_to_axis_mm=distance, **more)


def projectors():
    upright = cone(np.arange(0, 360, 37))
    print("| Projector | Error | One ray at a time |\n|---|--:|--:|")
    for name, geometry in {
        "Upright": upright,
        "Tilted by 1.7° and 1.1°": tilted(upright, 1.7, 1.1),
        "Laminography at 25°": upright.inclined(np.radians(25)),
    }.items():
        image = beads.voxels(geometry.grid.axes, BALLS)
        exact = projections(geometry)
        errors = [
            beads.error(forward(image), exact)
            for forward in (projector_for(geometry, "cpu"), Oblique(geometry).forward)
        ]
        print(f"| {name} | {errors[0]:.1%} | {errors[1]:.1%} |")


def reconstructions():
    turn = np.arange(0, 360, 1.1)
    print("\n| `fbp` | Worst ball's attenuation | Error | Noise |\n|---|--:|--:|--:|")
    for name, geometry in {
        "Circle": cone(turn),
        "Circle, tilted by 1.7° and 1.1°": tilted(cone(turn), 1.7, 1.1),
        "Helix, pitch 0.5 of the detector": cone(np.arange(0, 1500, 1.1), 51, helix_pitch_mm=25.0),
        "Helix, pitch 1.5": cone(np.arange(0, 620, 1.1), 51, helix_pitch_mm=-77.0),
        "Helix, pitch 1, fan of 53°": cone(np.arange(0, 900, 1.1), 51, 140.0, helix_pitch_mm=51.0),
        "Helix, pitch 1, tilted": tilted(cone(np.arange(0, 900, 1.1), 51, helix_pitch_mm=51.0), 1.7, 1.1),
    }.items():
        image = fbp(projections(geometry), geometry)
        worst = np.abs(attenuations(image, geometry.grid, BALLS) - 1).max()
        truth = beads.voxels(geometry.grid.axes, BALLS)
        middle = len(image) // 2
        white = np.random.default_rng(0).standard_normal(geometry.shape, np.float32)
        noise = fbp(white, geometry, slices=slice(middle + 10, middle + 20))[:, 30:-30, 30:-30].std()
        print(f"| {name} | {worst:.2%} | {beads.error(image, truth):.1%} | {noise:.4f} |", flush=True)


if __name__ == "__main__":
    projectors()
    reconstructions()
