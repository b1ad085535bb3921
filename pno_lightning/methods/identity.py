"""Identity with projection."""

from typing import Any, get_args

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_choice
from pno_lightning.losses import named
from pno_lightning.losses.surrogates import Projection
from pno_lightning.methods.caching import CachingMethod


class Identity(CachingMethod):
    """Trains a network to point its prediction the way of the true values, ignoring the solver.

    The backward pass takes the solver for the identity, after Sahoo et al., "Backpropagation
    through Combinatorial Algorithms: Identity with Projection Works" (2023). It is the cheapest
    decision loss, but is blind to the constraints. Choose the `projection` that leaves your
    problem's decisions as they are: `norm` suits any linear objective, and `mean` a fixed number of
    picks.

    Args:
        projection: What the gradient ignores: the predictions' `norm`, their `mean`, `both` or
            `none`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(Identity(), data, max_epochs=1)
    """

    def __init__(self, projection: Projection = "norm", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_choice("projection", projection, get_args(Projection))
        self.projection = projection

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return named.identity(predicted, self.context(batch), self.projection)
