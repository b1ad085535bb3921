"""Matching cora's papers, with quotas on their fields."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pno_lightning.data.datasets.citations import _unpickled
from pno_lightning.data.datasets.cora import SIDE, CoraMatching
from pno_lightning.data.datasets.downloads import fetched
from pno_lightning.data.samples import Samples
from pno_lightning.predictors import Task
from pno_lightning.problems.diverse_matching import DiverseMatching


class CoraDiverseMatching(CoraMatching):
    """`CoraMatching`, with a least share of the matches within one of seven fields, and across.

    Args:
        within: The least share of the matched pairs whose papers are in one field.
        across: The least share whose papers are not.

    Example:
        >>> data = CoraDiverseMatching(within=0.5, across=0.5)
    """

    def __init__(self, within: float = 0.25, across: float = 0.25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problem = DiverseMatching(SIDE, SIDE, within, across)

    def load(self) -> tuple[Task, dict[str, Samples]]:
        (task, splits), fields = super().load(), torch.from_numpy(load_fields())
        for samples in splits.values():
            own = fields[samples.items]
            same = own[:, :SIDE, None] == own[:, None, SIDE:]
            samples.known["same_field"] = same.flatten(1).float()
        return replace(task, problem=self.problem), splits


def load_fields() -> np.ndarray:
    """The number of each paper's field, in the order of `load_cora`."""
    first, last = (_unpickled(part).argmax(axis=1) for part in ("ally", "ty"))
    fields = np.concatenate([first, last])
    fields[np.loadtxt(fetched("Cora/raw/ind.cora.test.index"), int)] = last
    return fields
