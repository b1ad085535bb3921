"""A problem's whole objective in torch, as a function of the predicted values and the decision."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pno_lightning.errors import InputError, NotApplicableError
from pno_lightning.oracles.inputs import Named, Reader, as_flat_batch, like, to_numpy
from pno_lightning.problems.objective import AffineMap, times
from pno_lightning.problems.parameters import checked_values, flattened


class Utility:
    """`values·exposure(x) + rest(x)`: the objective less its constant, so that more is better.

    Both arguments may have leading dimensions before the batch. A plain objective stays on their
    device. The other terms are computed on the CPU in float64.

    Args:
        names: The parameters that `values` holds, side by side. They must be the objective's alone.
        known: The samples' other parameters.
    """

    def __init__(self, reader: Reader, names: tuple[str, ...], known: Named) -> None:
        self._reader, self.problem, self.objective = reader, reader.problem, reader.objective
        self.names, self.known, self.sign = names, known, self.objective.sign
        declared = self.problem.parameters
        for name in names:
            if declared[name].in_constraints:
                raise NotApplicableError(
                    f"this needs a predicted objective, but {type(self.problem).__name__}'s {name} "
                    "is in a constraint. Use regret, or a method for predicted constraints."
                )
        self.is_plain = names == (self.objective.coefficients,)
        self.shape = declared[names[0]].shape
        if len(names) > 1:
            self.shape = (sum(declared[name].size or 0 for name in names),)

    def batch(self, name: str, values: Any) -> Tensor:
        """`values` as a finite `[B, n]` tensor."""
        return as_flat_batch(name, values, self.shape)

    def __call__(self, values: Tensor, decisions: Tensor) -> Tensor:
        if self.is_plain:
            total = (values * decisions).sum(dim=-1)
            return total if self.sign > 0 else -total
        if not decisions.requires_grad:
            return self._linear_in(values, to_numpy(decisions), None)
        exact = _on_cpu(decisions)
        exposure = _Times.apply(exact, self._exposures)
        slope = torch.from_numpy(self._known_gains)
        if self.objective.quadratic is not None:
            slope = slope - _Times.apply(exact, self.objective.quadratic) / 2
        total = (_on_cpu(values) * exposure).sum(dim=-1) + (slope * exact).sum(dim=-1)
        return self._back(total, values)

    def advantage(self, values: Tensor, decisions: Tensor, others: Tensor) -> Tensor:
        """The utility of `decisions` less that of `others`."""
        if self.is_plain:
            return self(values, decisions - others)
        if decisions.requires_grad or others.requires_grad:
            return self(values, decisions) - self(values, others)
        return self._linear_in(values, to_numpy(decisions), to_numpy(others))

    def _linear_in(self, values: Tensor, one: np.ndarray, other: np.ndarray | None) -> Tensor:
        """An advantage where only the values need a gradient, so that NumPy does the rest."""
        change = one if other is None else one - other
        total = (values * like(times(self._exposures, change), values)).sum(dim=-1)
        if not self.has_rest:
            return total
        return total + like(self._rest(change, one if other is None else one + other), values)

    def mean(self, values: Tensor, draws: Tensor) -> Tensor:
        """The mean utility of `[draws, B or 1, n]` decisions."""
        if self.objective.quadratic is None:
            return self(values, draws.mean(dim=0) if len(draws) > 1 else draws[0])
        return self(values, draws).mean(dim=0)

    def of_each(self, values: Tensor, rivals: Tensor) -> Tensor:
        """`[B, P]`: each sample's utility of `[P, n]` shared or `[B, P, n]` own decisions."""
        linear = products(values, self.exposure(rivals))
        if not self.has_rest:
            return linear
        return linear + self.rest(draws_of(rivals)).T

    def exposure(self, decisions: Tensor) -> Tensor:
        """The utility's derivative in the values."""
        if self.is_plain:
            return decisions if self.sign > 0 else -decisions
        return like(times(self._exposures, to_numpy(decisions)), decisions)

    def rest(self, decisions: Tensor) -> Tensor:
        """The utility where all values are 0."""
        return like(self._rest(own := to_numpy(decisions), own), decisions)

    def gains(self, values: Tensor) -> Tensor:
        """The linear part's coefficients, `[B, variables]`."""
        if self.is_plain:
            return values if self.sign > 0 else -values
        return _Times.apply(_on_cpu(values), self._slopes) + torch.from_numpy(self._known_gains)

    def marginal_gains(self, values: Tensor, decisions: Tensor) -> Tensor:
        """The utility's derivative in the decisions."""
        gains = self.gains(values)
        if self.objective.quadratic is not None:
            gains = gains - _Times.apply(_on_cpu(decisions), self.objective.quadratic)
        return self._back(gains, values)

    def blend(self, values: Tensor, others: Tensor, share: float) -> tuple[Tensor, float]:
        """Values and a factor that give the utility of `values` plus `share` times `others`'.

        A sum of the values alone would leave out `share` times the objective's other terms.
        """
        total = values.add(others, alpha=share)
        if not self.has_rest:
            return total, 1.0
        if share <= -1:
            raise NotApplicableError("where the objective has known terms, step must be below 1.")
        return total / (1 + share), 1 + share

    @cached_property
    def has_rest(self) -> bool:
        """Whether the objective has terms that the values don't scale."""
        if self.is_plain:
            return False
        return self.objective.quadratic is not None or bool(self._known_gains.any())

    def _rest(self, change: np.ndarray, total: np.ndarray) -> np.ndarray:
        """The rest at one decision less that at another, from their difference and their sum."""
        slope = self._known_gains
        if self.objective.quadratic is not None:
            slope = slope - times(self.objective.quadratic, total) / 2
        return np.einsum("...j,...j->...", slope, change)

    @staticmethod
    def _back(result: Tensor, model: Tensor) -> Tensor:
        return result.to(model.dtype).to(model.device)

    @cached_property
    def _slopes(self) -> sparse.csr_array:
        return self._reader.slopes(self.names)[0]

    @cached_property
    def _exposures(self) -> sparse.csr_array:
        return self._reader.slopes(self.names)[1]

    @cached_property
    def _known_gains(self) -> np.ndarray:
        others = {n: own for n, own in self._reader.linear.matrices.items() if n not in self.names}
        values = {}
        for name in others:
            own = self.problem.parameters[name]
            given = self.known.get(name, own.value)
            if given is None:
                raise InputError(f"the objective depends on {name} too: give it by name.")
            values[name] = flattened(name, own.shape or (), checked_values(name, own, given))
        return self.sign * AffineMap(self._reader.linear.base, others)(values)


def products(values: Tensor, rivals: Tensor) -> Tensor:
    """`[B, P]` dot products of `[B, n]` values with `[P, n]` or `[B, P, n]` rows."""
    return values @ rivals.T if rivals.dim() == 2 else (rivals @ values[..., None])[..., 0]


def draws_of(rivals: Tensor) -> Tensor:
    """`[P, n]` or `[B, P, n]` decisions as `[P, B or 1, n]`."""
    return rivals[:, None] if rivals.dim() == 2 else rivals.transpose(0, 1)


def _on_cpu(values: Tensor) -> Tensor:
    return values.cpu().double()


class _Times(torch.autograd.Function):
    """A SciPy sparse matrix times each vector along the last dimension."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, matrix: sparse.csr_array) -> Tensor:
        ctx.matrix = matrix
        return like(times(matrix, to_numpy(vectors)), vectors)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return _Times.apply(upstream, ctx.matrix.T.tocsr()), None
