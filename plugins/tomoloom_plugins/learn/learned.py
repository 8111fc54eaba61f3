"""The stage `learned`: it checks that a scan suits its weights, reconstructs it, and checks the fit."""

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
    Outputs,
    Scene,
    Stage,
    Value,
    template,
    volume_template,
)
from tomoloom.formats import THICKNESS
from tomoloom.inversion import ScanSample
from tomoloom.learn import Card, Fold, Placement, stacked
from tomoloom_plugins.learn.findings import FindingProbability, describe_findings
from tomoloom_plugins.learn.refine import TV, Refine
from tomoloom_plugins.learn.weights import (
    SELF,
    FileName,
    UsesWeights,
    Weights,
    card_of,
    load,
    require_pytorch,
    target_of,
)

_BLOCK_COPIES = 4  # an estimate: it is sorted, scaled, projected again and resampled

# These are plain choices.
_SURVEYED_SLICES = 9
_COMPARED_SLICES = 4  # with `tv`, on held-out views
_COMPARED_PIXELS = 2**18
_LEAST_VIEWS = 3
_ROUNDS = 4  # of predicting the held-out views
_POOR_FIT = 2  # times the worst residual of the validation: over this, there is a doubt
_NO_FIT = 5  # and over this, the image is refused


class Learned(Stage, UsesWeights):
    """Reconstruct with a network that learns from the scan itself, or with weights that were trained for such scans.

    ```yaml
    steps:
      - read: {path: scan.npy, values: line_integrals, geometry: {angles_deg: {stop: 180}}}
      - learned: {weights: self}                  # or a shipped name, a file, or `trained`
    ```

    It needs the extra `learn`, and uses a CUDA device if PyTorch finds one.

    **`self`** needs no examples, and takes any geometry. It solves `tv` with an eighth of the views held out, and
    trains a small 3D network to correct that image so that it predicts them. The network then corrects the `tv` image
    of all views. Another eighth is never trained on, and decides how much of the correction to keep. The same seed
    gives the same image. The weights are saved as `self.safetensors`; give that file as `weights` for the next scans of
    a series.

    For any network, `held_out_error_percent` is its error on views that it was not given, as a share of `tv`'s. Noise
    is most of both errors, so 99% can be a large gain. If the network is clearly the worse one, there is the doubt
    `worse_than_tv`. For a 2D network this takes up to four slices, and can miss a loss of under 1 dB.

    **The shipped weights**, and all that `train` makes, work slice by slice on parallel and fan beams. The files in
    `configs/training` made them, mostly on an H100 GPU.

    - `ellipses` is Learned Primal-Dual, trained on random ellipses of any contrast within the middle 128 x 128 pixels.
      The scan is parallel, with 30 views over 180°, 183 columns and 2.5% noise.
    - `low-dose` is Learned Primal-Dual, started from `low-dose-unet`, which is FBP with a U-Net. Both are trained on
      chest slices. The scan is a fan, with 1,000 views over 360°, 1,000 columns of 0.72 mm, distances of 500 and 1,000
      mm, and 10,000 photons.
    - `helsinki` is Learned Primal-Dual, trained on synthetic acrylic discs with holes. The scan is that of the Helsinki
      Tomography Challenge, with 61 views over 30°.
    - `denoiser` is a U-Net for the prior `learned_denoiser`, trained on chest slices and ellipses. Try it with `weight:
      4`.

    The chest slices are from The Cancer Imaging Archive (Clark et al. 2013): TCGA-LUAD, TCGA-LUSC, COVID-19-NY-SBU,
    Lung-PET-CT-Dx, NSCLC Radiogenomics and 4D-Lung, under CC BY. They are for research, not for diagnosis.

    A weights file is safetensors, and records its network, geometry, signal, noise, data and validation scores. A 2D
    network takes only a scan like those:

    - The views may have any start, order and direction, and be one or 1% more or fewer. Another arc or spacing is
      refused.
    - The pixels may have any size, and a whole multiple of the columns is binned. Over 6% more or fewer columns are
      refused, as is an axis over 5% of them away, another kind of beam, or a fan over 20% wider or narrower. The image
      is interpolated to any grid.
    - Much less noise is the doubt `unlike_training`. Refused are 1.5 times the training's most noise, and line
      integrals over 1.5 times its strongest or 2.25 times under its weakest.
    - `residual_percent` is the share of the data's norm that the image leaves unexplained. Over twice the validation's
      worst is the doubt `poor_fit`, and over five times is refused.
    - `dense`, `fourier`, `svd` and `direct` need their exact geometry: the same views to 0.05 of a step, the same
      columns, the axis to a quarter of a column, and the fan to 1%.
    """

    name = "learned"
    weights: Weights
    """`self` trains on the scan at hand. Else `ellipses`, `low-dose`, `low-dose-unet`, `helsinki`, a file, or
    `trained` for those of an earlier step."""
    save_as: FileName = "self"
    """The name of the file that `weights: self` writes, before .safetensors."""

    def targets(self, out: Path) -> list[Path]:
        return [target_of(self.save_as, out)] if self.weights == SELF else []

    def phases(self, scene: Scene) -> list[Stage]:
        require_pytorch()
        if self.weights == SELF or card_of(self.weights, scene).network.takes == "tv":
            return [Refine(weights=self.weights, save_as=self.save_as)]
        card = card_of(self.weights, scene)
        if not card.network.takes_scan:
            user = "the prior learned_denoiser" if card.network.takes == "noisy image" else "the stage unet"
            raise InputError(f"the weights take an image and not a scan: they are for {user}")
        scene.line_integrals()
        shared: dict[str, Any] = {
            "weights": self.weights,
            "card": card,
            "placement": Placement.of(scene["geometry"], card),
        }
        phases: list[Stage] = [_CheckSignal(**shared), _Reconstruct(**shared)]
        if card.network.makes_image:
            phases += [_CheckFit(**shared), _CheckHeldOut(**shared)]
        if card.task:
            phases.append(FindingProbability())
        return phases


