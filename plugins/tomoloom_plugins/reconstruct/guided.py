"""What a user may know of the image before an iterative stage begins."""

from pathlib import Path

from tomoloom import Grid, Outputs, Scene
from tomoloom.arrays import Tensor
from tomoloom.formats import open_path
from tomoloom.inversion import Inversion, Iterative, volume_on
from tomoloom.prior import Prior
from tomoloom_plugins.reconstruct.priors import Support


class Guided(Iterative):
    start: Path | None = None
    """A volume on the same grid, to iterate from."""
    mask: Path | None = None
    """A volume on the same grid. Where the mask is zero, the image is held at zero."""

    def volumes(self) -> list[Path]:
        """The files that it loads as volumes on the image's grid."""
        return [path for path in (self.start, self.mask) if path]

    def files(self) -> list[Path]:
        """A volume may consist of more files than the one that names it."""
        named = super().files()
        if not named:
            return []
        return [*named, *(file for path in self.volumes() for file in open_path(path).files)]

    def describe(self, scene: Scene) -> Outputs:
        outputs = super().describe(scene)
        for path in self.volumes():
            volume_on(path, grid_in(scene))
        return outputs

    def masking(self) -> list[Prior]:
        """The prior that the mask stands for, if there is one."""
        return [Support(mask=self.mask)] if self.mask else []

    def given_start(self, inversion: Inversion) -> Tensor | None:
        """In the solvers' units."""
        return inversion.domain().load(self.start) / inversion.scale if self.start else None


def grid_in(scene: Scene) -> Grid:
    return scene["model"].grid if "model" in scene else scene["geometry"].grid
