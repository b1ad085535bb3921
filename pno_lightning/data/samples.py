"""Problem-samples, and the batches that are cut from them."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.compact import CompactPool
from pno_lightning.data.optima import kept_if_slow, solved_in_pieces
from pno_lightning.errors import InputError, InvalidSampleError, renumbering
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import Task
from pno_lightning.problems import Problem
from pno_lightning.ranks import ALONE, Ranks

SOLVE_AT_ONCE = 2**20  # variables
ENOUGH_FOR_STATISTICS = 10_000  # samples
ENOUGH_FOR_SCALING = 2**24  # numbers, of features that are not all held in memory

Columns = dict[str, Tensor]  # each with one row a sample


class Batch(NamedTuple):
    """The `B` samples of one training step, as a method's `loss` gets them.

    Args:
        index: Each sample's place in its split.
        features: What the predictor reads.
        labels: The targets of ordinary supervised training. They equal `true`, except where an
            edge's value is the product of its two nodes' labels.
        true: The predicted parameter's true value.
        solution: An optimal decision under `true`.
        known: The `mask` and the known parameters, to pass to a loss or the oracle as `known=`.
        weight: Each sample's share in the step's loss.

    Example:
        >>> import pno_lightning as pno
        >>> batch = next(iter(pno.SyntheticKnapsack(batch_size=4).train_dataloader()))
        >>> batch.features.shape, batch.true.shape
        (torch.Size([4, 1, 5]), torch.Size([4, 32]))
    """

    index: Tensor  # type: ignore[assignment]  # [B], each sample's place in its split
    features: Tensor  # [B, items, *feature_shape]
    labels: Tensor  # [B, labels], the supervised targets: `true`, unless edges are products
    true: Tensor  # [B, n], the predicted parameter's true value
    solution: Tensor  # [B, variables], an optimal decision under `true`
    known: dict[str, Any]  # `mask` and the known parameters, to pass on as `known=`
    weight: Tensor  # [B], each sample's share in the step's loss; 0 where it only pads

    def to(self, device: torch.device) -> "Batch":
        """On that device, except for what only the solver reads."""
        if device.type == "cpu":
            return self
        names = "features", "labels", "true", "solution", "weight"
        moved = {name: getattr(self, name).to(device, non_blocking=True) for name in names}
        mask = {"mask": self.known["mask"].to(device)} if "mask" in self.known else {}
        return self._replace(**moved, known=self.known | mask)


@dataclass
class Samples:
    """The samples of one split, as a `ProblemData` of your own returns them.

    Args:
        features: `[samples, items, *feature_shape]`; with `items`, a pool `[pool, *feature_shape]`.
        labels: `[samples, labels]`; with `items`, one for each item of the pool, or a function
            from some rows of `items` to their labels.
        items: `[samples, items]` indices into the pool, so that samples share their features.
        known: Per-sample parameters by name, batch first. `mask` marks the real items where
            sizes vary.

    Example:
        >>> features, values = torch.randn(30, 8, 5), torch.rand(30, 8)
        >>> len(Samples(features, values, known={"capacity": torch.ones(30)}))
        30
    """

    features: Tensor
    labels: Tensor | Callable[[Tensor], Tensor]
    items: Tensor | None = None
    known: dict[str, Tensor] = field(default_factory=dict)
    solutions: Tensor | None = field(default=None, init=False, repr=False)
    solved_for: Problem | None = field(default=None, init=False, repr=False)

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
            is_compact = isinstance(self.features, CompactPool)
            return self.features.whole() if is_compact else self.features, self.items  # type: ignore[attr-defined]
        pool = self.features.flatten(0, 1)
        return pool, torch.arange(len(pool)).view(len(self), -1)

    def item_features(self, task: Task) -> Tensor:
        """The features of each real item in use, once; or of a part, if they are read lazily."""
        if not isinstance(self.features, Tensor):
            size = len(self) * self.features_of(torch.arange(1)).numel()
            index = torch.arange(0, len(self), math.ceil(size / ENOUGH_FOR_SCALING))
            some = Samples(self.features_of(index), self.labels, known=self.known_of(index))
            return some.item_features(task)
        (pool, items), mask = self.pooled(), task.item_mask(self.known.get("mask"))
        used = (items if mask is None else items[mask]).unique()
        return pool if len(used) == len(pool) else pool.index_select(0, used)

    def label_statistics(self, task: Task) -> Tensor:
        """The mean and deviation of each predicted parameter's real labels, `[2, parameters]`."""
        index = torch.arange(0, len(self), math.ceil(len(self) / ENOUGH_FOR_STATISTICS))
        labels, mask = self.labels_of(index), task.label_mask(self.known_of(index).get("mask"))
        real = [
            labels[:, part] if mask is None else labels[:, part][mask[:, part]]
            for part in task.parts.values()
        ]
        deviation, mean = torch.tensor([torch.std_mean(part, correction=0) for part in real]).T
        deviation = torch.where(deviation > 0, deviation, mean.abs())
        return torch.stack([mean, torch.where(deviation > 0, deviation, 1.0)])

    def value_deviation(self, task: Task) -> float:
        """The deviation of the real true values, or their size where all are equal."""
        index, true = next(self.parts(task))
        mask = task.value_mask(self.known_of(index).get("mask"))
        real = true if mask is None else true[mask]
        return real.std(correction=0).item() or real.abs().max().item() or 1.0

    def decision_size(self) -> float:
        """The mean size of the optimal decisions' nonzero entries: 1 where they are 0 or 1.

        Only variables that predictions multiply count, and so not a total or a stock level.
        """
        first, is_priced = self._first_solutions()
        sizes = first[(first != 0) & is_priced]
        return sizes.mean().item() if len(sizes) else 1.0

    def gamma_shares(self) -> np.ndarray | None:
        """The share of γ for each variable, or None if each gets all of it.

        Only those that predictions multiply need smoothing. The square of another, such as a total,
        would bias the optimum, so it gets a tenth, counted in its own size if that is larger. Less
        than that trains no better, and slows the solve.
        """
        first, is_priced = self._first_solutions()
        ratios = (first.amax(dim=0) / self.decision_size()).clamp(min=1)
        return None if is_priced.all() else torch.where(is_priced, 1.0, 0.1 / ratios**2).numpy()

    def _first_solutions(self) -> tuple[Tensor, Tensor]:
        """The sizes of some optima's entries, and which variables predictions multiply."""
        assert self.solutions is not None
        first = self.solutions[: math.ceil(SOLVE_AT_ONCE / self.solutions.shape[1])].double().abs()
        if not (problem := self.solved_for) or problem.objective_function.is_plain:
            return first, torch.ones(first.shape[1], dtype=torch.bool)
        linear: Any = problem.objective_function.coefficients
        unknown = [name for name in linear.matrices if name not in self.known]
        predicted = [name for name in unknown if problem.parameters[name].value is None]
        slopes = sum(abs(linear.matrices[name]).sum(axis=1) for name in predicted or unknown)
        return first, torch.as_tensor(slopes > 0)

    def features_of(self, index: Tensor) -> Tensor:
        if self.items is None:
            return self.features[index]
        rows = self.items[index]  # several times faster than indexing with a matrix
        return self.features.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def batch(self, task: Task, index: Tensor, weight: Tensor) -> Batch:
        features, labels = self.features_of(index), self.labels_of(index)
        solution = labels[:, :0] if self.solutions is None else self.solutions[index]
        solution = solution if solution.is_floating_point() else solution.to(labels.dtype)
        true = task.combine(labels)
        return Batch(index, features, labels, true, solution, self.known_of(index), weight)

    def _at_once(self, task: Task) -> int:
        return math.ceil(SOLVE_AT_ONCE / task.combine(self.labels_of(torch.arange(1))).numel())

    def parts(self, task: Task, among: slice = slice(None)) -> Iterator[tuple[Tensor, Tensor]]:
        """The indices and true values of the samples, in parts of bounded size."""
        for index in torch.arange(len(self))[among].split(self._at_once(task)):
            yield index, task.combine(self.labels_of(index)).double()

    def solve(self, task: Task, oracle: Oracle, split: str, ranks: Ranks = ALONE) -> None:
        """Find the true optima, once among all processes."""
        if self.solutions is not None and self.solved_for is task.problem:
            return

        def parameters(index: Tensor) -> dict[str, Tensor]:
            return task.named(task.combine(self.labels_of(index)).double())

        def solve(index: Tensor) -> Tensor:
            with naming_samples(index, split):
                return oracle.optimum(parameters(index), self.known_of(index))

        def optima(among: slice) -> Tensor:
            index, most = torch.arange(len(self))[among], self._at_once(task)
            title = None if ranks.own else f"Solving the {split} split"
            return kept_if_slow(
                lambda: solved_in_pieces(solve, index, most, title),
                oracle,
                len(index),
                lambda: (parameters(part) | self.known_of(part) for part in index.split(most)),
            )

        self.solutions = torch.cat(ranks.share(optima, len(self)))
        self.solved_for = task.problem

    def label_rows(self) -> int:
        return len(self.features)

    def check(self, task: Task, split: str) -> None:
        """Refuse what doesn't fit the task, before any training."""
        if not len(self):
            raise InputError(
                f"the {split} split has no problem-samples. Use more data or smaller problems."
            )
        lengths = {name: (len(value), len(self)) for name, value in self.known.items()}
        if not callable(self.labels):
            lengths["labels"] = len(self.labels), self.label_rows()
        for name, (found, expected) in lengths.items():
            if found != expected:
                raise InputError(
                    f"the {split} split's {name} has {found} rows; expected {expected}."
                )
        if "mask" in self.known:
            self.known["mask"] = self.known["mask"].bool()
        self._check_features(task, split)
        self._check_labels(task, split)

    def _check_features(self, task: Task, split: str) -> None:
        if not isinstance(self.features, Tensor):  # what reads them lazily has checked them
            return
        shape = list(self.features.shape[2 if self.items is None else 1 :])
        if shape != task.feature_shape:
            raise InputError(
                f"the {split} features are {shape} an item, but the task says {task.feature_shape}."
            )
        if not self.features.is_floating_point():
            self.features = self.features.float()
        if not self.features.sum().isfinite():
            pool, items = self.pooled()
            faulty = ~pool.isfinite().reshape(len(pool), -1).all(dim=1)[items]
            if faulty.any():
                sample, item = faulty.nonzero()[0].tolist()
                cause = f"item {item} has NaN or infinity among its features. Fill in or drop it."
                raise InvalidSampleError(sample, cause, f"the {split} split")

    def _check_labels(self, task: Task, split: str) -> None:
        for index, _ in self.parts(task):
            labels, mask = self.labels_of(index), task.label_mask(self.known_of(index).get("mask"))
            if mask is not None and mask.shape != labels.shape:
                raise InputError(f"the {split} split's mask and labels differ in width.")
            faults = {"not finite. Fill in or drop it": ~labels.isfinite()}
            if task.classes is not None:
                strange = ~torch.isin(labels, labels.new_tensor(task.classes))
                faults[f"none of the classes {task.classes}"] = (
                    strange if mask is None else strange & mask
                )
            for fault, found in faults.items():
                if found.any():
                    row, item = found.nonzero()[0].tolist()
                    cause = f"label {item} is {labels[row, item]:g}, which is {fault}."
                    raise InvalidSampleError(int(index[row]), cause, f"the {split} split")


def naming_samples(index: Tensor, split: str) -> AbstractContextManager[None]:
    """Have an error name a sample by its place in the split, rather than in a passing batch."""
    return renumbering(index, f"the {split} split")