class _Phase(Stage):
    name = "learned"
    weights: Any
    card: Card
    placement: Any

    def sinograms(self, data: Array, geometry: Geometry, scene: Scene) -> Array:
        is_corrected = "hardening_polynomial" in scene
        return self.placement.sinograms(data, geometry, () if is_corrected else self.card.beam_hardening)


class _CheckSignal(_Phase):
    """It looks at a few slices, so that an unsuitable scan is refused before the long work."""

    def describe(self, scene: Scene) -> Outputs:
        return {"unlike_training": Doubt("")}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        rows = THICKNESS + 3 * _SURVEYED_SLICES  # a chunk as it is read, and the sample as it is prepared
        return 4 * rows * scene["data"][:, 0].size

    def run(self, scene: Scene) -> Outputs:
        scan = scene["geometry"]
        middles = (np.arange(_SURVEYED_SLICES) + 0.5) * scan.grid.shape[0] / _SURVEYED_SLICES
        sample = []
        for z in np.unique(middles.astype(int)):
            geometry, rows = scan.slab(slice(z, z + 1))
            sample.append(self.sinograms(scene["data"][:, rows].values, geometry, scene))
        try:
            doubt = self.card.check_signal(np.concatenate(sample))
        except InputError as failure:
            raise _refusal(str(failure), scene) from failure
        return {"unlike_training": Doubt(doubt)} if doubt else {}


class _Reconstruct(_Phase):
    def access(self) -> Access:
        return Blocks("z", size=THICKNESS, threaded=True)

    def describe(self, scene: Scene) -> Outputs:
        image = volume_template(scene["geometry"].grid, scene["geometry"].unit)
        outputs: Outputs = {}
        if self.card.network.makes_image:
            outputs["image"] = image
            outputs["residual_squares"] = template({"z": len(image), "square": 2}, float, {"z": image.z})
        return outputs | describe_findings(self.card.task, image)

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        geometry = self.placement.geometry
        rays = prod(geometry.shape) if self.card.network.takes == "data" else 0
        return _BLOCK_COPIES * block_bytes + self.card.memory_to_apply(prod(geometry.grid.shape), rays)

    def run(self, data: Array, geometry: Geometry, scene: Scene) -> Outputs:
        sinograms = self.sinograms(data, geometry, scene)
        prediction = load(self.weights, scene).reconstruct(sinograms, self.placement, geometry.grid)
        return {**prediction.arrays()}


