"""Methods that smooth the oracle with noise."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import fenchel_young, imle, perturbed_optimizer
from pno_lightning.methods.caching import CachingMethod


class PerturbedOptimizer(CachingMethod):
    """Trains on the expected true value of the decisions for noisy predictions.

    Args:
        sigma: The noise's deviation, as a share of the true values' deviation.
        draws: Perturbations for each sample and step.
        multiplicative: Multiply by log-normal noise of deviation `sigma` instead, which keeps
            signs. Use it with the `positive` head where costs must be positive.
    """

    def __init__(
        self, sigma: float = 1.0, draws: int = 10, multiplicative: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(sigma=sigma, draws=draws)
        self.sigma, self.draws, self.multiplicative = sigma, draws, multiplicative

    @property
    def noise(self) -> tuple[float, int, bool]:
        return (
            self.sigma * (1 if self.multiplicative else self.spread),
            self.draws,
            self.multiplicative,
        )

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return perturbed_optimizer(predicted, batch.true, self.oracle, *self.noise, **batch.known)


class FenchelYoung(PerturbedOptimizer):
    """Trains the mean decision for noisy predictions to be the true optimum."""

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return fenchel_young(
            predicted, batch.true, self.oracle, batch.solution, *self.noise, **batch.known
        )


class IMLE(CachingMethod):
    """Implicit maximum likelihood: blackbox differentiation under Sum-of-Gamma noise.

    Args:
        step: How many times the true values are added to the prediction for the target.
        sigma: The noise's scale, as a share of the true values' deviation.
        draws: Perturbations for each sample and step.
    """

    def __init__(self, step: float = 1.0, sigma: float = 1.0, draws: int = 10, **kwargs: Any):
        super().__init__(**kwargs)
        require_positive(step=step, sigma=sigma, draws=draws)
        self.step, self.sigma, self.draws = step, sigma, draws

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        settings = self.step, self.sigma * self.spread, self.draws
        return imle(predicted, batch.true, self.oracle, *settings, **batch.known)
