"""Cone-aligned vector estimation."""

from typing import Any

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import InputError
from pno_lightning.losses.solver_free import cave, require_cave_settings
from pno_lightning.methods.gradient import GradientMethod


class CaVE(GradientMethod):
    """Turns a network's predictions towards those for which the true optimum is optimal.

    After Tang and Khalil, "CaVE: A Cone-Aligned Approach for Fast Predict-then-optimize with Binary
    Linear Programs" (2024). A step projects on a cone and solves nothing, so choose it where a 0/1
    program is hard and its relaxation is tight, as in tours, and in routing without
    `single_stops`. It does poorly on knapsacks, whose rows are seldom tight at an optimum.
    Predictions keep no scale: use them to decide, and not as forecasts.
    Tune `inner` and `learning_rate`.

    Args:
        exact: Project on the cone. Without it, a step only pulls towards the cone's middle.
        inner: The share by which the target moves towards that middle.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticShortestPath(train_samples=32, val_samples=8)
        >>> method = pno.fit(CaVE(), data, max_epochs=1)
    """

    may_refuse = True

    def __init__(self, exact: bool = True, inner: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_cave_settings(exact, inner)
        if self.neighbours:
            raise InputError("CaVE needs a vertex, and neighbours gives a mean: leave it out.")
        self.exact, self.inner = exact, inner

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        given = batch.true, self.oracle, batch.solution
        return cave(predicted, *given, self.exact, self.inner, known=batch.known)
