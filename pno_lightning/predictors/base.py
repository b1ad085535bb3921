"""The interface of a predictor."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from pno_lightning.predictors.task import Task
from pno_lightning.spec import Configurable


class Predictor(nn.Module, Configurable):
    """A network whose sizes follow from the data.

    The constructor takes settings only. A subclass makes its layers in `build`, and maps
    standardised features to outputs in `predict`.
    """

    itemwise = True  # whether an output depends on its own item, or edge, alone
    task: Task
    mean: Tensor
    deviation: Tensor

    def build(self, task: Task, outputs: int) -> None:
        """Make the layers, with `outputs` numbers for each label."""
        raise NotImplementedError

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        """`[B, items, *feature_shape]` to `[B, labels, outputs]`; `mask` marks the real items."""
        raise NotImplementedError

    def prepare(self, task: Task, outputs: int) -> None:
        self.task = task
        shape = task.feature_shape if task.scaling == "each" else []
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))
        self._values = task.problem.width(task.predicted[0]) if task.pairing == "shared" else None
        self.build(task, outputs * (self._values or 1))

    def fit_statistics(self, features: Tensor) -> None:
        """Learn the scaling from the training items, `[items, *feature_shape]`."""
        if self.task.scaling != "none":
            across = 0 if self.task.scaling == "each" else None
            deviation, mean = torch.std_mean(features, dim=across, correction=0)
            self.mean.copy_(mean)
            self.deviation.copy_(torch.where(deviation > 0, deviation, 1.0))

    def start_training(self, pool: Tensor, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Before each fit, see the training samples: their indices into `pool`, and labels."""

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        if self.task.scaling != "none":
            features = (features - self.mean).div_(self.deviation)
        outputs = self.predict(features.to(self.mean.dtype), self.task.item_mask(mask))
        return outputs.reshape(len(outputs), self._values, -1) if self._values else outputs


class Wrapped(Predictor):
    """Any ready-made module as a predictor."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def build(self, task: Task, outputs: int) -> None:
        pass

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        outputs = self.module(features)
        return outputs[..., None] if outputs.dim() == 2 else outputs
