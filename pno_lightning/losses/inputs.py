"""What the losses share: one batch's checked values, its oracle and its objective."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.errors import InputError, SampleError
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import as_batch, as_mask, merged
from pno_lightning.oracles.utility import Utility
from pno_lightning.problems.parameters import checked_values


class Posed:
    """A batch of problems in which only the objective's predicted values remain to be given.

    Args:
        predicted: The predicted values, kept as a finite `[B, n]` tensor.
        true: The true ones, kept in that shape and on that device.
        known: The samples' other parameters, by keyword or in a mapping under `known`.
    """

    def __init__(self, predicted: Any, true: Any, oracle: Oracle, known: dict[str, Any]) -> None:
        self.oracle, self.known = oracle, merged(known)
        self.names = oracle.positional(self.known)
        self.utility = Utility(oracle.reader, self.names, self.known)
        self.predicted = self.utility.batch("predicted", predicted)
        self.true = self.beside(self.utility.batch("true", true))
        if self.true.shape != self.predicted.shape:
            raise InputError(
                f"true has shape {list(self.true.shape)}, but predicted has "
                f"{list(self.predicted.shape)}. They must be the same."
            )

    @property
    def mask(self) -> Tensor | None:
        return as_mask(self.known.get("mask"), self.predicted)

    def beside(self, batch: Tensor) -> Tensor:
        """On the predictions' device, which may have no float64."""
        if batch.device == self.predicted.device:
            return batch
        return batch.to(self.predicted.dtype).to(self.predicted.device)

    def decide(self, values: Tensor) -> Tensor:
        """The decisions for `[B, n]` values that stem from a prediction."""
        return self.oracle.decide(self.oracle.named(self.names, values), self.known)

    def decide_each(self, variants: Tensor) -> Tensor:
        """The decisions for `[copies, B, n]` such values, in one call."""
        return solve_each(self.oracle, variants, self.known)

    def optimum(self, solution: Any) -> Tensor:
        """The decisions for the true values: `solution` if it is given."""
        if solution is None:
            return self.oracle.optimum(self.oracle.named(self.names, self.true), self.known)
        samples, size = self.true.shape
        return self.beside(as_decisions("solution", solution, self.oracle, samples, size))


def as_decisions(name: str, decisions: Any, oracle: Oracle, samples: int, size: int) -> Tensor:
    """`decisions` as a batch with a row for each sample, of `size` values."""
    batch = as_batch(name, decisions, oracle.variables or size)
    if len(batch) != samples:
        raise InputError(f"{name} has shape {list(batch.shape)}, but there are {samples} samples.")
    return batch


def solve_each(oracle: Oracle, variants: Tensor, known: dict[str, Any]) -> Tensor:
    """The decisions for `[copies, B, n]` predictions, in one call."""
    copies, samples, size = variants.shape
    repeated = {}
    for name, value in known.items():
        rows: Any = value
        if name == "mask":
            rows = as_mask(value, variants[0])
        elif name in oracle.problem.parameters:
            rows = torch.tensor(checked_values(name, oracle.problem.parameters[name], value))
        is_varying = isinstance(rows, Tensor) and len(rows) == samples > 1
        repeated[name] = torch.cat([rows] * copies) if is_varying else rows
    predicted = oracle.named(oracle.positional(known), variants.detach().reshape(-1, size))
    try:
        decisions = oracle.decide(predicted, repeated)
    except SampleError as error:
        error.sample %= samples
        raise
    return decisions.view(copies, samples, decisions.shape[1])


def with_gradient(value: Tensor, predicted: Tensor, gradient: Tensor, mask: Any = None) -> Tensor:
    """`value`, with `gradient` as its derivative in `predicted`."""
    if (real := as_mask(mask, gradient)) is not None:
        gradient = gradient * real
    linear = (predicted * gradient).sum(dim=1)
    linear.detach().copy_(value.detach())  # a sum's backward pass never reads its result
    return linear
