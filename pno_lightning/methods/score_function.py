"""Training any network on regret itself, through the score-function estimator."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import renumbering, require_positive
from pno_lightning.losses.inputs import with_gradient
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.oracles.inputs import as_batch
from pno_lightning.oracles.trials import Trials
from pno_lightning.predictors.heads import by_label


class ScoreFunction(GradientMethod):
    """Descends the expected (correctional) regret of predictions under Gaussian noise.

    It needs only regret's values, so it takes any problem, correction and penalty.

    Args:
        noise: The noise's deviation, as a share of the training labels' deviation.
        pairs: Opposite pairs of noisy predictions to solve for each sample and step.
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
        centre = as_batch("predicted", predicted, None).detach().cpu().double()
        noise = torch.randn(self.pairs, *centre.shape, dtype=torch.float64)
        noisy = (centre + torch.cat([noise, -noise]) * self._deviation).flatten(0, 1).numpy()
        trials = Trials(self.oracle, self.task.named(batch.true), batch.known)
        samples = np.tile(np.arange(len(centre)), 2 * self.pairs)
        plans = trials.plan(samples, self.task.named(noisy))
        optimum = plans.worth(batch.solution.cpu().double().numpy()[samples])
        with renumbering(samples):
            regrets = torch.from_numpy(optimum - plans.achieved()).view(2, self.pairs, -1)
        gradient = ((regrets[0] - regrets[1])[..., None] * noise).mean(dim=0) / (
            2 * self._deviation
        )
        if "mask" in batch.known:
            gradient *= batch.known["mask"].cpu().repeat(1, len(self.task.predicted))
        mean = regrets.mean(dim=(0, 1))
        return with_gradient(mean.to(predicted), predicted, gradient.to(predicted))
