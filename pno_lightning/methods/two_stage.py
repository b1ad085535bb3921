"""Predict first, optimise afterwards: the papers' ML baseline."""

from typing import Any, get_args

from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.data.rebalancing import BalancedItems, Rebalance
from pno_lightning.errors import InputError, require_choice
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.predictors import Head, Task
from pno_lightning.predictors.heads import Criterion, Estimate, supervised_head


class TwoStage(GradientMethod):
    """Trains a network on prediction error alone, and calls the solver only to decide.

    This is the two-stage baseline of the decision-focused papers. It is enough where the network
    can learn the truth, and it predicts constraints too. Tune `learning_rate` and the predictor.

    Args:
        criterion: `auto` is binary cross-entropy for labels of 0 and 1, cross-entropy for other
            classes, and else squared error.
        estimate: What a classifier hands the solver. The expected value is the right input for a
            linear objective.
        rebalance: Make the training labels' classes equally frequent, by `up`-sampling,
            `down`-sampling or `smote`.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(TwoStage(), data, max_epochs=1)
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
            self._balanced = BalancedItems(self.data, self.rebalance)

    def make_head(self, task: Task) -> Head:
        return supervised_head(task, self.head_name, self.criterion, self.estimate)

    def training_loss(self, batch: Batch) -> Tensor:
        if self._balanced is None:
            return self.prediction_loss(batch)
        features, labels = self._balanced.share(batch.index, self.current_epoch)
        outputs = self.outputs(features, None)
        losses = self.head.prediction_loss(outputs, labels.to(batch.labels))
        return losses.view(len(batch.index), -1).mean(dim=1)
