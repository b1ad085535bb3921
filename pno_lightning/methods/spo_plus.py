"""Smart predict-then-optimize."""

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.losses import spo_plus
from pno_lightning.methods.gradient import GradientMethod


class SPOPlus(GradientMethod):
    """Trains on SPO+, a convex upper bound on regret, at one solve a sample and step."""

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return spo_plus(predicted, batch.true, self.oracle, batch.solution, **batch.known)
