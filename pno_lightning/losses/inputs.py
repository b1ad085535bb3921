"""The checks and the plumbing that losses share."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.errors import InputError, SampleError
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import as_batch, as_mask
from pno_lightning.problems.base import to_array


def matched(oracle: Oracle, **batches: Any) -> list[Tensor]:
    """The arguments as finite batches of one shape, on the first one's device."""
    oracle.require_objective("this loss")
    tensors = [as_batch(name, batch, oracle.problem.size) for name, batch in batches.items()]
    first = tensors[0]
    for name, tensor in zip(batches, tensors, strict=True):
        if tensor.shape != first.shape:
            raise InputError(
                f"{name} has shape {list(tensor.shape)}, but {next(iter(batches))} has "
                f"{list(first.shape)}. They must be the same."
            )
    return [tensor.to(first.device) for tensor in tensors]


def decisions_for(oracle: Oracle, values: Tensor, name: str, decisions: Any) -> Tensor:
    """`decisions` as a batch with a row for each of `values`, on its device."""
    batch = as_batch(name, decisions, oracle.variables or values.shape[1])
    if len(batch) != len(values):
        raise InputError(
            f"{name} has shape {list(batch.shape)}, but there are {len(values)} samples."
        )
    return batch.to(values.device)


def optimum(oracle: Oracle, true: Tensor, solution: Any, known: dict[str, Any]) -> Tensor:
    if solution is None:
        return oracle.solve(true, **known)
    return decisions_for(oracle, true, "solution", solution)


def solve_each(oracle: Oracle, variants: Tensor, known: dict[str, Any]) -> Tensor:
    """The decisions for `[copies, B, n]` values, in one call."""
    copies, samples, size = variants.shape
    repeated = {}
    for name, value in known.items():
        if name == "mask":
            rows = as_mask(value, variants[0])
        else:
            rows = torch.atleast_1d(torch.tensor(to_array(name, value)))
        if rows is not None:
            repeated[name] = torch.cat([rows] * copies) if len(rows) == samples > 1 else rows
    try:
        decisions = oracle.solve(variants.detach().reshape(-1, size), **repeated)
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
