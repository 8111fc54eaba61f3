"""The local thickness of any mask, in two passes over blocks. Radii are whole numbers of a voxel's shortest side."""

from collections.abc import Callable
from functools import partial
from math import ceil

import numpy as np

from tomoloom import Access, Array, Blocks, Outputs, Scene, Stage, grid_of, like, template
from tomoloom_plugins.measure.phase import SLAB
from tomoloom_plugins.measure.samples.limits import FAR, MOST_RADIUS

BLOCK = 8 * SLAB


class Inscribe(Stage):
    """The first pass gives the radius of the largest ball about each voxel, and each slice's largest."""

    quantity: str
    """It begins the names of the outputs."""

    def is_wall(self, slab: slice, scene: Scene) -> Array:
        """The voxels that no ball may hold. The volume's border is no wall."""
        raise NotImplementedError

    def access(self) -> Access:
        return Blocks("z", size=BLOCK)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * scene["labels"][: thickness + SLAB].size

    def describe(self, scene: Scene) -> Outputs:
        labels = scene["labels"]
        widest = template({"z": len(labels), "count": 1}, np.int64, {"z": labels.z})
        return {f"{self.quantity}_radius": like(labels, np.uint8), f"{self.quantity}_widest": widest}

    def run(self, block: slice, scene: Scene) -> Outputs:
        from tomoloom_plugins.measure.samples import balls

        is_wall = partial(self.is_wall, scene=scene)
        sides = _sides(scene)
        reach = ceil(MOST_RADIUS / sides[0])
        before = range(block.start - 1, max(block.start - reach, 0) - 1, -1)
        after = range(block.stop, min(block.stop + reach, len(scene["labels"])))
        walls = is_wall(block)
        radii = np.full(walls.shape, FAR, np.uint8)
        balls.count_steps(walls, _steps_to_wall(is_wall, before, walls[0]), False, radii)
        balls.count_steps(walls, _steps_to_wall(is_wall, after, walls[-1]), True, radii)
        balls.inscribe(radii, sides)
        return {f"{self.quantity}_radius": radii, f"{self.quantity}_widest": radii.max(axis=(1, 2))[:, None]}


def _sides(scene: Scene) -> Array:
    """Of a voxel, over the shortest one."""
    voxel = np.array(grid_of(scene["labels"]).voxel_mm, float)
    return voxel / voxel.min()


def _steps_to_wall(is_wall: Callable[[slice], Array], slices: range, is_settled: Array) -> Array:
    """For each column along z, how many of these slices come before a wall. It reads no more of them than it must."""
    steps = np.where(is_settled, np.uint8(0), np.uint8(FAR))
    for passed in range(0, len(slices), SLAB):
        if steps.max() < FAR:
            break
        some = slices[passed : passed + SLAB]
        for step, plane in enumerate(is_wall(slice(min(some), max(some) + 1))[:: some.step], passed):
            np.minimum(steps, np.uint8(step) | (plane.view(np.uint8) - np.uint8(1)), out=steps)  # 255 where no wall is
    return steps


def covering_bytes(scene: Scene, quantity: str, thickness: int) -> int:
    """The memory of `covering_radii`. Before the run, the balls are taken to be small."""
    _, rows, columns = scene["labels"].shape
    radius = int(scene[f"{quantity}_widest"].values.max())
    seen = len(scene["labels"][: thickness + 2 * radius])
    return rows * (seen * columns + 2 * seen * (columns + radius) + 7 * thickness * columns)


def covering_radii(scene: Scene, quantity: str, block: slice) -> Array:
    """The second pass gives the radius of the largest ball that covers each voxel."""
    sides = _sides(scene)
    reaches = scene[f"{quantity}_widest"].values[:, 0] / sides[0]
    z = np.arange(len(reaches))
    near = np.r_[z[(z + reaches > block.start) & (z - reaches < block.stop)], block.start, block.stop - 1]
    radii = scene[f"{quantity}_radius"].variable[near.min() : near.max() + 1].values
    return cover_with_balls(radii, slice(block.start - near.min(), block.stop - near.min()), sides)


def count_radii(radii: Array) -> Array:
    """How many voxels have each radius. Those of the other phase are left out."""
    from tomoloom.arrays import tally

    counts = tally(radii.ravel(), 0, np.zeros(MOST_RADIUS + 1, np.int64))
    counts[0] = 0
    return counts


def cover_with_balls(radii: Array, own: slice, sides: Array) -> Array:
    """For the `own` slices, one radius after the other, each within the box that its balls can reach."""
    from tomoloom_plugins.measure.samples import balls

    largest = radii[own].copy()
    widest = radii.max(axis=2)
    _, rows, columns = radii.shape
    for radius in range(2, int(widest.max()) + 1):  # a ball of radius 1 covers only its center
        z, y = np.nonzero(widest >= radius)
        slices = slice(max(z.min() - radius, 0), z.max() + radius)
        lines = slice(max(y.min() - radius, 0), min(y.max() + radius, rows))
        wanted = slice(max(slices.start, own.start), min(slices.stop, own.stop))
        if wanted.start >= wanted.stop:
            continue
        slices = slice(max(slices.start, own.start - radius), min(slices.stop, own.stop + radius))
        box = radii[slices, lines]
        is_center = np.zeros((*box.shape[:2], columns + radius), bool)
        np.equal(box, radius, out=is_center[:, :, :columns])
        steps = np.full(is_center.shape, FAR, np.uint8)
        for backward in (False, True):
            balls.count_steps(is_center, np.full(steps.shape[1:], FAR, np.uint8), backward, steps)
        in_box = slice(wanted.start - slices.start, wanted.stop - slices.start)
        in_own = slice(wanted.start - own.start, wanted.stop - own.start)
        balls.cover(steps[in_box], radius, sides, largest[in_own], lines.start)
    return largest
