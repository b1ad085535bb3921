"""Predict first, optimise afterwards: the papers' ML baseline."""

from typing import Any, Literal, get_args

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.data.rebalancing import BalancedItems, Rebalance
from pno_lightning.errors import InputError, require_choice
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.predictors import Head, LinearHead, SigmoidHead, SoftmaxHead, Task

Criterion = Literal["auto", "mse", "binary_cross_entropy", "cross_entropy"]
Estimate = Literal["expected", "likeliest"]


class TwoStage(GradientMethod):
    """Trains on prediction error alone, and calls the solver only to decide.

    Args:
        criterion: `auto` is binary cross-entropy for labels of 0 and 1, cross-entropy for other
            classes, and else squared error.
        estimate: What a classifier hands the solver. The expected value is the right input for a
            linear objective.
        rebalance: Make the training labels' classes equally frequent, by `up`-sampling,
            `down`-sampling or `smote`.
    """

    predicts_constraints = True

    def __init__(
        self,
        criterion: Criterion = "auto",
        estimate: Estimate = "expected",
        rebalance: Rebalance = "none",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_choice("criterion", criterion, get_args(Criterion))
        require_choice("estimate", estimate, get_args(Estimate))
        require_choice("rebalance", rebalance, get_args(Rebalance))
        if rebalance != "none" and not self.predictor.itemwise:
            raise InputError(
                f"rebalance trains on single items, but {type(self.predictor).__name__} "
                "looks at whole problem-samples."
            )
        self.criterion, self.estimate, self.rebalance = criterion, estimate, rebalance
        self._balanced: BalancedItems | None = None

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.rebalance != "none":
            if self.task.pairing == "shared":
                raise InputError(
                    "rebalance trains on single items, but these share their features."
                )
            self._balanced = BalancedItems(self.data, self.rebalance)

    def make_head(self, task: Task) -> Head:
        if self.head_name != "linear":
            raise InputError("two-stage training takes its head from `criterion`, not from `head`.")
        likeliest, auto = self.estimate == "likeliest", self.criterion == "auto"
        if self.criterion == "mse" or (auto and task.classes is None):
            if likeliest:
                raise InputError("estimate 'likeliest' needs a classifier, not squared error.")
            return LinearHead(task)
        if self.criterion == "binary_cross_entropy" or (auto and task.classes == [0, 1]):
            return SigmoidHead(task, likeliest)
        return SoftmaxHead(task, likeliest)

    def training_loss(self, batch: Batch) -> Tensor:
        if self._balanced is None:
            return self.prediction_loss(batch)
        features, labels = self._balanced.share(batch.index, self.current_epoch)
        outputs = self.outputs(features.to(batch.features), None)
        losses = self.head.prediction_loss(outputs, labels.to(batch.labels))
        return losses.view(len(batch.index), -1).mean(dim=1)
