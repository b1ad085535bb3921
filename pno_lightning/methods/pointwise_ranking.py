"""Learning to rank decisions, one at a time."""

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class PointwiseRanking(CachingMethod):
    """Trains a network to predict the objective of each decision in a pool, by squared error.

    It follows Mandi et al., "Decision-Focused Learning: Through the Lens of Learning to Rank"
    (2022). Choose it where the predictions must keep the values' scale. It has nothing to tune but
    `learning_rate`; lower `solve_ratio` where solving is slow.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(PointwiseRanking(), data, max_epochs=1)
    """

    ranks_a_pool = True

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.pointwise_ranking(predicted, self.context(batch))
