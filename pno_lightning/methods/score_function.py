"""Training any network on regret itself, through the score-function estimator."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.evaluation.expected_regret import expected_regret
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.predictors import Task
from pno_lightning.predictors.heads import by_label

NOISE_RANGE = 10.0  # unchecked, the noise shrinks until no copy's decision differs
NOISE_PACE = 2.0  # one weight has further to go than each of a network's many


class ScoreFunction(GradientMethod):
    """Trains a network on regret itself, by trying noisy copies of each prediction.

    It follows Silvestri et al., "Score Function Gradient Estimation to Widen the Applicability of
    Decision-Focused Learning" (2023). It needs only regret's values, so choose it for a network
    that predicts constraints, or under any correction and penalty. It solves 2 × `pairs` times a
    sample and step. It learns how much noise to use; `pretrain_epochs` gives it a good start.

    Args:
        noise: The noise's first deviation, as a share of the training labels' deviation.
        pairs: Opposite pairs of noisy predictions to solve for each sample and step.
        learn_noise: Train each label's deviation too, by the same estimator. It stays within a
            factor of ten of `noise`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(ScoreFunction(pairs=4), data, max_epochs=1)
    """

    predicts_constraints = True

    def __init__(
        self, noise: float = 0.3, pairs: int = 16, learn_noise: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(noise=noise, pairs=pairs)
        self.noise, self.pairs, self.learn_noise = noise, pairs, learn_noise
        self.noise_change: torch.nn.Parameter | None = None

    def build(self, task: Task) -> None:
        super().build(task)
        if self.learn_noise:  # items share their parameter's, since their number may vary
            count = len(task.parts) if task.layout.has_items else sum(task.sizes())
            self.noise_change = torch.nn.Parameter(torch.zeros(count))

    def noise_factors(self) -> Tensor:
        """What training has multiplied `noise` by, for each label or for all."""
        if self.noise_change is None:
            return torch.ones(1)
        factors = NOISE_RANGE ** torch.tanh(NOISE_PACE * self.noise_change.float()).cpu()
        return by_label(factors, self.task) if self.task.layout.has_items else factors

    def prediction_loss(self, batch: Batch) -> Tensor:
        # Several processes expect a gradient for every weight, in pre-training too.
        unused = 0 if self.noise_change is None else 0 * self.noise_change.sum()
        return super().prediction_loss(batch) + unused

    def on_fit_start(self) -> None:
        super().on_fit_start()
        statistics = self.data.samples("train").label_statistics(self.task)
        self._deviation = self.noise * by_label(statistics, self.task)[1].double()

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        real = self.task.value_mask(batch.known.get("mask"))
        if real is not None:  # no gradient for padding
            predicted = torch.where(real.to(predicted.device), predicted, predicted.detach())
        parts, deviation = self.task.parts, self._deviation * self.noise_factors()
        return expected_regret(predicted, self.context(batch), parts, deviation, self.pairs)
