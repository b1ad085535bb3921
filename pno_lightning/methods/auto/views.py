"""The features as a candidate sees them."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.predictors import Task

View = Literal["raw", "scaled", "context", "indicators"]
MAX_TABULAR = 2000  # features an item
MAX_INDICATORS = 100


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
    """Each view adds to the one before it.

    `scaled` standardises. `context` adds each amount less its mean in the sample, and where items
    have places, the place and the step in each amount to the next. `indicators` has one a place.
    """

    task: Task
    statistics: dict[str, np.ndarray]

    def task_for(self, view: View) -> Task:
        if view == "raw":
            return replace(self.task)
        rows = torch.zeros(1, 1, *self.task.feature_shape)
        width = self.of(view, rows, None).shape[2]
        return replace(self.task, feature_shape=[width], scaling="each")

    def of(self, view: View, features: Tensor, mask: Tensor | None) -> Tensor:
        features, statistics = self.task.checked(features).cpu(), self.statistics
        if view == "raw":
            return features
        rows = features.reshape(*features.shape[:2], -1).float().numpy()
        parts = [(rows - statistics["mean"]) / statistics["deviation"]]
        if view != "scaled":
            parts += self._context(parts[0][..., statistics["amounts"]], mask)
        if view == "indicators" and (places := int(statistics["places"])) <= MAX_INDICATORS:
            parts.append(np.eye(rows.shape[1], places))
        parts = [np.broadcast_to(part, (*rows.shape[:2], part.shape[-1])) for part in parts]
        return torch.from_numpy(np.concatenate(parts, axis=2, dtype=np.float32))

    def _context(self, amounts: np.ndarray, mask: Tensor | None) -> list[np.ndarray]:
        marked = self.task.item_mask(mask)
        real = np.ones(amounts.shape[:2], bool) if marked is None else marked.cpu().numpy()
        total = (amounts * real[..., None]).sum(axis=1, keepdims=True, dtype=float)
        centred = (amounts - total / real.sum(axis=1).clip(min=1)[:, None, None]) * real[..., None]
        if not self.statistics["places"]:
            return [centred]
        places = np.arange(amounts.shape[1]) / self.statistics["places"] * 4 - 2
        return [centred, np.diff(centred, axis=1, append=centred[:, -1:]), places[:, None]]
