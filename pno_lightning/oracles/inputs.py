"""A call's arguments, checked and brought to the form that the back ends take."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pno_lightning.errors import InputError, InvalidSampleError, require_choice
from pno_lightning.problems.base import Problem, defines
from pno_lightning.problems.formulation import Formulation, take
from pno_lightning.problems.objective import AffineMap
from pno_lightning.problems.parameters import Parameters, checked_values, open_names, to_array

Named = Mapping[str, Any]  # values by parameter, batch first; `mask` may be among them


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
        values = (
            values.double() if values.is_cpu and not values.is_floating_point() else values.float()
        )
    # One sum is the quick test; it can also overflow on finite values.
    if not math.isfinite(values.detach().sum()) and len(faults := (~values.isfinite()).nonzero()):
        sample, position = faults[0].tolist()
        raise InvalidSampleError(
            sample,
            f"{name} has {values[sample, position].item()} at position {position}, but must be "
            "finite. Check the data for gaps; if training diverged, lower the learning rate.",
        )
    return values


def as_flat_batch(name: str, values: Any, shape: tuple[int, ...] | None) -> Tensor:
    """`as_batch` for a parameter of that shape, which the values may have too."""
    if shape is None or len(shape) == 1:
        return as_batch(name, values, shape[0] if shape else None)
    values = values if isinstance(values, Tensor) else torch.tensor(to_array(name, values).copy())
    if values.shape[1:] == shape:
        values = values.reshape(-1, math.prod(shape))
    return as_batch(name, values, math.prod(shape))


def as_mask(mask: Any, values: Tensor) -> Tensor | None:
    """`mask` as booleans beside `values`, `[B, n]` or `[1, n]`."""
    if mask is None:
        return None
    flags = torch.atleast_2d(torch.as_tensor(mask).bool().to(values.device))
    _require_mask_shape(flags.shape, *values.shape)
    return flags


def _require_mask_shape(shape: tuple[int, ...], samples: int, width: int) -> None:
    if tuple(shape) not in ((samples, width), (1, width)):
        raise InputError(f"mask has shape {list(shape)}; expected {[samples, width]}.")


def to_numpy(batch: Tensor) -> np.ndarray:
    return np.ascontiguousarray(batch.numpy(force=True), dtype=float)


def like(array: np.ndarray, model: Tensor) -> Tensor:
    """On the model's device and in its precision. Some devices never take float64."""
    tensor = torch.from_numpy(array.astype(np.float32) if model.dtype == torch.float32 else array)
    return tensor if model.is_cpu else tensor.to(model.device)


@dataclass(frozen=True, eq=False)
class Constraints:
    """The feasible sets of a batch."""

    problem: Problem
    parameters: Parameters  # those of the constraints, arranged
    mask: np.ndarray  # [B or 1, variables]
    unmasked: Formulation | None = None  # where it is at hand already

    @cached_property
    def formulation(self) -> Formulation:
        width = self.mask.shape[1]
        formulation = self.unmasked or self.problem.formulation(width, self.parameters)
        if formulation.variables != width:
            raise InputError(
                f"{type(self.problem).__name__}'s formulation has {formulation.variables} "
                f"variables, but {self.problem.objective} has {width} a sample."
            )
        return formulation if self.mask.all() else formulation.masked(self.mask)

    @cached_property
    def _samples(self) -> int:
        own = self.unmasked.samples if self.unmasked else 1
        return max(own, len(self.mask), *map(len, self.parameters.values()))

    @cached_property
    def _checks(self) -> tuple[bool, bool]:
        return defines(self.problem, "formulation"), defines(self.problem, "fits")

    def select(self, samples: slice | np.ndarray) -> Constraints:
        if self._samples == 1 or (
            isinstance(samples, slice) and samples == slice(0, self._samples)
        ):
            return self
        parameters = {name: take(array, samples) for name, array in self.parameters.items()}
        unmasked = self.unmasked and self.unmasked.select(samples)
        return Constraints(self.problem, parameters, take(self.mask, samples), unmasked)

    def admit(self, decisions: np.ndarray) -> np.ndarray:
        """The one gate: whether each decision is feasible in the model as the user gave it."""
        has_formulation, has_own_check = self._checks
        if has_formulation:
            fitting = self.formulation.admits(decisions)
        else:
            fitting = ((decisions == 0) | self.mask).all(axis=1)
        return fitting & self.problem.fits(decisions, self.parameters) if has_own_check else fitting


class Reading(NamedTuple):
    """A batch that is ready to be solved."""

    gains: np.ndarray  # [B, variables]
    constraints: Constraints
    priced: Parameters  # the parameters that only the objective depends on
    model: Tensor  # a tensor on the device and in the precision that the result should have


