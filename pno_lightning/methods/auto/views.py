"""The features as a candidate sees them."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.predictors import Task

View = Literal["raw", "scaled", "context"]
MAX_TABULAR = 2000  # features an item


def is_tabular(task: Task) -> bool:
    """Whether each label has one row of features, as linear models and trees need."""
    return task.pairing in ("none", "shared") and math.prod(task.feature_shape) <= MAX_TABULAR


def view_statistics(task: Task, samples: Samples) -> dict[str, np.ndarray]:
    """Each feature's scaling, which of them are amounts that differ between a sample's items, and
    the number of items where each has an identity in the problem."""
    if not is_tabular(task):
        return {}
    rows = samples.item_features(task)
    rows = rows.reshape(len(rows), -1)
    deviation, mean = torch.std_mean(rows.float(), dim=0, correction=0)
    low, high = rows.amin(dim=0), rows.amax(dim=0)
    some = samples.features_of(torch.arange(min(len(samples), 64)))
    some = some.reshape(*some.shape[:2], -1)
    amounts = ((rows != low) & (rows != high)).any(dim=0) & (some != some[:, :1]).any(1).any(0)
    # Elsewhere an item's place is only that of its row, which may have been sorted by outcome.
    is_placed = task.layout.has_items and task.problem.size is not None
    return {
        "mean": mean.numpy(),
        "deviation": torch.where(low < high, deviation, math.inf).numpy(),
        "amounts": amounts.nonzero()[:, 0].numpy(),
        "places": np.array(some.shape[1] * is_placed),
    }


@dataclass
class Views:
    """`scaled` standardises. `context` adds each amount less its sample's mean, and the place."""

    task: Task
    statistics: dict[str, np.ndarray]

    def task_for(self, view: View) -> Task:
        if view == "raw":
            return replace(self.task)
        width = len(self.statistics["mean"])
        if view == "context":
            width += len(self.statistics["amounts"]) + bool(self.statistics["places"])
        return replace(self.task, feature_shape=[width], scaling="each")

    @property
    def has_context(self) -> bool:
        statistics = self.statistics
        return bool(statistics and (len(statistics["amounts"]) or statistics["places"]))

    def of(self, view: View, features: Tensor, mask: Tensor | None) -> Tensor:
        features, statistics = self.task.checked(features).cpu(), self.statistics
        if view == "raw":
            return features
        rows = features.reshape(*features.shape[:2], -1).float().numpy()
        rows = (rows - statistics["mean"]) / statistics["deviation"]
        if view == "scaled":
            return torch.from_numpy(rows)
        marked = self.task.item_mask(mask)
        real = np.ones(rows.shape[:2], bool) if marked is None else marked.cpu().numpy()
        amounts = rows[..., statistics["amounts"]]
        total = (amounts * real[..., None]).sum(axis=1, keepdims=True, dtype=float)
        parts = [rows, amounts - total / real.sum(axis=1).clip(min=1)[:, None, None]]
        if statistics["places"]:
            places = np.arange(rows.shape[1]) / statistics["places"] * 4 - 2
            parts.append(np.broadcast_to(places[:, None], (*rows.shape[:2], 1)))
        return torch.from_numpy(np.concatenate(parts, axis=2, dtype=np.float32))
