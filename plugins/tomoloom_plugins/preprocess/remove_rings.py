import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, InputError, Outputs, Scene, Stage, Tally, in_parallel, like


class RemoveRings(Stage):
    """Remove rings, which come from pixels that respond unevenly, stick or flicker."""

    name = "remove_rings"
    width: int = Field(10, ge=1, le=200)
    """The widest ring to remove, in pixels."""

    def access(self) -> Access:
        return Blocks("row", threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        data = scene.line_integrals()
        if min(data.sizes["angle"], data.sizes["column"]) < 8:
            raise InputError("it takes at least 8 views and 8 columns")
        return {"data": like(data, **data.attrs), "stuck_pixels": Tally()}

    def run(self, data: Array) -> Outputs:
        from tomoloom_plugins.preprocess.stripes import remove_stripes

        data, clean = np.asarray(data, np.float32), np.empty(data.shape, np.float32)
        stuck = in_parallel(
            lambda row: remove_stripes(data[:, row], 2 * self.width + 1, clean[:, row]), range(data.shape[1])
        )
        return {"data": clean, "stuck_pixels": Tally(sum(stuck))}
