"""Learning to rank a whole pool of decisions."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class ListwiseRanking(CachingMethod):
    """Trains a network to rank all the decisions of a pool as the true values do.

    It matches the softmax of their predicted objectives to that of the true ones, after Mandi et
    al., "Decision-Focused Learning: Through the Lens of Learning to Rank" (2022). Choose it, with a
    low `solve_ratio`, where solving is slow. Tune `temperature`: a lower one attends to the best
    decisions alone.

    Args:
        temperature: The softmax's temperature, as a share of the true values' deviation.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(ListwiseRanking(solve_ratio=0.1), data, max_epochs=1)
    """

    ranks_a_pool = True

    def __init__(self, temperature: float = 3.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(temperature=temperature)
        self.temperature = temperature

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.listwise_ranking(predicted, self.context(batch), self.temperature)
