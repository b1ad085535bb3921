"""Smart predict-then-optimize."""

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.losses import spo_plus
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.predictors import SigmoidHead


class SPOPlus(GradientMethod):
    """Trains on SPO+, a convex upper bound on regret, at one solve a sample and step."""

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        if isinstance(self.head, SigmoidHead):
            # SPO+ compares predictions with labels, so both must be on the head's scale.
            true = self.task.combine(batch.labels.sigmoid())
            return spo_plus(predicted, true, self.oracle, **batch.known)
        return spo_plus(predicted, batch.true, self.oracle, batch.solution, **batch.known)
