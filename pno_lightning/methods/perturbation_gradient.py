"""The perturbation gradient loss."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod


class PerturbationGradient(CachingMethod):
    """Trains a network on a finite-difference estimate of its decision's true value.

    It follows Huang and Gupta, "Decision-Focused Learning with Directional Gradients" (2024).
    Choose it where the predictor is too simple to fit the truth; it solves twice a sample and step.
    The loss is not convex, so `pretrain_epochs` can help. Tune `step`: a smaller one is nearer to
    regret, and harder to descend.

    Args:
        step: The difference's width, in multiples of the true values.
        central: Step both ways, rather than backward only.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(PerturbationGradient(), data, max_epochs=1)
    """

    def __init__(self, step: float = 0.5, central: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(step=step)
        self.step, self.central = step, central

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.perturbation_gradient(predicted, self.context(batch), self.step, self.central)
