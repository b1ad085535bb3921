"""Smart predict-then-optimize."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import InputError
from pno_lightning.losses import spo_plus
from pno_lightning.methods.caching import CachingMethod
from pno_lightning.predictors import SigmoidHead


class SPOPlus(CachingMethod):
    """Trains on SPO+, a convex upper bound on regret, at one solve a sample and step.

    Args:
        relaxed: Train on the linear relaxation, which is cheaper where the problem is hard.
    """

    def __init__(self, *, relaxed: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if relaxed and self.solve_ratio < 1:
            raise InputError("relaxed solves are not cached: leave out relaxed or solve_ratio.")
        self.relaxed = relaxed

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        true, solution = batch.true, None if self.relaxed else batch.solution
        if isinstance(self.head, SigmoidHead):
            # SPO+ compares predictions with labels, so both must be on the head's scale.
            true, solution = self.task.combine(batch.labels.sigmoid()), None
        return spo_plus(predicted, true, self.oracle, solution, self.relaxed, **batch.known)
