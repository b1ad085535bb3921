"""Blackbox differentiation."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class Blackbox(CachingMethod):
    """Trains a network by comparing its decision with the one for a slightly truer prediction.

    It follows Vlastelica et al., "Differentiation of Blackbox Combinatorial Solvers" (2020). Choose
    it for a solver of your own with no formulation; it solves twice a sample and step. Tune `step`:
    if it is too small, the two decisions are the same and nothing is learned.

    Args:
        step: How many times the true values are added to the prediction, to find a better decision.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(Blackbox(step=1.0), data, max_epochs=1)
    """

    def __init__(self, step: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(step=step)
        self.step = step

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.blackbox(predicted, self.context(batch), self.step)
