"""Methods that fit themselves to all the training data at once, with no optimiser."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import Tensor

from pno_lightning.data import ProblemData, Samples
from pno_lightning.errors import InputError, NotApplicableError, renumbering
from pno_lightning.methods.base import Method
from pno_lightning.predictors import Task

AT_ONCE = 2**21  # numbers among the features


class DirectMethod(Method):
    """A subclass sets `steps_per_epoch`, and defines `fit_step`. It runs in float64 on the CPU."""

    predicts_constraints = True
    takes_shared_features = False
    steps_per_epoch: int

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.automatic_optimization = False
        self.fitted: dict[str, np.ndarray] = {}
        # DDP and Lightning's count of steps, and so its checkpoints, need something to optimise.
        self.anchor = torch.nn.Parameter(torch.zeros(()))

    def fit_step(self, step: int) -> None:
        raise NotImplementedError

    def build(self, task: Task) -> None:
        name, allowed = type(self).__name__, ["none", *["shared"] * self.takes_shared_features]
        if task.pairing not in allowed:
            raise NotApplicableError(
                f"{name} predicts each item from its own features, so it can't "
                f"take the pairing {task.pairing!r}. Use a gradient method."
            )

    def take_task(self, task: Task) -> None:
        if not task.has_truth:
            raise NotApplicableError(
                f"{type(self).__name__} needs true values, but the data has only observed "
                "decisions. Use FenchelYoung."
            )
        super().take_task(task)

    def configure_callbacks(self) -> list[Callback]:
        trainer = self.trainer
        if trainer.gradient_clip_val or trainer.accumulate_grad_batches != 1:
            raise NotApplicableError(
                f"{type(self).__name__} has no gradients to clip or accumulate: leave out "
                "gradient_clip_val and accumulate_grad_batches."
            )
        return super().configure_callbacks()

    def rows(self, features: Tensor) -> np.ndarray:
        """`[B, items, features]` in float64."""
        features = self.task.checked(features)
        return features.detach().cpu().double().reshape(*features.shape[:2], -1).numpy()

    def label_count(self, rows: np.ndarray) -> int:
        return rows.shape[1] if self.task.layout.has_items else sum(self.task.sizes())

    def unfitted_prediction(self, rows: np.ndarray) -> Tensor:
        """Lightning's sanity check asks for one before training. Anywhere else it is an error."""
        if self.attached_trainer is None or not self.trainer.sanity_checking:
            raise InputError(f"this {type(self).__name__} has not been fitted.")
        return torch.ones(len(rows), self.label_count(rows), dtype=torch.float64)

    def training_labels(self, data: ProblemData) -> tuple[np.ndarray, np.ndarray]:
        """All training labels, and which of them are real."""
        samples = data.samples("train")
        labels = samples.labels_of(torch.arange(len(samples))).double().numpy()
        mask = self.task.label_mask(samples.known.get("mask"))
        return labels, np.ones(labels.shape, bool) if mask is None else mask.numpy()

    def features_in_parts(
        self, samples: Samples, index: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The samples at `index` a few at a time, with their `rows`."""
        count = math.ceil(AT_ONCE / samples.features_of(torch.arange(1)).numel())
        for some in torch.from_numpy(index).split(count):
            yield some.numpy(), self.rows(samples.features_of(some))

    def training_arrays(self, data: ProblemData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All training features at once, their labels, and which items are real."""
        samples = data.samples("train")
        features = self.rows(samples.features_of(torch.arange(len(samples))))
        return features, *self.training_labels(data)

    def training_step(self, step: int, batch_idx: int) -> None:
        with self.ranks.failing_together(), renumbering(None, "the train split"):
            self.fit_step(batch_idx)
        self.manual_backward(0 * self.anchor)
        self.optimizers().step()  # type: ignore[union-attr]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.anchor])

    # The state is NumPy arrays, whose shapes depend on the data and which no precision may lower.
    def get_extra_state(self) -> dict[str, Tensor]:
        return {name: torch.tensor(array) for name, array in self.fitted.items()}

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self.fitted = {name: tensor.cpu().numpy().copy() for name, tensor in state.items()}
