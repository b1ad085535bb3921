"""The loss by adjacent vertex alignment."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_not_negative
from pno_lightning.losses.solver_free import lava
from pno_lightning.methods.gradient import GradientMethod


class LAVA(GradientMethod):
    """Trains a network to rank the relaxation's true optimum above the vertices next to it.

    After Berden et al., "Solver-Free Decision-Focused Learning for Linear Optimization Problems"
    (2025). Each sample's neighbours are found once, and no later step solves anything. Choose it
    for linear programs, or where the relaxation is tight. Tune `margin` and `learning_rate`.

    Args:
        margin: By how much the optimum should win, as a share of the true values' deviation
            times the size of a decision's entries.
        pivots: How many more bases of a degenerate optimum are searched for neighbours.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticShortestPath(train_samples=32, val_samples=8)
        >>> method = pno.fit(LAVA(), data, max_epochs=1)
    """

    may_refuse = True
    _unit = 1.0

    def __init__(self, margin: float = 0.1, pivots: int = 200, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_not_negative(margin=margin, pivots=pivots)
        self.margin, self.pivots = margin, pivots

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._unit = self.deviation * self.data.solved("train").decision_size()

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        margin = self.margin * self._unit
        return lava(predicted, batch.true, self.oracle, margin, self.pivots, known=batch.known)
