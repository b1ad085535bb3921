"""A call's arguments, checked and brought to the form that the back ends take."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, InvalidSampleError
from pno_lightning.problems.base import Parameters, Problem, to_array
from pno_lightning.problems.formulation import Formulation, take


def as_batch(name: str, values: Any, size: int | None) -> Tensor:
    """`values` as a finite `[B, size]` tensor, in single precision at least."""
    if not isinstance(values, Tensor):
        values = torch.tensor(to_array(name, values).copy())
    if values.dim() != 2 or values.shape[1] != (size or values.shape[1]) or not values.shape[1]:
        hint = " For a single sample, add a batch dimension." if values.dim() == 1 else ""
        raise InputError(
            f"{name} has shape {list(values.shape)}; expected [B, {size or 'n'}].{hint}"
        )
    if values.dtype not in (torch.float32, torch.float64):
        values = values.float() if values.is_floating_point() else values.double()
    # One sum is the quick test; it can also overflow on finite values.
    if not math.isfinite(values.detach().sum()) and len(faults := (~values.isfinite()).nonzero()):
        sample, position = faults[0].tolist()
        raise InvalidSampleError(
            sample,
            f"{name} has {values[sample, position].item()} at position {position}, but must be "
            "finite. Check the data for gaps; if training diverged, lower the learning rate.",
        )
    return values


def as_mask(mask: Any, values: Tensor) -> Tensor | None:
    """`mask` as booleans beside `values`, `[B, n]` or `[1, n]`."""
    if mask is None:
        return None
    flags = torch.atleast_2d(torch.as_tensor(mask, device=values.device).bool())
    if flags.shape not in (values.shape, (1, values.shape[1])):
        raise InputError(f"mask has shape {list(flags.shape)}; expected {list(values.shape)}.")
    return flags


@dataclass(frozen=True, eq=False)
class Constraints:
    """The feasible sets of a batch."""

    problem: Problem
    parameters: Parameters
    mask: np.ndarray

    @classmethod
    def of(
        cls, problem: Problem, shape: torch.Size, mask: Tensor | None, given: Mapping[str, Any]
    ) -> Constraints:
        flags = np.ones((1, shape[1]), bool) if mask is None else mask.cpu().contiguous().numpy()
        parameters = problem.resolve(shape[0], shape[1], given)
        return cls(problem, parameters, problem.variable_mask(flags))

    @cached_property
    def formulation(self) -> Formulation:
        formulation = self.problem.formulation(self.mask.shape[1], self.parameters)
        if formulation.variables != self.mask.shape[1]:
            raise InputError(
                f"{type(self.problem).__name__}'s formulation has {formulation.variables} "
                f"variables, but {self.problem.objective} has {self.mask.shape[1]} a sample."
            )
        return formulation if self.mask.all() else formulation.masked(self.mask)

    def select(self, samples: slice | np.ndarray) -> Constraints:
        if all(len(array) == 1 for array in (self.mask, *self.parameters.values())):
            return self
        parameters = {name: take(array, samples) for name, array in self.parameters.items()}
        return replace(self, parameters=parameters, mask=take(self.mask, samples))
