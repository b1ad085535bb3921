"""The quadratic programming task loss."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import named
from pno_lightning.methods.gradient import GradientMethod


class QPTL(GradientMethod):
    """Trains a network on the true value of a smoothed decision, which has an exact gradient.

    The decision is the optimum of the problem's linear relaxation under the penalty γ‖x‖², after
    Wilder, Dilkina and Tambe, "Melding the Data-Decisions Pipeline" (2019). Choose it where the
    relaxation is tight, as for matchings, paths and linear programs. Tune `gamma`: a larger one
    gives a smoother loss, further from the real decisions.

    Args:
        gamma: γ in the first epoch, counted in `gamma_unit`.
        final_gamma: If given, γ moves geometrically to this by the last epoch.
        gamma_unit: Leave it out, and `gamma` suits data in any unit: it then counts in standard
            deviations of the true values, divided by the typical size of a decision's nonzero
            entries. A variable with no predicted cost, such as a total, gets only a small share.
            Give 1 to count γ in the values' own unit on every variable, as the papers do.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(QPTL(gamma=0.5), data, max_epochs=1)
    """

    uses_gamma = True

    def __init__(
        self,
        gamma: float = 1.0,
        final_gamma: float | None = None,
        gamma_unit: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_positive(gamma=gamma, final_gamma=final_gamma, gamma_unit=gamma_unit)
        self.gamma, self.final_gamma, self.gamma_unit = gamma, final_gamma, gamma_unit

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        gamma = self.annealed(self.gamma, self.final_gamma)
        return named.qptl(predicted, self.context(batch), gamma, self.gamma_unit)

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self.log_figure("train/gamma", self.annealed(self.gamma, self.final_gamma))
