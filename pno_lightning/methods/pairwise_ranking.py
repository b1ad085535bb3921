"""Learning to rank decisions in pairs."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_not_negative
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class PairwiseRanking(CachingMethod):
    """Trains a network to rank the truly best decision of a pool above each of the others.

    It follows Mandi et al., "Decision-Focused Learning: Through the Lens of Learning to Rank"
    (2022). Choose it, with a low `solve_ratio`, where solving is slow. Tune `margin`, to which it
    is sensitive.

    Args:
        margin: By how much the best should win, as a share of the true values' deviation.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(PairwiseRanking(margin=2.0), data, max_epochs=1)
    """

    ranks_a_pool = True

    def __init__(self, margin: float = 5.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_not_negative(margin=margin)
        self.margin = margin

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.pairwise_ranking(predicted, self.context(batch), self.margin)
