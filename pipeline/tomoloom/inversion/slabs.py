"""How a stage that does filtered back-projection is cut into slabs."""

from tomoloom.base.types import THICKNESS
from tomoloom.operators.analytic_plan import Method, peak_bytes
from tomoloom.operators.geometry import Geometry
from tomoloom.plugin.stage import Blocks


def slabs_of_fbp(beam: str) -> Blocks:
    """A cone's slabs overlap on the detector and its kernels vectorize along z, so thick slabs pay."""
    if beam == "cone":
        return Blocks("z", size=256, threaded=True)
    return Blocks("z", size=THICKNESS)


def slab_bytes(geometry: Geometry, thickness: int, method: Method = "auto") -> int:
    """The peak memory of the costliest slab, which lies at one end of the grid."""
    starts = {0, max(0, geometry.grid.shape[0] - thickness)}
    return max(peak_bytes(geometry.slab(slice(start, start + thickness))[0], method) for start in starts)
