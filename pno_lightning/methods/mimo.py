"""Multiple inputs, multiple outputs: predicting a problem-sample's items together."""

import inspect
from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import InputError, require_choice
from pno_lightning.methods.caching import CachingMethod
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.methods.qptl import QPTL
from pno_lightning.methods.spo_plus import SPOPlus
from pno_lightning.methods.two_stage import TwoStage
from pno_lightning.predictors import DeepSets, Head, Task

TRAINED_AS: dict[str, type[GradientMethod]] = {"ml": TwoStage, "spo_plus": SPOPlus, "qptl": QPTL}


class MIMODeepSets(TwoStage, SPOPlus, QPTL):
    """A Deep Sets network, trained as one of the three methods and with that one's settings.

    Args:
        loss: Whose loss to train on.
        hidden: The width of each permutation-equivariant layer.
        dropout: The share of hidden units dropped in training.
    """

    def __init__(
        self,
        loss: Literal["ml", "spo_plus", "qptl"] = "spo_plus",
        hidden: Sequence[int] = (200,),
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(predictor=DeepSets(hidden, dropout), **kwargs)
        require_choice("loss", loss, TRAINED_AS)
        self.trained_as = TRAINED_AS[loss]
        self.predicts_constraints = self.trained_as.predicts_constraints
        for other in {TwoStage, SPOPlus, CachingMethod, QPTL} - {*self.trained_as.__mro__}:
            for name, setting in inspect.signature(other).parameters.items():
                if name in kwargs and kwargs[name] != setting.default:
                    raise InputError(f"{name} has no effect under the loss {loss!r}: leave it out.")

    def make_head(self, task: Task) -> Head:
        return self.trained_as.make_head(self, task)

    def training_loss(self, batch: Batch) -> Tensor:
        return self.trained_as.training_loss(self, batch)

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return self.trained_as.loss(self, predicted, batch)
