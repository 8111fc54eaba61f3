"""The classical estimate of the currents in a brain."""

import numpy as np
from pydantic import Field, PositiveFloat

from tomoloom import Outputs, Scene, model_of, template
from tomoloom_plugins.modalities.eeg.model import Eeg
from tomoloom_plugins.modalities.method import Method

# Plain choices.
_LEAST_SQUARED_GAIN = 1e-4  # of the highest; it bounds how far `depth` favors a source that the sensors hardly see
_RANK_TOLERANCE = 1e-11
_LEAD_FIELD_COPIES = 12
_OUTPUT_COPIES = 2


class MinimumNorm(Method):
    """The smallest currents that explain the recording. `courses` holds them for every instant."""

    name = "minimum_norm"
    suits = Eeg
    snr: PositiveFloat = 3
    """The whitened data's amplitude over their noise's. MNE's `lambda2` is its inverse square."""
    depth: float = Field(0, ge=0, le=1)
    """How much deep sources are favored. A source's prior variance is its squared gain to minus this power."""

    def describe(self, scene: Scene) -> Outputs:
        outputs = super().describe(scene)
        _, orientations, sources = scene["lead_field"].shape
        sizes = {"orientation": orientations, "source": sources, "time": scene["recording"].shape[1]}
        return {**outputs, "courses": template(sizes, units=Eeg.units)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return _LEAD_FIELD_COPIES * scene["lead_field"].nbytes + _OUTPUT_COPIES * block_bytes

    def run(self, scene: Scene) -> Outputs:
        """f = R G' (G R G' + damping)^-1 g, where R holds the sources' prior variances."""
        G = scene["lead_field"].values.astype(float)
        squared_gains = np.sum(G**2, axis=(0, 1))
        R = np.maximum(squared_gains, _LEAST_SQUARED_GAIN * squared_gains.max()) ** -self.depth
        GR = G * R
        gram = np.tensordot(GR, G, ((1, 2), (1, 2)))
        damping = np.trace(gram) / np.linalg.matrix_rank(gram, rtol=_RANK_TOLERANCE, hermitian=True) / self.snr**2
        dual = np.linalg.solve(gram + damping * np.eye(len(G)), scene["recording"].values)
        courses = np.tensordot(GR.astype(np.float32), dual.astype(np.float32), (0, 0))
        f = courses[:, None, None, :, int(scene["sample"].value)]
        return {**model_of(scene).results(f, scene), "courses": courses}
