"""An image with a standard deviation for each voxel, and draws for later stages."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from tomoloom import Array, Doubt, InputError, Outputs, Scene, Stage, Value, like, model_of
from tomoloom.arrays import Tensor
from tomoloom.inversion import Inversion, Iterative
from tomoloom.operators import Backend
from tomoloom.solvers import Callback, Checkpoint, Posterior, Progress
from tomoloom_plugins.reconstruct.minimize import Minimum
from tomoloom_plugins.reconstruct.priors import L2, HuberPrior
from tomoloom_plugins.reconstruct.regularized import CORNER, Regularized

Method = Literal["holdout", "variational", "jmap", "gibbs"]

# Plain choices.
_DEFAULT_ROUNDS = {"jmap": 10, "variational": 8, "gibbs": 100}
_LEAST_SWEEPS = 8  # R-hat needs two sweeps in each half of a chain's second half
_WEIGHT_IF_SPREAD_IS_KNOWN = 0.1  # the mode is then only a start, and not worth a search
_MOST_DRIFT = 0.05  # the default rounds leave about 0.01 on phantoms and on the simulated models

_MOST_R_HAT = 1.1  # the usual limit (Gelman et al., Bayesian Data Analysis)

# Beside those of the mode and the draws. A test holds the measured peaks to the forecast.
_MORE_IMAGES = 12
_MORE_SCANS = 7


class Bayes(Iterative):
    """An image with an error bar `std` for each voxel, and `draws` of that size.

    By default the image is that of `tv`, and `std` is no posterior's. Its part `noise_std` comes from draws of the
    scan's own noise. The rest is an `allowance` for what the scan cannot see, from a formula that was fitted on
    simulated scans. With `variances: variational` or `gibbs`, all three are the posterior's under the `prior`.

    ```yaml
    steps:
      - phantom: {size: 48, slices: 4, count: 4}
      - scan: {photons: 1e4, geometry: {angles_deg: {stop: 180, count: 20}}}
      - normalize
      - bayes: {draws: 4}
      - compare
    ```

    `image` ± 1.645 `std` is a voxel's 90% interval. Neighbors' errors are correlated, so take an interval for a region
    from `draws`. The default is no posterior because real objects do not follow the prior: a posterior's intervals are
    too wide in flat regions, and hold only about half of the edges that a limited arc hides. The squares of its two
    parts add up.

    - `noise_std` is how the image scatters when the scan is repeated. The image is scanned with draws of the fit's
      residual, and solved for again. No constant is fitted.
    - For `allowance`, a sharpened mirror image is scanned and reconstructed, and a formula with 13 fitted constants
      turns that error into a standard deviation.
    - `draws` have the size of `std`, and roughly the correlation of the Gaussian at the mode. They may be negative.

    `variational` integrates the image out with random probes. `jmap` finds the joint mode, with priors that keep the
    variances from collapsing. `gibbs` runs two chains, drops their first halves, and reports `r_hat` and
    `effective_samples`. With `noise`, `spread` and a Gaussian prior, the posterior is exact: each draw is one solve
    with perturbed data and prior, and the variance is Rao-Blackwellized. `student_t` has three degrees of freedom.

    | Doubt | Raised when | Give |
    |---|---|---|
    | `unconverged` | A solve used up its iterations, as `jmap` with few views often does | More `iterations` |
    | `unsettled` | The last round changed `noise` or `spread` by over 5% | More `rounds`, or those values |
    | `unmixed` | The R-hat of the Gibbs chains is over 1.1, as is usual | More `rounds`, or those values |
    """

    name = "bayes"
    prior: Literal["laplace", "student_t", "gauss_markov", "gaussian"] = "laplace"
    """`laplace` (double-exponential) and `student_t` keep edges. `gauss_markov` is `gaussian` on the gradient."""
    on: Literal["gradient", "image", "wavelet"] | None = None
    """What the prior applies to. By default it is the image for `gaussian` and for maps of sound sources, and
    otherwise the gradient."""
    variances: Method | None = None
    """How the variances of the noise and the prior are found. `holdout` predicts held-out views, and calibrates
    `std`. It is the default, unless `spread` is given, the prior is `student_t` or the model is too unlike CT
    for the calibration; then it is `variational`. `jmap` gives no `std` or `draws`, and nor does `gibbs` unless its
    chains agree."""
    noise: PositiveFloat | None = None
    """The standard deviation of a datum (in CT, of a line integral through air), if it is known."""
    spread: PositiveFloat | None = None
    """The prior's standard deviation of a coefficient, in the image's unit, if it is known."""
    weight: PositiveFloat | Literal["auto"] = "auto"
    """How much the prior counts against the data, as in `tv`. The methods other than `holdout` only start from it."""
    draws: int = Field(16, ge=2, le=1000)
    """How many draws to keep. `measure` takes its intervals from them."""
    rounds: int | None = Field(None, ge=1)
    """How often the variances are updated: by default 8 to 10 times, or in 100 sweeps of each Gibbs chain."""
    iterations: int = Field(500, ge=1)
    """The most iterations for any one solve."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.variances == "holdout" and not self._can_calibrate:
            raise ValueError("`holdout` takes neither `spread` nor the prior `student_t`")
        if self._method == "gibbs" and self._rounds < max(_LEAST_SWEEPS, self.draws):
            raise ValueError(f"`gibbs` needs at least {_LEAST_SWEEPS} `rounds`, and as many as there are draws")
        return self

    def phases(self, scene: Scene) -> list[Stage]:
        """A model other than CT may need other defaults."""
        if "model" not in scene:
            return [self]
        model = model_of(scene)
        defaults: dict[str, str] = {}
        if not model.is_like_ct(scene):
            if self.variances == "holdout":
                raise InputError(f"the calibration of `holdout` does not suit these data of `{model.name}`")
            defaults["variances"] = self.variances or "variational"
        if model.unknowns(scene).are_sparse:
            defaults["on"] = self.on or "image"
        return [self.model_copy(update=defaults)]

    def describe(self, scene: Scene) -> Outputs:
        outputs = self.mode_stage().describe(scene)
        if self._method in ("jmap", "gibbs"):
            return outputs
        return {**outputs, **self._error_templates(outputs["image"])}

    def copies(self) -> tuple[int, int]:
        images, scans = self.mode_stage().copies()
        return images + _MORE_IMAGES + self.draws, scans + _MORE_SCANS

    def run(
        self,
        data: Tensor,
        scene: Scene,
        backend: Backend,
        seed: int,
        progress: Progress,
        checkpoint: Checkpoint,
        callback: Callback | None,
    ) -> Outputs:
        stage = self.mode_stage()
        inversion = stage.inversion(data, scene, backend)
        mode = stage.minimum(inversion, progress, checkpoint, callback)
        posterior = self.posterior(inversion, mode, seed, progress, checkpoint)
        method = self._method
        if method == "holdout":
            found = posterior.calibrated(inversion.first_estimate, mode.iterations)
        elif method == "gibbs":
            found = posterior.sampled(self._rounds)
        else:
            found = posterior.approximated(method, self._rounds)

        outputs = {**mode.facts, **inversion.results(found.mean)}
        is_unmixed = found.mixing is not None and found.mixing.r_hat > _MOST_R_HAT
        if found.std is not None and not is_unmixed:
            errors = {"std": inversion.std(found.mean, found.std), "draws": found.draws}
            if found.noise_std is not None:
                errors["noise_std"] = inversion.std(found.mean, found.noise_std)
                errors["allowance"] = abs(errors["std"] ** 2 - errors["noise_std"] ** 2) ** 0.5
            templates = self._error_templates(stage.describe(scene)["image"])
            outputs |= {name: templates[name].copy(deep=False, data=values) for name, values in errors.items()}
        if found.variances:
            samples = np.median(found.variances, axis=0, keepdims=True) if is_unmixed else found.variances
            noise, spread = np.sqrt(samples).T
            outputs["noise"] = _summarized(inversion.noise_unit * noise)
            outputs["spread"] = _summarized(inversion.scale * spread)
        if not found.converged and "unconverged" not in outputs:
            outputs["unconverged"] = Doubt("A solve for the posterior had not converged: give more `iterations`.")
        if found.drift > _MOST_DRIFT:
            outputs["unsettled"] = Doubt(
                f"The noise or the prior's spread still changed by {found.drift:.0%} in the last round: "
                "give more `rounds`, or `noise` and `spread`."
            )
        if found.mixing:
            outputs["r_hat"] = Value(found.mixing.r_hat)
            outputs["effective_samples"] = Value(found.mixing.effective_samples)
            if is_unmixed:
                outputs["unmixed"] = Doubt(
                    f"The Gibbs chains of `bayes` disagree (R-hat is {found.mixing.r_hat:.2f}), so there are no error"
                    " bars: give more `rounds`, or `noise` and `spread`."
                )
        return outputs

    def mode_stage(self) -> Regularized:
        """The stage that finds the mode, under a convex prior like this one."""
        on = self.on or ("image" if self.prior == "gaussian" else "gradient")
        is_gaussian = self.prior in ("gaussian", "gauss_markov")
        return Regularized(
            priors=[L2(on=on) if is_gaussian else HuberPrior(on=on, corner=CORNER)],
            nonnegative=False if is_gaussian else None,
            weight=_WEIGHT_IF_SPREAD_IS_KNOWN if self.spread and self.weight == "auto" else self.weight,
            noise=self.noise,
            iterations=self.iterations,
        )

    def posterior(
        self,
        inversion: Inversion,
        mode: Minimum,
        seed: int = 0,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> Posterior:
        return Posterior(
            problem=mode.problem,
            mode=mode.f,
            noise=mode.noise,
            knows_noise=bool(self.noise),
            least_noise_share=inversion.least_noise_share,
            law="gaussian" if self.prior == "gauss_markov" else self.prior,
            spread=self.spread / inversion.scale if self.spread else None,
            draws=self.draws,
            iterations=self.iterations,
            output=inversion.image,
            seed=seed,
            progress=progress,
            checkpoint=checkpoint,
        )

    def _error_templates(self, image: Any) -> dict[str, Any]:
        std = like(image, **image.attrs)
        parts = ("noise_std", "allowance") if self._method == "holdout" else ()
        return {"std": std, "draws": std.expand_dims(draw=self.draws), **dict.fromkeys(parts, std)}

    @property
    def _can_calibrate(self) -> bool:
        return not self.spread and self.prior != "student_t"

    @property
    def _method(self) -> Method:
        return self.variances or ("holdout" if self._can_calibrate else "variational")

    @property
    def _rounds(self) -> int:
        return self.rounds or _DEFAULT_ROUNDS[self._method]


def _summarized(samples: Array) -> Value:
    """Their median and, if they differ, their 90% interval."""
    low, median, high = np.quantile(samples, [0.05, 0.5, 0.95]).tolist()
    return Value(median, low, high) if np.ptp(samples) else Value(median)
