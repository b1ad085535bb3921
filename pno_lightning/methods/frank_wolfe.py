"""Methods that smooth a decision over the hull of the problem's solutions."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses.hull import frank_wolfe, frank_wolfe_fenchel_young
from pno_lightning.methods.qptl import QPTL


class FrankWolfe(QPTL):
    """Trains like `QPTL`, but smooths over mixtures of real solutions, found by the oracle alone.

    After Dalle et al., "Learning with Combinatorial Optimization Layers" (2022). Choose it where
    the relaxation is loose or there is no formulation. It solves up to `steps` times a sample and
    step, and fewer times for a small `gamma`. Tune `gamma`.

    Args:
        steps: The most solves for each sample and step.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(FrankWolfe(), data, max_epochs=1)
    """

    may_refuse = True

    def __init__(self, *, steps: int = 20, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(steps=steps)
        self.steps = steps

    def smoothing(self, batch: Batch) -> float:
        """This epoch's γ, in the values' own unit."""
        unit = self.gamma_unit or self.context(batch).gamma_unit
        return self.annealed(self.gamma, self.final_gamma) * unit

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        given = batch.true, self.oracle, self.smoothing(batch)
        return frank_wolfe(predicted, *given, self.steps, known=batch.known)


class FrankWolfeFenchelYoung(FrankWolfe):
    """Moves the smoothed decision of `FrankWolfe` towards the true optimum, on a convex loss.

    The loss is from Blondel, Martins and Niculae, "Learning with Fenchel-Young Losses" (2020).
    Choose it where `FrankWolfe` stalls, since a convex loss has no flat stretches away from its
    minimum. Tune `gamma` and `learning_rate`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(FrankWolfeFenchelYoung(), data, max_epochs=1)
    """

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        given = batch.true, self.oracle, self.smoothing(batch), batch.solution
        return frank_wolfe_fenchel_young(predicted, *given, self.steps, known=batch.known)
