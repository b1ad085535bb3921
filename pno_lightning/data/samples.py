"""Problem-samples, and the batches that are cut from them."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from pno_lightning.errors import InputError, InvalidSampleError, renumbering
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import Task

SOLVE_AT_ONCE = 2**20  # variables


class Batch(NamedTuple):
    """`B` problem-samples. A named tuple, so that Lightning can move it between devices."""

    index: Tensor  # type: ignore[assignment]  # [B], each sample's place in its split
    features: Tensor  # [B, items, *feature_shape]
    labels: Tensor  # [B, labels], what the predictor would ideally give
    true: Tensor  # [B, n], the predicted parameter's true value
    solution: Tensor  # [B, n], an optimal decision under `true`
    known: dict[str, Tensor]  # keywords for the oracle: `mask`, and per-sample parameters
    weight: Tensor  # [B], each sample's share in the step's loss; 0 where it only pads


@dataclass
class Samples:
    """The problem-samples of one split.

    Args:
        features: `[samples, items, *feature_shape]`; with `items`, a pool `[pool, *feature_shape]`.
        labels: `[samples, labels]`; with `items`, one for each item of the pool, or a function
            from some rows of `items` to their labels.
        items: `[samples, items]` indices into the pool, so that samples share their features.
        known: Per-sample parameters by name, batch first. `mask` marks the real items where
            sizes vary.
    """

    features: Tensor
    labels: Tensor | Callable[[Tensor], Tensor]
    items: Tensor | None = None
    known: dict[str, Tensor] = field(default_factory=dict)
    solutions: Tensor | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.features if self.items is None else self.items)

    def labels_of(self, index: Tensor) -> Tensor:
        rows = index if self.items is None else self.items[index]
        labels = self.labels(rows) if callable(self.labels) else self.labels[rows]
        return labels if labels.is_floating_point() else labels.float()

    def known_of(self, index: Tensor) -> dict[str, Tensor]:
        return {name: value[index] for name, value in self.known.items()}

    def pooled(self) -> tuple[Tensor, Tensor]:
        """The pool of features and each sample's indices into it, however they were given."""
        if self.items is not None:
            return self.features, self.items
        pool = self.features.flatten(0, 1)
        return pool, torch.arange(len(pool)).view(len(self), -1)

    def item_features(self, task: Task) -> Tensor:
        """The features of each real item in use, once."""
        (pool, items), mask = self.pooled(), task.item_mask(self.known.get("mask"))
        used = (items if mask is None else items[mask]).unique()
        return pool if len(used) == len(pool) else pool.index_select(0, used)

    def batch(self, task: Task, index: Tensor, weight: Tensor) -> Batch:
        assert self.solutions is not None
        if self.items is None:
            features = self.features[index]
        else:  # several times faster than indexing with a matrix
            rows = self.items[index]
            features = self.features.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        labels = self.labels_of(index)
        solution = self.solutions[index]
        solution = solution if solution.is_floating_point() else solution.to(labels.dtype)
        true = task.combine(labels)
        return Batch(index, features, labels, true, solution, self.known_of(index), weight)

    def parts(self, task: Task) -> Iterator[tuple[Tensor, Tensor]]:
        """The indices and true values of all samples, in parts of bounded size."""
        size = task.combine(self.labels_of(torch.arange(1))).numel()
        for index in torch.arange(len(self)).split(math.ceil(SOLVE_AT_ONCE / size)):
            yield index, task.combine(self.labels_of(index)).double()

    def solve(self, task: Task, oracle: Oracle, split: str) -> None:
        """Find the true optima, once."""
        if self.solutions is not None:
            return
        solved = []
        for index, true in self.parts(task):
            with naming_samples(index, split):
                part = oracle.solve(true, **self.known_of(index))
            solved.append(part.bool() if ((part == 0) | (part == 1)).all() else part)
        self.solutions = torch.cat(solved)

    def check(self, task: Task, split: str) -> None:
        """Refuse what doesn't fit the task, before any training."""
        if not len(self):
            raise InputError(
                f"the {split} split has no problem-samples. Use more data or smaller problems."
            )
        shape = list(self.features.shape[2 if self.items is None else 1 :])
        if shape != task.feature_shape:
            raise InputError(
                f"the {split} features are {shape} an item, but the task says {task.feature_shape}."
            )
        lengths = {name: (len(value), len(self)) for name, value in self.known.items()}
        if not callable(self.labels):
            lengths["labels"] = len(self.labels), len(self.features)
        for name, (found, expected) in lengths.items():
            if found != expected:
                raise InputError(
                    f"the {split} split's {name} has {found} rows; expected {expected}."
                )
        if not self.features.is_floating_point():
            self.features = self.features.float()
        if "mask" in self.known:
            self.known["mask"] = self.known["mask"].bool()
        if task.classes is not None:
            self._check_classes(task, split)
        if not self.features.sum().isfinite():
            pool, items = self.pooled()
            faulty = ~pool.isfinite().reshape(len(pool), -1).all(dim=1)[items]
            for sample, item in faulty.nonzero()[:1].tolist():
                cause = f"item {item} has NaN or infinity among its features. Fill in or drop it."
                raise InvalidSampleError(sample, cause, f"the {split} split")

    def _check_classes(self, task: Task, split: str) -> None:
        for index, _ in self.parts(task):
            labels, mask = self.labels_of(index), task.label_mask(self.known_of(index).get("mask"))
            strange = ~torch.isin(labels, labels.new_tensor(task.classes))
            if mask is not None:
                strange &= mask
            for row, position in strange.nonzero()[:1].tolist():
                cause = (
                    f"its label {labels[row, position]:g} is none of the classes {task.classes}."
                )
                raise InvalidSampleError(int(index[row]), cause, f"the {split} split")


def naming_samples(index: Tensor, split: str) -> AbstractContextManager[None]:
    """Have an error name a sample by its place in the split, rather than in a passing batch."""
    return renumbering(index, f"the {split} split")
