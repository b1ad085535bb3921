"""Multiple inputs, multiple outputs: predicting a problem-sample's items together."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import InputError, require_choice, require_positive
from pno_lightning.losses import named
from pno_lightning.methods.caching import CachingMethod
from pno_lightning.predictors import DeepSets, Head, Task
from pno_lightning.predictors.heads import Criterion, Estimate, supervised_head

# The settings that each loss takes, with their defaults.
SETTINGS: dict[str, dict[str, Any]] = {
    "ml": {"criterion": "auto", "estimate": "expected"},
    "spo_plus": {"relaxed": False, "solve_ratio": 1.0, "pool_size": 4096},
    "qptl": {"gamma": 1.0, "final_gamma": None, "gamma_unit": None},
}


class MIMODeepSets(CachingMethod):
    """Predicts each item in the light of the others of its sample, with a `DeepSets` network.

    This is the multiple-input, multiple-output model, on the layers of Zaheer et al., "Deep Sets"
    (2017). Choose it where an item's worth depends on its rivals. It trains as `TwoStage`,
    `SPOPlus` or `QPTL` does: tune that method's settings, and `hidden`. For another loss, give any
    method `predictor=DeepSets()`.

    Args:
        loss: `ml` for prediction error, `spo_plus` or `qptl`.
        hidden: The width of each permutation-equivariant layer.
        dropout: The share of hidden units dropped in training.
        criterion: Under `ml`, as in `TwoStage`.
        estimate: Under `ml`, as in `TwoStage`.
        rebalance: Only `none`, since the network looks at whole samples.
        relaxed: Under `spo_plus`, as in `SPOPlus`.
        gamma: Under `qptl`, as in `QPTL`.
        final_gamma: Under `qptl`, as in `QPTL`.
        gamma_unit: Under `qptl`, as in `QPTL`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(MIMODeepSets("qptl", hidden=[16], gamma=0.5), data, max_epochs=1)
    """

    def __init__(
        self,
        loss: Literal["ml", "spo_plus", "qptl"] = "spo_plus",
        hidden: Sequence[int] = (200,),
        dropout: float = 0.0,
        *,
        criterion: Criterion = "auto",
        estimate: Estimate = "expected",
        rebalance: Literal["none"] = "none",
        relaxed: bool = False,
        gamma: float = 1.0,
        final_gamma: float | None = None,
        gamma_unit: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(predictor=DeepSets(hidden, dropout), **kwargs)
        require_choice("loss", loss, SETTINGS)
        require_positive(gamma=gamma, final_gamma=final_gamma, gamma_unit=gamma_unit)
        require_choice("rebalance", rebalance, ["none"])
        self.refuse_caching_of(relaxed)
        self.loss_name = loss
        self.predicts_constraints, self.uses_gamma = loss == "ml", loss == "qptl"
        self.criterion, self.estimate, self.relaxed = criterion, estimate, relaxed
        self.gamma, self.final_gamma, self.gamma_unit = gamma, final_gamma, gamma_unit
        for other in SETTINGS.keys() - {loss}:
            for name, default in SETTINGS[other].items():
                if getattr(self, name) != default:
                    raise InputError(f"{name} has no effect under the loss {loss!r}: leave it out.")

    def make_head(self, task: Task) -> Head:
        if self.loss_name != "ml":
            return super().make_head(task)
        return supervised_head(task, self.head_name, self.criterion, self.estimate)

    def training_loss(self, batch: Batch) -> Tensor:
        is_supervised = self.loss_name == "ml"
        return self.prediction_loss(batch) if is_supervised else super().training_loss(batch)

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        if self.loss_name == "spo_plus":
            return named.spo_plus(predicted, self.context_on_head_scale(batch), self.relaxed)
        gamma = self.annealed(self.gamma, self.final_gamma)
        return named.qptl(predicted, self.context(batch), gamma, self.gamma_unit)
