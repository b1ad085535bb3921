"""Smart predict-then-optimize."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class SPOPlus(CachingMethod):
    """Trains a network to make good decisions, through a convex upper bound on regret.

    This is the SPO+ loss of Elmachtoub and Grigas, "Smart 'Predict, then Optimize'" (2022). Try it
    first wherever the objective is predicted: it costs one solve a sample and step, and has nothing
    to tune but `learning_rate`. Where solving is slow, set `relaxed` or lower `solve_ratio`.

    Args:
        relaxed: Train on the linear relaxation, which is cheaper where the problem is hard.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(SPOPlus(), data, max_epochs=1)
    """

    def __init__(self, *, relaxed: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.refuse_caching_of(relaxed)
        self.relaxed = relaxed

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.spo_plus(predicted, self.context_on_head_scale(batch), self.relaxed)
