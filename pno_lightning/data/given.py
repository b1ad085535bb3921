"""Data whose samples have been loaded and split already, by whoever hands them over."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.samples import Samples
from pno_lightning.predictors import Task


class GivenData(ProblemData):
    """One fold of a cross-validation or a backtest.

    Args:
        task: What is predicted.
        splits: The samples of each split.
        ordered: Whether each split's samples are in time's order.
    """

    def __init__(
        self, task: Task, splits: dict[str, Samples], ordered: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._describe_as(GivenData, {"task": None, "splits": None})  # its source tells more
        self._given, self.ordered = (task, splits), ordered

    def load(self) -> tuple[Task, dict[str, Samples]]:
        return self._given

    def time_order(self, split: str) -> Tensor | None:
        return torch.arange(len(self.samples(split))) if self.ordered else None
