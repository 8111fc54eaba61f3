from pydantic import Field
from scipy.ndimage import median_filter

from tomoloom import Access, Array, Blocks, Stage, hookimpl


class Median(Stage):
    """Remove speckle with a cubic median window."""

    name = "median"
    radius: int = Field(1, ge=1, le=8)
    """Half-width of the window, in voxels."""

    def access(self) -> Access:
        return Blocks("z", halo=self.radius)

    def run(self, image: Array) -> dict[str, Array]:
        return {"image": median_filter(image, 2 * self.radius + 1)}


@hookimpl
def tomoloom_components() -> list[type]:
    return [Median]
