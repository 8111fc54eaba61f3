"""Stages that see everything at once, and yet can work on arrays that stay on disk."""

from tomoloom.plugin.scene import Scene
from tomoloom.plugin.stage import Stage


class Spilling(Stage):
    """A stage whose `run` gets its volumes as `DiskArray`s if they do not fit, or if a cluster can share the work.

    Arithmetic and the functions of `tomoloom.arrays` work on those as on NumPy's, and indexing reads that part. Wrap
    whatever looks at neighbors in `slabwise` or `via_host`. Pass the argument `checkpoint` to `solve_resumably` or
    `repeat`.
    """

    def least_memory(self, scene: Scene) -> int:
        """Peak bytes of `run` with its arrays on disk, in the smallest tiles."""
        raise NotImplementedError

    def fits(self, scene: Scene, memory: int) -> bool:
        """Whether `run` can hold its arrays in so many bytes. It may read the scene's values to find out."""
        return self.memory(scene, 0, 0) <= memory

    def is_worth_spreading(self, scene: Scene) -> bool:
        """Whether a cluster would be faster than one of its workers."""
        return False
