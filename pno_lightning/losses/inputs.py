"""The checks that every loss starts with."""

from typing import Any

from torch import Tensor

from pno_lightning.errors import InputError
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import as_batch


def matched(oracle: Oracle, **batches: Any) -> list[Tensor]:
    """The arguments as finite batches of one shape, on the first one's device."""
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
