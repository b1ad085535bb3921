"""The features as a candidate sees them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.predictors import Task

View = Literal["raw", "scaled", "context", "indicators", "shape", "shape and indicators"]
WITHOUT_INDICATORS: dict[View, View] = {"indicators": "context", "shape and indicators": "shape"}
MAX_TABULAR = 2000  # features an item
MAX_INDICATORS = 100
MAX_SHAPED = 30  # amounts, each of which adds eight features
NEIGHBOURHOODS = 1.5, 4.0  # in places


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
    """Decisions depend on how a sample's items compare, so most views set each beside the others.

    `scaled` standardises. `context` adds each amount less its mean in the sample, and where items
    have places, the place and the step in each amount to the next. `shape` does that with the
    amounts' spikes damped, and adds their rank, their distance from the largest, and how far they
    stand out from their neighbours. Indicators are a column for each place.
    """

    task: Task
    statistics: dict[str, np.ndarray]

    def task_for(self, view: View) -> Task:
        if view == "raw":
            return replace(self.task)
        rows = torch.zeros(1, 1, *self.task.feature_shape)
        width = self.of(view, rows, None).shape[2]
        # Standardising again would blow up the indicators and the small differences.
        is_shaped = self.task.layout.has_items and view == "shape and indicators"
        return replace(self.task, feature_shape=[width], scaling="none" if is_shaped else "each")

    def of(self, view: View, features: Tensor, mask: Tensor | None) -> Tensor:
        return self.each_of([view], features, mask)[view]

    def each_of(
        self, views: Iterable[View], features: Tensor, mask: Tensor | None
    ) -> dict[View, Tensor]:
        """Several views, which share their work."""
        features, statistics = self.task.checked(features).cpu(), self.statistics
        if not statistics:
            return {"raw": features}
        rows = features.reshape(*features.shape[:2], -1).float().numpy()
        scaled = (rows - statistics["mean"]) / statistics["deviation"]
        marked = self.task.item_mask(mask)
        real = np.ones(rows.shape[:2], bool) if marked is None else marked.cpu().numpy()
        seen, parts = {}, {"scaled": [scaled]}
        for view in views:
            plain = WITHOUT_INDICATORS.get(view, view)
            if plain not in parts:
                derive = self._context if plain == "context" else self._shape
                parts[plain] = derive(scaled, real[..., None])
            own = parts[plain]
            if view != plain and (places := int(statistics["places"])) <= MAX_INDICATORS:
                own = [*own, np.eye(rows.shape[1], places)[None].repeat(len(rows), axis=0)]
            seen[view] = torch.from_numpy(np.concatenate(own, axis=2, dtype=np.float32))
        return seen

    def _context(self, scaled: np.ndarray, real: np.ndarray) -> list[np.ndarray]:
        amounts = scaled[..., self.statistics["amounts"]]
        total = (amounts * real).sum(axis=1, keepdims=True, dtype=float)
        centred = (amounts - total / np.maximum(real.sum(axis=1, keepdims=True), 1)) * real
        if not self.statistics["places"]:
            return [scaled, centred]
        steps = np.zeros_like(centred)
        steps[:, :-1] = centred[:, 1:] - centred[:, :-1]
        places = np.arange(amounts.shape[1]) / self.statistics["places"] * 4 - 2
        return [scaled, centred, steps, places[None, :, None].repeat(len(scaled), axis=0)]

    def _shape(self, scaled: np.ndarray, real: np.ndarray) -> list[np.ndarray]:
        from scipy.ndimage import gaussian_filter1d

        damped, columns = scaled.copy(), self.statistics["amounts"]
        damped[..., columns] = np.arcsinh(scaled[..., columns])
        _, centred, *placed = parts = self._context(damped, real)
        if not 0 < len(columns) <= MAX_SHAPED:
            return parts
        # Padding is 0, which is the mean and so never above the largest.
        parts += [centred - centred.max(axis=1, keepdims=True), _ranks(centred, real)]
        if placed:
            parts.append(np.roll(placed[0], 1, axis=1))  # the step from the place before
            for width in NEIGHBOURHOODS:
                parts.append(centred - gaussian_filter1d(centred, width, 1, mode="nearest"))
        return parts


def _ranks(amounts: np.ndarray, real: np.ndarray) -> np.ndarray:
    """From -2 to 2 among a sample's real items. Equal amounts share a rank."""
    lines = torch.from_numpy(np.where(real, amounts, np.inf).transpose(0, 2, 1).copy())
    ordered = torch.from_numpy(np.sort(lines.numpy()))
    ends = torch.searchsorted(ordered, lines) + torch.searchsorted(ordered, lines, right=True)
    count = np.maximum(real.sum(axis=1, keepdims=True), 1)
    return (ends.numpy().transpose(0, 2, 1) / count * 2 - 2) * real
