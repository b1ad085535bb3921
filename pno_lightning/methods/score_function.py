"""Training any network on regret itself, through the score-function estimator."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import renumbering, require_positive
from pno_lightning.losses.inputs import with_gradient
from pno_lightning.losses.named import refuse_too_many
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.oracles.inputs import as_batch
from pno_lightning.oracles.trials import Trials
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
        refuse_too_many("noisy predictions (2 × pairs)", 2 * self.pairs, predicted)
        centre = as_batch("predicted", predicted, None).detach().cpu().double()
        noise = torch.randn(self.pairs, *centre.shape, dtype=torch.float64)
        noisy = (centre + torch.cat([noise, -noise]) * self._deviation).flatten(0, 1).numpy()
        trials = Trials(self.oracle, self.task.named(batch.true.cpu()), batch.known)
        samples = np.tile(np.arange(len(centre)), 2 * self.pairs)
        plans = trials.plan(samples, self.task.named(noisy))
        optimum = plans.worth(batch.solution.cpu().double().numpy()[samples])
        with renumbering(samples):
            regrets = torch.from_numpy(optimum - plans.achieved()).view(2, self.pairs, -1)
        gradient = ((regrets[0] - regrets[1])[..., None] * noise).mean(dim=0) / (
            2 * self._deviation
        )
        if "mask" in batch.known:
            gradient *= self.task.value_mask(batch.known["mask"].cpu())
        mean = regrets.mean(dim=(0, 1))
        return with_gradient(mean.to(predicted), predicted, gradient.to(predicted))
