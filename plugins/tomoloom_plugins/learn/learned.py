from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tomoloom import (
    Access,
    Array,
    Blocks,
    Doubt,
    Geometry,
    InputError,
    Note,
    Outputs,
    Scene,
    Stage,
    Value,
    template,
    volume_template,
)
from tomoloom.learn import Card, Placement, sinograms
from tomoloom_plugins.learn import findings
from tomoloom_plugins.learn.footprint import working_bytes
from tomoloom_plugins.learn.weights import Weights, card_of, files_of, model_of

_SURVEYED_SLICES = 9
_POOR_FIT, _NO_FIT = 2, 5  # times the worst residual in validation


class Learned(Stage):
    """Reconstruct slice by slice with a trained network. It refuses a scan that its weights were not trained for."""

    name = "learned"
    weights: Weights
    """`ellipses`, `low-dose`, `low-dose-unet`, `helsinki`, a file, or `trained` for those of an earlier step."""

    def files(self) -> list[Path]:
        return files_of(self.weights)

    def phases(self, scene: Scene) -> list[Stage]:
        card = card_of(self.weights, scene)
        if not (card.network.takes_scan and card.geometry):
            stage = "the prior learned_denoiser" if card.network.takes == "noisy image" else "the stage unet"
            raise InputError(f"the weights take an image and not a scan: they are for {stage}")
        scene.line_integrals()
        placement = Placement.of(scene["geometry"], card.geometry.build(), card.network.fixed_size)
        return [part(weights=self.weights, card=card, placement=placement) for part in (_Survey, _Slabs, _Summary)]


class _Phase(Stage):
    name = "learned"
    weights: Any
    card: Card
    placement: Any

    def prepared(self, data: Array, geometry: Geometry, scene: Scene) -> Array:
        """(slice, angle, column), as the network's scanner would have measured them."""
        data = sinograms(data, geometry)
        if not np.isfinite([data.min(), data.max()]).all():
            raise InputError("the data hold NaN or infinity: put normalize before it, which repairs them")
        if self.card.beam_hardening and "hardening_polynomial" not in scene:
            data = np.polynomial.polynomial.polyval(data, np.float32([0, 1, *self.card.beam_hardening]))  # type: ignore[arg-type]
        return self.placement.data(data)

    @property
    def makes_image(self) -> bool:
        return self.card.network.kind != "direct"


class _Survey(_Phase):
    def describe(self, scene: Scene) -> Outputs:
        return {"suited": Note("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        return 4 * (16 + 3 * _SURVEYED_SLICES) * scene["data"][:, 0].size

    def run(self, scene: Scene) -> Outputs:
        from tomoloom.learn import require_like

        count = scene["geometry"].grid.shape[0]
        chosen = np.unique(((np.arange(_SURVEYED_SLICES) + 0.5) * count / _SURVEYED_SLICES).astype(int))
        slabs = (scene["geometry"].slab(slice(z, z + 1)) for z in chosen)
        sample = [self.prepared(scene["data"][:, rows].values, geometry, scene) for geometry, rows in slabs]
        remark = require_like(np.concatenate(sample), self.card)
        return {"unlike_training": Doubt(remark)} if remark else {}


class _Slabs(_Phase):
    def access(self) -> Access:
        return Blocks("z", size=16, threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        image = volume_template(scene["geometry"].grid, scene["geometry"].unit)
        squares = template({"z": len(image), "square": 2}, float, {"z": image.z})
        images = {"image": image, "residual_squares": squares} if self.makes_image else {}
        return {**images, **findings.templates(self.card.task, image)}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        geometry = self.placement.geometry
        rays = prod(geometry.shape) if self.card.network.takes == "data" else 0
        return 4 * block_bytes + working_bytes(self.card, prod(geometry.grid.shape), rays)

    def run(self, data: Array, geometry: Geometry, scene: Scene) -> Outputs:
        from tomoloom.learn import Examples, Running, Slices, back_projected, gains

        placement, data = self.placement, self.prepared(data, geometry, scene)
        gain = gains(data, self.card)
        data = data * gain
        # Always on the CPU kernels: the network has learned their very weights, and ASTRA's differ.
        running = Running(model_of(self.weights, scene), Slices(placement.geometry))
        first = back_projected(data, placement.geometry) if self.card.network.needs_fbp else None
        images, probabilities = running(Examples(data, first))
        outputs = findings.found(
            self.card.task, probabilities, lambda maps: placement.resampled(maps, geometry.grid, 1)
        )
        if self.makes_image:
            outputs["image"] = placement.resampled(images / (gain * placement.zoom), geometry.grid)
            outputs["residual_squares"] = running.squares(images, data) / gain[:, 0].astype(float) ** 2
        return outputs


class _Summary(_Phase):
    def describe(self, scene: Scene) -> Outputs:
        return {**({"residual_percent": Value()} if self.makes_image else {}), **findings.summary(self.card.task)}

    def run(self, scene: Scene) -> Outputs:
        outputs = findings.summary(self.card.task, scene)
        if not self.makes_image:
            return outputs
        residual, data = scene["residual_squares"].values.sum(axis=0)
        share, usual = float(np.sqrt(residual / (data or 1))), self.card.signal and self.card.signal.residual
        if usual and not share <= _POOR_FIT * usual:
            cause = (
                f"the network's image misses the data by {share:.1%}, against at most {usual:.1%} in its validation: "
                "the object or the scanner is unlike those that it was trained for"
            )
            if not share <= _NO_FIT * usual:
                raise InputError(cause)
            outputs["poor_fit"] = Doubt(f"Do not trust the image, since {cause}.")
        return {"residual_percent": Value(100 * share), **outputs}
