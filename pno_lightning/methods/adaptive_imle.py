"""Implicit maximum likelihood estimation that sets its own step."""

from typing import Any

from torch import Tensor

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data import Batch
from pno_lightning.errors import InputError, require_positive
from pno_lightning.losses import named
from pno_lightning.losses.adaptive import adaptive_imle
from pno_lightning.methods.imle import IMLE

MEMORY = 0.9  # of the running share of nonzero entries


class AdaptiveIMLE(IMLE):
    """Trains like `IMLE`, with a step that follows the predictions' size and adapts as it goes.

    After Minervini, Franceschi and Niepert, "Adaptive Perturbation-Based Gradient Estimation for
    Discrete Latent Variable Models" (2023). The step starts at `step` times the predictions' norm
    over the true values'. It grows while too few of the gradient's entries are nonzero, and else
    shrinks. Choose it to spare the search for `IMLE`'s `step`, and tune `sigma`.

    Args:
        target: The share of nonzero entries to aim at. At 1, as in PyEPO, the step hardly ever
            shrinks.
        rate: By how much the step changes after each batch.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(AdaptiveIMLE(draws=4), data, max_epochs=1)
    """

    def __init__(self, *, target: float = 0.5, rate: float = 1e-3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(rate=rate)
        if not 0 < target <= 1:
            raise InputError(f"target must be above 0 and at most 1, not {target}.")
        self.target, self.rate = target, rate
        self.adapted = {"change": 0.0, "nonzero": 1.0}
        self._nonzero: float | None = None  # in this process's latest gradient

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        named.refuse_too_many("draws", self.draws, predicted)
        if predicted.requires_grad and batch.weight[0] > 0:
            predicted.register_hook(self._count_nonzero)
        step = max(self.step + self.adapted["change"], self.rate)
        settings = step, self.sigma * self.deviation, self.draws
        return adaptive_imle(predicted, batch.true, self.oracle, *settings, known=batch.known)

    def _count_nonzero(self, gradient: Tensor) -> None:
        self._nonzero = (gradient != 0).float().mean().item()

    def on_after_backward(self) -> None:
        """Adapt the step. At the batch's end, its checkpoint would already have been saved."""
        shares = [share for share in self.ranks.gather(self._nonzero) if share is not None]
        self._nonzero = None
        if shares:
            nonzero = MEMORY * self.adapted["nonzero"] + (1 - MEMORY) * sum(shares) / len(shares)
            change = self.adapted["change"] + (self.rate if nonzero < self.target else -self.rate)
            self.adapted = {"change": max(change, -self.step), "nonzero": nonzero}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[checkpoints.KEY]["adapted"] = self.adapted

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.adapted = checkpoint[checkpoints.KEY].get("adapted", self.adapted)
