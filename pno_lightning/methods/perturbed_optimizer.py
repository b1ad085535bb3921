"""The differentiable perturbed optimizer."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class PerturbedOptimizer(CachingMethod):
    """Trains a network on the mean true value of the decisions for noisy copies of its prediction.

    It follows Berthet et al., "Learning with Differentiable Perturbed Optimizers" (2020). Choose it
    where the predictor can't fit the truth and the oracle is fast, since it solves `draws` times a
    sample and step. Tune `sigma`; more `draws` give a steadier gradient.

    Args:
        sigma: The noise's deviation, as a share of the true values' deviation.
        draws: Noisy predictions to solve for each sample and step.
        multiplicative: Multiply by log-normal noise of deviation `sigma` instead, which keeps
            signs. Use it with the `positive` head where costs must be positive.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(PerturbedOptimizer(sigma=0.5), data, max_epochs=1)
    """

    def __init__(
        self, sigma: float = 1.0, draws: int = 10, multiplicative: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(sigma=sigma, draws=draws)
        self.sigma, self.draws, self.multiplicative = sigma, draws, multiplicative

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        noise = self.sigma, self.draws, self.multiplicative
        return named.perturbed_optimizer(predicted, self.context(batch), *noise)
