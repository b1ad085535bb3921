"""Implicit maximum likelihood estimation."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class IMLE(CachingMethod):
    """Trains like `Blackbox`, but averages over noisy predictions for a smoother gradient.

    The noise is Sum-of-Gamma, after Niepert, Minervini and Franceschi, "Implicit MLE:
    Backpropagating Through Discrete Exponential Family Distributions" (2021). Choose it where
    `Blackbox` stalls and the oracle is fast: it solves 2 × `draws` times a sample and step. Tune
    `step`, then `sigma`.

    Args:
        step: How many times the true values are added to the prediction, to find a better decision.
        sigma: The noise's scale, as a share of the true values' deviation.
        draws: Noisy predictions to solve for each sample and step.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(IMLE(draws=4), data, max_epochs=1)
    """

    def __init__(
        self, step: float = 1.0, sigma: float = 1.0, draws: int = 10, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(step=step, sigma=sigma, draws=draws)
        self.step, self.sigma, self.draws = step, sigma, draws

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.imle(predicted, self.context(batch), self.step, self.sigma, self.draws)
