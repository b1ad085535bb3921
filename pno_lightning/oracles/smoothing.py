"""The regularised optimum as a differentiable function of the gains."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pno_lightning.errors import renumbering
from pno_lightning.oracles.inputs import Constraints, like, to_numpy
from pno_lightning.oracles.regularized.hull import nearest_point
from pno_lightning.oracles.regularized.projection import project_backward
from pno_lightning.problems.base import defines

# From gains and γ to the regularised optima, or without γ to the decisions.
Solve = Callable[[np.ndarray, float | None, Constraints], np.ndarray]


def regularized(gains: Tensor, gamma: float, constraints: Constraints, solve: Solve) -> Tensor:
    if not len(gains):
        return gains
    if defines(constraints.problem, "formulation"):
        return _Regularized.apply(gains, gamma, constraints, solve)
    points = []
    for sample, row in enumerate(to_numpy(gains)):
        own = constraints.select(slice(sample, sample + 1))
        with renumbering([sample]):
            found = nearest_point(row, gamma, partial(_decision, solve, own))
        point, face = (like(array, gains) for array in found)
        change = (gains[sample] - gains[sample].detach()) / (2 * gamma)
        points.append(point + face.T @ (face @ change))
    return torch.stack(points)


def _decision(solve: Solve, constraints: Constraints, gains: np.ndarray) -> np.ndarray:
    return solve(gains[None], None, constraints)[0]


class _Regularized(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, gains: Tensor, gamma: float, constraints: Constraints, solve: Solve
    ) -> Tensor:
        # The face is read from the float64 optimum, whatever precision the caller gets.
        ctx.points = solve(to_numpy(gains), gamma, constraints)
        ctx.gamma, ctx.formulation = gamma, constraints.formulation
        return like(ctx.points.copy(), gains)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        on_face = project_backward(ctx.points, to_numpy(upstream), ctx.formulation, ctx.gamma)
        return like(on_face / (2 * ctx.gamma), upstream), None, None, None
