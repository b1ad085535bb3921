"""The training and validation samples as one history, and the folds that are cut from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pno_lightning.data import ProblemData, Samples
from pno_lightning.data.given import GivenData
from pno_lightning.methods.auto.views import View, Views

HELD_IN_MEMORY = 2**24  # numbers among one fold's features
ENOUGH_HELD_OUT = 400  # samples
VAL_SHARE = 0.2


class Fold(NamedTuple):
    """Places in the history."""

    train: Tensor
    held_out: Tensor


class History:
    """The solved training samples, and then the validation samples, each in time's order."""

    def __init__(self, data: ProblemData) -> None:
        data.setup()
        self.splits = [data.solved(split) for split in ("train", "val") if split in data.splits]
        orders = [data.time_order(split) for split in ("train", "val") if split in data.splits]
        self.ordered = orders[0] is not None
        self._rows = torch.cat(
            [
                torch.arange(len(samples)) if order is None else order
                for samples, order in zip(self.splits, orders, strict=True)
            ]
        )
        self.trained = len(self.splits[0])
        self.values = self.splits[0].labels_of(torch.arange(1)).numel()  # a sample

    def __len__(self) -> int:
        return len(self._rows)

    def folds(self, most: int) -> list[Fold]:
        """The first holds out the validation split. More are added while that is scarce."""
        total, everyone = len(self), torch.arange(len(self))
        end = self.trained if self.trained < total else total - math.ceil(VAL_SHARE * total)
        if not end:
            return [Fold(everyone, everyone)]
        folds, held_out = [Fold(everyone[:end], everyone[end:])], total - end
        size, earliest = math.ceil(VAL_SHARE * total), total // 2 if self.ordered else 0
        while len(folds) < most and held_out < ENOUGH_HELD_OUT and end - size // 2 > earliest:
            start = max(end - size, earliest)
            later = everyone[:0] if self.ordered else everyone[end:]
            folds.append(Fold(torch.cat([everyone[:start], later]), everyone[start:end]))
            held_out, end = held_out + end - start, start
        return folds

    def gathered(self, places: Tensor, read: Callable[[Samples, Tensor], Any]) -> Tensor:
        """What `read` gives for each of those places, from its split and its row there."""
        is_val = places >= self.trained
        parts = [
            read(samples, self._rows[places[own]])
            for samples, own in zip(self.splits, (~is_val, is_val), strict=False)
            if own.any()
        ]
        if len(parts) == 1:
            return parts[0]
        return torch.cat(parts)[is_val.int().argsort(stable=True).argsort()]

    def samples(self, places: Tensor, views: Views, view: View) -> Samples:
        known = {
            name: self.gathered(places, lambda own, rows, name=name: own.known[name][rows])  # type: ignore[misc]
            for name in self.splits[0].known
        }
        features: Any = _Features(self, places, views, view, known.get("mask"))
        if len(places) * features[torch.arange(1)].numel() <= HELD_IN_MEMORY:
            features = features[torch.arange(len(places))]
        labels = self.gathered(places, lambda own, rows: own.labels_of(rows))
        samples = Samples(features, labels, known=known)
        samples.solutions = self.gathered(places, lambda own, rows: own.solutions[rows])  # type: ignore[index]
        samples.solved_for = views.task.problem
        return samples

    def data(self, fold: Fold, views: Views, view: View, batch_size: int, seed: int) -> GivenData:
        splits = {
            split: self.samples(places, views, view)
            for split, places in zip(("train", "val"), fold, strict=True)
            if len(places)
        }
        task = views.task_for(view)
        return GivenData(task, splits, self.ordered, batch_size=batch_size, seed=seed)


@dataclass
class _Features:
    """Indexed like a tensor, and made only then."""

    history: History
    places: Tensor
    views: Views
    view: View
    mask: Tensor | None

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Tensor) -> Tensor:
        features = self.history.gathered(
            self.places[index], lambda own, rows: own.features_of(rows)
        )
        return self.views.of(self.view, features, None if self.mask is None else self.mask[index])
