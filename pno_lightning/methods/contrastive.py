"""Noise-contrastive estimation."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class Contrastive(CachingMethod):
    """Trains a network to make the true optimum seem better than the other decisions in a pool.

    It follows Mulamba et al., "Contrastive Losses and Solution Caching for Predict-and-Optimize"
    (2021). Choose it to compare with the literature; `ListwiseRanking` is usually steadier. Try
    `hardest`, and lower `solve_ratio` where solving is slow.

    Args:
        hardest: Compare the optimum with the pool's seemingly best decision, not with its mean.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(Contrastive(hardest=True), data, max_epochs=1)
    """

    ranks_a_pool = True

    def __init__(self, *, hardest: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hardest = hardest

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.contrastive(predicted, self.context(batch), self.hardest)
