"""The forecasts that need no model: a column that the user has, or the training mean."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError
from pno_lightning.predictors import Task


def training_mean(task: Task, samples: Samples) -> Tensor:
    """The mean of each value, `[n]`; where the items come and go, that of its parameter."""
    mask = task.value_mask(samples.known.get("mask"))
    total: Any = 0
    for index, true in samples.parts(task):
        total = total + (true if mask is None else true * mask[index]).sum(dim=0)
    if mask is None:
        return total / len(samples)
    for part in task.parts.values():
        total[part] = total[part].sum() / mask[:, part].sum().clamp(min=1)
    return total


def mean_forecast(mean: Tensor, samples: int, width: int) -> Tensor:
    """`[samples, width]`. Problems of another size get the mean of all values."""
    return (mean if len(mean) == width else mean.mean().expand(width)).repeat(samples, 1)


def column_forecast(task: Task, features: Tensor, places: Sequence[Sequence[float]]) -> Tensor:
    """`[B, n]` from the features at `places`, each a position and what to add to that feature."""
    rows = features.cpu().reshape(*features.shape[:2], -1)
    wanted = len(task.parts) if task.layout.has_items else sum(task.sizes())
    if len(places) != wanted or task.pairing not in ("none", "shared"):
        each = "predicted parameter" if task.layout.has_items else "predicted value"
        raise InputError(
            f"a forecast needs {wanted} column(s) here, one for each {each}, not {len(places)}."
        )
    columns = [rows[..., int(place)].double() + offset for place, offset in places]
    if task.layout.has_items:
        columns = [own[:, part] for own, part in zip(columns, task.parts.values(), strict=True)]
    return torch.cat(columns, dim=1)
