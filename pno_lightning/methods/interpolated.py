"""Methods that make up a gradient for the decision from one or two solves."""

from typing import Any, get_args

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_choice, require_positive
from pno_lightning.losses import blackbox, identity, perturbation_gradient
from pno_lightning.losses.surrogates import Projection
from pno_lightning.methods.caching import CachingMethod


class Blackbox(CachingMethod):
    """Moves the decision towards the one for a prediction that is nearer the truth.

    Args:
        step: How many times the true values are added to the prediction for that one.
    """

    def __init__(self, step: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(step=step)
        self.step = step

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return blackbox(predicted, batch.true, self.oracle, self.step, **batch.known)


class Identity(CachingMethod):
    """Takes the solver for the identity in the backward pass, after a projection.

    Args:
        projection: What the gradient ignores: the predictions' `norm`, their `mean`, `both`
            or `none`.
    """

    def __init__(self, projection: Projection = "norm", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_choice("projection", projection, get_args(Projection))
        self.projection = projection

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return identity(predicted, batch.true, self.oracle, self.projection, **batch.known)


class PerturbationGradient(CachingMethod):
    """Trains on a finite difference of the optimal value, in the direction of the true values.

    Args:
        step: The difference's width, in multiples of the true values.
        central: Step both ways, rather than backward only.
    """

    def __init__(self, step: float = 0.5, central: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(step=step)
        self.step, self.central = step, central

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        settings = self.step, self.central
        return perturbation_gradient(predicted, batch.true, self.oracle, *settings, **batch.known)
