"""The posterior of the image: its mean, its standard deviation, and draws for later stages."""

from dataclasses import replace
from math import prod
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from tomoloom import InputError, Outputs, Scene, Stage, like, model_of
from tomoloom.arrays import Tensor, total
from tomoloom.inversion import Iterative
from tomoloom.operators import Backend, smoothed
from tomoloom.solvers import Chance, Checkpoint, Gaussian, Hierarchy, Law, Progress
from tomoloom_plugins.reconstruct import priors
from tomoloom_plugins.reconstruct.posteriors import Posterior
from tomoloom_plugins.reconstruct.regularized import CORNER, Minimum, Regularized

_ROUNDS = {"jmap": 10, "variational": 8, "gibbs": 100}


class Bayes(Iterative):
    """The posterior mean of the image, its standard deviation `std`, and `draws` from the posterior."""

    name = "bayes"
    prior: Literal["laplace", "student_t", "gauss_markov", "gaussian"] = "laplace"
    """`laplace` (double-exponential) and `student_t` keep edges. `gauss_markov` is `gaussian` on the gradient."""
    on: Literal["gradient", "image", "wavelet"] | None = None
    """By default the gradient, but for `gaussian` and for maps of sound sources."""
    variances: Literal["holdout", "variational", "jmap", "gibbs"] | None = None
    """How the variances of the noise and the prior are found. `holdout` predicts held-out views, and calibrates
    `std`. It is the default, unless `spread` is given, the prior is `student_t` or the model is too unlike CT
    for the calibration; then it is `variational`."""
    noise: PositiveFloat | None = None
    """The standard deviation of a datum (in CT, of a line integral through air), if it is known."""
    spread: PositiveFloat | None = None
    """The prior's standard deviation of a coefficient, in the image's unit, if it is known."""
    weight: PositiveFloat | Literal["auto"] = "auto"
    """Of the prior against the data, as in `tv`. The methods other than `holdout` only start from it."""
    draws: int = Field(16, ge=2, le=1000)
    """How many to keep. `measure` takes its intervals from them."""
    rounds: int | None = Field(None, ge=1)
    """How often the variances are updated: by default 8 to 10 times, or in 100 sweeps of each Gibbs chain."""
    iterations: int = Field(500, ge=1)
    """The most for any one solve."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.variances == "holdout" and (self.spread or self.prior == "student_t"):
            raise ValueError("`holdout` takes neither `spread` nor the prior `student_t`")
        if self._method == "gibbs" and self._rounds < max(8, self.draws):
            raise ValueError("`gibbs` needs at least 8 `rounds`, and as many as there are draws")
        return self

    @property
    def _method(self) -> str:
        return self.variances or ("variational" if self.spread or self.prior == "student_t" else "holdout")

    @property
    def _rounds(self) -> int:
        return self.rounds or _ROUNDS[self._method]

    @property
    def _law(self) -> Law:
        return "gaussian" if self.prior == "gauss_markov" else self.prior

    def start(self) -> Regularized:
        """The stage that finds the mode of a convex prior like this one."""
        on = self.on or ("image" if self.prior == "gaussian" else "gradient")
        is_gaussian = self._law == "gaussian"
        return Regularized(
            priors=[priors.L2(on=on) if is_gaussian else priors.Huber(on=on, corner=CORNER)],
            nonnegative=False if is_gaussian else None,
            weight=0.1 if self.spread and self.weight == "auto" else self.weight,
            noise=self.noise,
            iterations=self.iterations,
        )

    def phases(self, scene: Scene) -> list[Stage]:
        if "model" not in scene:
            return [self]
        model, defaults = model_of(scene), dict[str, str]()
        if not model.is_like_ct(scene):
            if self.variances == "holdout":
                raise InputError(f"the calibration of `holdout` does not suit these data of `{model.name}`")
            defaults["variances"] = self.variances or "variational"
        if model.unknowns(scene).are_sparse:
            defaults["on"] = self.on or "image"
        return [self.model_copy(update=defaults)]

    def describe(self, scene: Scene) -> Outputs:
        outputs = self.start().describe(scene)
        image: Any = outputs["image"]
        draws = like(image, **image.attrs).expand_dims(draw=self.draws)
        return {**outputs, "std": like(image, **image.attrs), "draws": draws}

    def copies(self) -> tuple[int, int]:
        volumes, scans = self.start().copies()
        return volumes + 12 + self.draws, scans + 2

    def run(
        self, data: Tensor, scene: Scene, backend: Backend, seed: int, progress: Progress, checkpoint: Checkpoint
    ) -> Outputs:
        mode = self.start().solved(self.start().posed(data, scene, backend), progress, checkpoint)
        posterior = self.posterior(mode, seed, progress, checkpoint)
        if self._method == "holdout":
            return {**mode.facts, **posterior.calibrated()}
        if self._method == "gibbs":
            return {**mode.facts, **posterior.sampled(self._rounds)}
        all_known = self.noise and self.spread and self._law == "gaussian"
        return {**mode.facts, **posterior.approximated(self._method, 0 if all_known else self._rounds)}

    def posterior(
        self, mode: Minimum, seed: int, progress: Progress, checkpoint: Checkpoint | None = None
    ) -> Posterior:
        """It starts from variances under which the prior holds the mode about as firmly as the penalty does."""
        (penalty,), v_e = mode.problem.penalties, max(mode.noise, 1e-4) ** 2
        gaussian = Gaussian(mode.problem, penalty.transform, penalty.weight, v_e, self.iterations)
        known, least = (bool(self.noise), bool(self.spread)), mode.posed.least_noise(v_e**0.5) ** 2
        start = Hierarchy(gaussian, mode.f, self._law, v_e / penalty.weight, *known, least)
        if self._law != "gaussian":
            lengths = (smoothed(start.squares(mode.f), 0.7) + CORNER**2) ** 0.5
            gaussian = replace(gaussian, stiffness=penalty.weight / lengths)
            start = replace(start, posterior=gaussian, prior_variance=(total(lengths) / prod(mode.f.shape)) ** 2)
        if self.spread:
            start = replace(start, prior_variance=(self.spread / mode.posed.scale) ** 2)
            start = start.with_prior_variance(start.prior_variance)
        return Posterior(mode, start, self.draws, Chance((seed, 1)), progress, checkpoint)
