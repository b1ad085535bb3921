"""The perturbed Fenchel-Young loss."""

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.losses import named
from pno_lightning.methods.perturbed_optimizer import PerturbedOptimizer


class FenchelYoung(PerturbedOptimizer):
    """Trains a network to imitate decisions: the optimal ones, or those that were observed.

    It moves the mean decision for noisy copies of the prediction towards the given one, after
    Berthet et al., "Learning with Differentiable Perturbed Optimizers" (2020). Choose it when you
    have past decisions but no true values, and give them to `Arrays` as `decisions`. Tune `sigma`
    and `learning_rate`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(FenchelYoung(), data, max_epochs=1)
    """

    needs_truth = False

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        noise = self.sigma, self.draws, self.multiplicative
        return named.fenchel_young(predicted, self.context(batch), *noise)
