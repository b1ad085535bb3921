"""Training any network on what its plans really cost, by exact gradients through both stages."""

from typing import Any

import numpy as np
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import NotApplicableError, require_not_negative, require_positive
from pno_lightning.evaluation.expected_regret import Probe, Regrets, as_loss
from pno_lightning.evaluation.realized import realized
from pno_lightning.losses.named import refuse_too_many
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.oracles.inputs import as_batch, to_numpy
from pno_lightning.oracles.sensitivity import Slopes
from pno_lightning.predictors import Task
from pno_lightning.predictors.heads import by_label

LEARNING_RATE = 3e-3  # a kinked loss's slope doesn't grow with the error, so steps are longer
FLAT = 1e-6  # a slope beside the sample's steepest, below which it is rounding


class RecourseGradient(GradientMethod):
    """Trains a network on the realised cost: plan for the prediction, then meet the truth.

    The gradient passes exactly through the plan and its recourse or correction, for parameters in
    the right-hand sides, bounds, matrix and objective of a linear or quadratic model. On a plain
    newsvendor that is quantile regression. Choose it for predicted demand with plenty of data, or
    where the features need a network. Tune `learning_rate`, then `smoothing`. Training through the
    solver on the realised cost is the idea of Donti, Amos and Kolter, "Task-based End-to-end Model
    Learning in Stochastic Optimization" (2017).

    Where a prediction doesn't move the plan, and wherever variables are whole, the gradient is that
    of the cost under a little noise. A plan beyond repair pays a high price for what it breaks.

    Args:
        smoothing: The noise's deviation, as a share of the training labels'. With 0 the gradient is
            the plain derivative everywhere, with whole variables held.
        pairs: Opposite pairs of noisy predictions to solve, for each sample that needs smoothing.
        learning_rate: The step size.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticRoster(train_samples=32, val_samples=8, days=2)
        >>> method = pno.fit(RecourseGradient(), data, max_epochs=1)
    """

    predicts_constraints = True

    def __init__(
        self,
        smoothing: float = 0.2,
        pairs: int = 4,
        learning_rate: float = LEARNING_RATE,
        **kwargs: Any,
    ) -> None:
        if learning_rate != LEARNING_RATE or kwargs.get("optimizer") is None:
            kwargs["learning_rate"] = learning_rate  # else the optimiser may bring its own
        super().__init__(**kwargs)
        require_not_negative(smoothing=smoothing)
        require_positive(pairs=pairs)
        self.smoothing, self.pairs = smoothing, pairs
        self._units: np.ndarray | None = None

    def take_task(self, task: Task) -> None:
        super().take_task(task)
        self._slopes: Slopes | None = None

    def on_fit_start(self) -> None:
        super().on_fit_start()
        samples = self.data.samples("train")
        self._units = by_label(samples.label_statistics(self.task), self.task)[1].double().numpy()
        if not self.task.layout.has_items and "mask" not in samples.known:
            own = next(samples.parts(self.task))[1].double().std(dim=0, correction=0).numpy()
            self._units = np.where(own > 0, own, self._units)  # a small product gets small noise

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        refuse_too_many("noisy predictions (2 × pairs)", 2 * self.pairs, predicted)
        centre = to_numpy(as_batch("predicted", predicted, None))
        regrets = Regrets(self.context(batch), self.task.parts)
        units = self.deviation if self._units is None else self._units
        real = self.task.value_mask(batch.known.get("mask"))
        units = units * (np.ones(centre.shape) if real is None else real.numpy(force=True))
        value, gradient, rough = self._exact(regrets, centre, units)
        is_exact = ~np.isnan(value)
        if self.smoothing and len(samples := np.flatnonzero(rough.any(axis=1))):
            deviation = (self.smoothing * units * rough)[samples]
            probe = Probe.around(centre[samples], deviation, self.pairs, regrets, samples)
            # Few pairs in many directions measure little, so the relaxation's slope keeps weight.
            guess = gradient[samples]
            has_guess = ~is_exact[samples, None] & guess.any(axis=1, keepdims=True)
            trust = np.where(has_guess, self.pairs / (self.pairs + centre.shape[1] + 1), 1)
            gradient[samples] = guess + trust * (probe.gradient(guess) - guess)
            value[samples] = np.where(
                is_exact[samples], value[samples], probe.regrets.mean(axis=(0, 1))
            )
            if not gradient.any():  # far out on a plateau, the one known slope leads to the truth
                away = (centre - regrets.true) / np.where(units > 0, units, np.inf)
                distance = np.square(away).sum(axis=1, keepdims=True).clip(min=1)
                gradient = value[:, None] * away / distance / np.where(units > 0, units, np.inf)
        return as_loss(np.nan_to_num(value), predicted, gradient * (units > 0))

    def _exact(
        self, regrets: Regrets, centre: np.ndarray, units: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The regrets or NaN, their gradient, and the values for which that says too little."""
        trials, everything, unknown = regrets.trials, units > 0, np.full(len(centre), np.nan)
        if not regrets.has_gradient:
            if not self.smoothing:
                raise NotApplicableError(
                    "without smoothing, RecourseGradient needs your own linear or quadratic model, "
                    "with recourse or a built-in correction. Leave smoothing out."
                )
            return unknown, np.zeros_like(centre), everything
        if self._slopes is None:
            self._slopes = Slopes(self.oracle, self.task.predicted, trials.true)
        # Whole plans move in steps. Their relaxation's slope is a guess that the noise corrects.
        is_stepped = self._slopes.has_integers and self.smoothing > 0
        if is_stepped and (trials.problem.recourse is None or not trials.mask.all()):
            return unknown, np.zeros_like(centre), everything
        worth, ascent = realized(trials, self._slopes, regrets.named(centre), is_stepped)
        value, steepness = regrets.optimum - worth, np.abs(ascent) * units
        is_flat = steepness <= FLAT * (steepness.max(axis=1) + np.abs(value))[:, None]
        gradient = np.where(is_flat, 0.0, -ascent)
        return unknown if is_stepped else value, gradient, everything & (is_flat | is_stepped)