class Reader:
    """Reads the calls of one problem, and keeps its fixed constraints between them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.objective = problem, problem.objective_function
        declared = problem.parameters
        self._values = {name: own.value for name, own in declared.items() if own.value is not None}
        self._priced = {name for name, own in declared.items() if not own.in_constraints}
        self._open = set(open_names(declared))
        self._fixed: dict[int, Constraints] = {}
        self._slopes: dict[tuple[str, ...], tuple[sparse.csr_array, sparse.csr_array]] = {}

    @cached_property
    def linear(self) -> AffineMap:
        """The objective's coefficients as a map, also where they are simply one parameter."""
        linear, size = self.objective.coefficients, self.problem.size or 0
        if isinstance(linear, str):
            return AffineMap(np.zeros(size), {linear: sparse.eye_array(size, format="csr")})
        return linear

    def slopes(self, names: tuple[str, ...]) -> tuple[sparse.csr_array, sparse.csr_array]:
        """How the gains change with those parameters, `[variables, n]`, and its transpose."""
        if names not in self._slopes:
            height, matrices = len(self.linear.base), self.linear.matrices
            absent = [sparse.csr_array((height, self.problem.parameters[n].size)) for n in names]
            whole = self.objective.sign * sparse.hstack(
                list(map(matrices.get, names, absent)), "csr"
            )
            self._slopes[names] = whole, whole.T.tocsr()
        return self._slopes[names]

    def read(self, given: Named) -> Reading:
        problem, plain = self.problem, self.objective.coefficients
        others = dict(given)
        mask = others.pop("mask", None)
        if not self._open <= others.keys() <= problem.parameters.keys():
            self._refuse_names(others)
        is_fixed = others.keys() <= self._priced
        if isinstance(plain, str) and plain in others:
            model = as_flat_batch(plain, others.pop(plain), problem.parameters[plain].shape)
            samples, priced = len(model), {plain: to_numpy(model)}
        else:
            tensors = [
                v for v in others.values() if isinstance(v, Tensor) and v.is_floating_point()
            ]
            model = tensors[0].detach() if tensors else torch.empty(0, dtype=torch.float64)
            model = model if model.dtype == torch.float64 else model.float()
            samples, priced = None, {}
        arrays = {n: checked_values(n, problem.parameters[n], v) for n, v in others.items()}
        samples = _batch_size(arrays, samples)
        arrays = {n: v for n, v in self._values.items() if n not in priced} | arrays
        if isinstance(plain, str):
            if not priced:
                priced = {plain: to_numpy(as_batch(plain, arrays.pop(plain), problem.size))}
            width = priced[plain].shape[1]
        else:
            width = len(plain.base)
        if not (is_fixed and width in self._fixed and arrays.keys().isdisjoint(self._priced)):
            arrays = problem.arrange(width, arrays)
            priced |= {name: arrays.pop(name) for name in self._priced if name in arrays}
        else:
            arrays = self._fixed[width].parameters
        gains = self.objective.gains(arrays | priced)
        if len(gains) != samples:
            gains = gains.repeat(samples, axis=0)
        return Reading(gains, self._constraints(arrays, is_fixed, mask, gains.shape), priced, model)

    def _constraints(
        self, arranged: Parameters, is_fixed: bool, mask: Any, shape: tuple[int, ...]
    ) -> Constraints:
        samples, width = shape
        whole = self._fixed.get(width) if is_fixed else None
        if whole is None:
            whole = Constraints(self.problem, arranged, np.ones((1, width), bool))
            if is_fixed:
                self._fixed = {width: whole}
        if mask is None:
            return whole
        flags = np.array(mask.cpu().numpy() if isinstance(mask, Tensor) else mask, bool, ndmin=2)
        name = self.problem.objective
        if name and not self.objective.is_plain:
            _require_mask_shape(flags.shape, samples, self.problem.parameters[name].size or 0)
            flags = ~self.objective.touched(name, ~flags)
        _require_mask_shape(flags.shape, samples, width)
        shared = whole.formulation if is_fixed and defines(self.problem, "formulation") else None
        return Constraints(self.problem, arranged, np.ascontiguousarray(flags), shared)

    def _refuse_names(self, given: Named) -> None:
        kind = type(self.problem).__name__
        for name in given:
            require_choice(f"{kind} parameter", name, [*self.problem.parameters, "mask"])
        raise InputError(
            f"{kind} needs {' and '.join(open_names(self.problem.parameters, given))}: "
            "fix it in the problem, or give it by name for each sample."
        )


def _batch_size(arrays: Parameters, samples: int | None) -> int:
    if samples is None:
        samples = next((len(array) for array in arrays.values() if len(array) != 1), 1)
    for name, array in arrays.items():
        if len(array) not in (1, samples):
            raise InputError(
                f"{name} has shape {list(array.shape)}, but parameters given by name are "
                f"batch first: expected {samples} rows, or 1 for all samples."
            )
    return samples


def merged(keywords: dict[str, Any]) -> dict[str, Any]:
    """Parameters by keyword, together with those in a mapping under `known`."""
    if "known" in keywords:
        keywords = {**(keywords.pop("known") or {}), **keywords}
    if "mask" in keywords and keywords["mask"] is None:
        del keywords["mask"]
    return keywords