class _CheckFit(_Phase):
    def describe(self, scene: Scene) -> Outputs:
        return {"residual_percent": Value()}

    def run(self, scene: Scene) -> Outputs:
        of_residual, of_data = scene["residual_squares"].values.sum(axis=0)
        residual = float(np.sqrt(of_residual / (of_data or 1)))
        outputs: Outputs = {"residual_percent": Value(100 * residual)}
        usual = self.card.signal.residual if self.card.signal else None
        if not usual or residual <= _POOR_FIT * usual:
            return outputs
        cause = (
            f"the network's image misses the data by {residual:.1%}, against at most {usual:.1%} in its validation: "
            "the object or the scanner is unlike those that it was trained for"
        )
        if residual <= _NO_FIT * usual:
            # Such an image may also show defects that are not there, so the doubt is about the scan.
            return outputs | {"poor_fit": Doubt(f"Do not trust the image, since {cause}.", "scan")}
        raise _refusal(cause, scene)


class _CheckHeldOut(_Phase):
    """Holds the network against `tv`, on a few slices and on views that neither is given."""

    def describe(self, scene: Scene) -> Outputs:
        if len(self.placement.order) < _LEAST_VIEWS:
            return {}
        return {"held_out_error_percent": Value()}

    def memory(self, scene: Scene, block_bytes: int, thickness: int) -> int:
        geometry = self.placement.geometry
        pixels = prod(geometry.grid.shape)
        rays = prod(geometry.shape)
        volumes, scans = TV.copies()
        of_tv = 4 * self._slice_count() * (volumes * pixels + scans * rays)
        return of_tv + self.card.memory_to_apply(pixels, rays) + 4 * THICKNESS * scene["data"][:, 0].size

    def run(self, scene: Scene) -> Outputs:
        geometry, rows = scene["geometry"].slab(self._strongest_slices(scene))
        sinograms = self.sinograms(scene["data"][:, rows].values, geometry, scene)
        data = np.ascontiguousarray(sinograms.swapaxes(0, 1), np.float32)
        as_placed = scene.updated({"geometry": stacked(self.placement.geometry, len(sinograms))})
        inversion = TV.inversion(data, as_placed, "cpu")
        problem = TV.model_copy(update={"iterations": 1}).minimum(inversion).problem  # only its weight is needed
        fold = Fold.of(problem, self.placement.views_to_hold_out(), inversion.first_estimate)

        # A network needs all the views of its training, so predictions stand in: first `tv`'s, and then its own.
        network = load(self.weights, scene)
        predicted = fold.held.H(fold.f) * inversion.scale
        for _ in range(_ROUNDS):
            data[fold.is_held] = predicted
            predicted = network.projected(data.swapaxes(0, 1), self.placement).swapaxes(0, 1)[fold.is_held]
        return fold.verdict(predicted / inversion.scale)

    def _slice_count(self) -> int:
        return int(np.clip(_COMPARED_PIXELS // prod(self.placement.geometry.grid.shape), 1, _COMPARED_SLICES))

    def _strongest_slices(self, scene: Scene) -> slice:
        of_data = scene["residual_squares"].values[:, 1]
        count = min(self._slice_count(), len(of_data))
        first = int(np.convolve(of_data, np.ones(count), "valid").argmax())
        return slice(first, first + count)


def _refusal(cause: str, scene: Scene) -> InputError:
    """A fault of the scan comes first, since it also makes the scan unlike the training's."""
    sample = ScanSample(scene)
    faults = sample.causes(sample.doubts())
    return InputError(f"the scan is faulty. {faults} Then {cause}" if faults else cause)
