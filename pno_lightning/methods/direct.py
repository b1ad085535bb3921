"""Methods that fit themselves to all the training data at once, with no optimiser."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import ProblemData
from pno_lightning.errors import NotApplicableError, renumbering
from pno_lightning.methods.base import Method
from pno_lightning.predictors import Task


class DirectMethod(Method):
    """A subclass sets `steps_per_epoch`, and defines `fit_step`. It runs in float64 on the CPU."""

    predicts_constraints = True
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
        if task.pairing != "none":
            raise NotApplicableError(
                f"{type(self).__name__} predicts each item from its own features, so it can't "
                f"take the pairing {task.pairing!r}. Use a gradient method."
            )

    def rows(self, features: Tensor) -> np.ndarray:
        """`[B, items, features]` in float64."""
        self.check_features(features)
        return features.detach().cpu().double().reshape(*features.shape[:2], -1).numpy()

    def training_arrays(self, data: ProblemData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All training features, their labels, and which items are real."""
        samples = data.samples("train")
        pool, items = samples.pooled()
        labels = samples.labels_of(torch.arange(len(samples))).double().numpy()
        mask = self.task.label_mask(samples.known.get("mask"))
        real = np.ones(labels.shape, bool) if mask is None else mask.numpy()
        return self.rows(pool[items]), labels, real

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
