"""The stage `remove_rings`."""

import numpy as np
from pydantic import Field

from tomoloom import Access, Array, Blocks, InputError, Outputs, Scene, Stage, Tally, in_parallel, like

_LEAST_SIZE = 8  # views and columns; a plain choice


class RemoveRings(Stage):
    """Remove rings, which come from pixels that respond unevenly, stick or flicker."""

    name = "remove_rings"
    width: int = Field(10, ge=1, le=200)
    """The widest ring to remove, in pixels."""

    def access(self) -> Access:
        return Blocks("row", threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        data = scene.line_integrals()
        if min(data.sizes["angle"], data.sizes["column"]) < _LEAST_SIZE:
            raise InputError(f"it takes at least {_LEAST_SIZE} views and {_LEAST_SIZE} columns")
        return {"data": like(data, **data.attrs), "stuck_pixels": Tally()}

    def run(self, data: Array) -> Outputs:
        from tomoloom_plugins.preprocess.stripes import remove_stripes

        data = np.asarray(data, np.float32)
        clean = np.empty(data.shape, np.float32)

        def clean_row(row: int) -> int:
            return remove_stripes(data[:, row], 2 * self.width + 1, clean[:, row])

        stuck = in_parallel(clean_row, range(data.shape[1]))
        return {"data": clean, "stuck_pixels": Tally(sum(stuck))}
