"""The regularised optimum as a differentiable function of the gains."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.autograd.function import once_differentiable

from pno_lightning.errors import InputError, NotApplicableError, renumbering, require_positive
from pno_lightning.oracles.inputs import Constraints, like, to_numpy
from pno_lightning.oracles.regularized.hull import nearest_point
from pno_lightning.oracles.regularized.projection import project_backward
from pno_lightning.problems.base import defines
from pno_lightning.problems.parameters import to_array

# From gains and γ to the regularised optima, or without γ to the decisions.
Solve = Callable[[np.ndarray, float | None, Constraints], np.ndarray]


def gamma_and_units(gamma: Any) -> tuple[float, np.ndarray | None]:
    """One γ. For a γ by variable, also the units in which that one gives the same penalty."""
    if not isinstance(gamma, float) and (each := to_array("gamma", gamma)).ndim:
        for extreme in (each.min(), each.max()):
            require_positive(**{"gamma (γ)": extreme})
        return float(each.max()), np.sqrt(each.max() / each)
    require_positive(**{"gamma (γ)": gamma})
    return float(gamma), None


def regularized(
    gains: Tensor, gamma: float, units: np.ndarray | None, constraints: Constraints, solve: Solve
) -> Tensor:
    if not len(gains):
        return gains
    if units is not None:
        factors = like(units, gains)
        constraints = _in_units(constraints, units)
        return factors * regularized(gains * factors, gamma, None, constraints, solve)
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


def _in_units(constraints: Constraints, units: np.ndarray) -> Constraints:
    """The relaxation, over each variable divided by its unit."""
    if not defines(constraints.problem, "formulation") or constraints.formulation.relaxed.separate:
        raise NotApplicableError("a gamma for each variable needs a model with all rows listed.")
    f, key = constraints.formulation.relaxed, units.tobytes()
    if units.shape != (f.variables,):
        raise InputError(f"gamma has shape {list(units.shape)}; expected [] or [{f.variables}].")
    if f.scalings.get("smoothing", [None])[0] != key:
        scale = sparse.diags_array(units, format="csr")
        scaled = f.with_arrays(
            coefficients=f.coefficients * units[f.columns],
            lower=f.lower / units,
            upper=f.upper / units,
            quadratic=None if f.quadratic is None else scale @ f.quadratic @ scale,
        )
        f.scalings["smoothing"] = key, scaled
    everything = np.ones((1, f.variables), bool)
    return Constraints(constraints.problem, {}, everything, f.scalings["smoothing"][1])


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
