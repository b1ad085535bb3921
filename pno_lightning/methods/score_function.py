"""Training any network on regret itself, through the score-function estimator."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.evaluation.expected_regret import expected_regret
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.predictors.heads import by_label


class ScoreFunction(GradientMethod):
    """Trains a network on regret itself, by trying noisy copies of each prediction.

    It follows Silvestri et al., "Score Function Gradient Estimation to Widen the Applicability of
    Decision-Focused Learning" (2023). It needs only regret's values, so choose it for a network
    that predicts constraints, or under any correction and penalty. It solves 2 × `pairs` times a
    sample and step. Tune `noise`; `pretrain_epochs` gives it a good start.

    Args:
        noise: The noise's deviation, as a share of the training labels' deviation.
        pairs: Opposite pairs of noisy predictions to solve for each sample and step.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(ScoreFunction(pairs=4), data, max_epochs=1)
    """

    predicts_constraints = True

    def __init__(self, noise: float = 0.3, pairs: int = 16, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(noise=noise, pairs=pairs)
        self.noise, self.pairs = noise, pairs

    def on_fit_start(self) -> None:
        super().on_fit_start()
        statistics = self.data.samples("train").label_statistics(self.task)
        self._deviation = self.noise * by_label(statistics, self.task)[1].double()

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        real = self.task.value_mask(batch.known.get("mask"))
        if real is not None:  # no gradient for padding
            predicted = torch.where(real.to(predicted.device), predicted, predicted.detach())
        parts = self.task.parts
        return expected_regret(predicted, self.context(batch), parts, self._deviation, self.pairs)
