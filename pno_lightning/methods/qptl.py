"""The quadratic programming task loss."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_positive
from pno_lightning.losses import qptl
from pno_lightning.methods.gradient import GradientMethod


class QPTL(GradientMethod):
    """Trains through the problem's relaxation, smoothed by the penalty γ‖x‖².

    Args:
        gamma: γ in the first epoch.
        final_gamma: If given, γ moves geometrically to this by the last epoch.
    """

    def __init__(self, gamma: float = 1.0, final_gamma: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(gamma=gamma, final_gamma=final_gamma)
        self.gamma, self.final_gamma = gamma, final_gamma

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        gamma = self.annealed(self.gamma, self.final_gamma)
        return qptl(predicted, batch.true, self.oracle, gamma, **batch.known)

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self.log_figure("train/gamma", self.annealed(self.gamma, self.final_gamma))
