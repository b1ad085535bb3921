"""Differentiable stand-ins for regret."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor

from pno_lightning.errors import require_choice, require_positive
from pno_lightning.losses.inputs import matched, optimum, solve_each, with_gradient
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import as_mask

Projection = Literal["norm", "mean", "both", "none"]


def spo_plus(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    solution: Tensor | None = None,
    relaxed: bool = False,
    **known: Any,
) -> Tensor:
    """The SPO+ loss of Elmachtoub and Grigas, a convex upper bound on regret.

    With `s = 2·predicted − true` it is `s·(x(s) − x(true))` when maximising, and its subgradient
    is `2·(x(s) − x(true))`.

    Args:
        predicted: Predicted objective coefficients, `[B, n]`.
        true: The true ones, `[B, n]`.
        oracle: Solves the problem.
        solution: Optimal decisions for `true`, which saves solving for them again.
        relaxed: Use the linear relaxation throughout, for `solution` too.
        known: `mask`, and any other parameter of the problem by name.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> spo_plus([[1, 2, 3]], [[3, 2, 1]], oracle).tolist()
        [6.0]
    """
    predicted, true = matched(oracle, predicted=predicted, true=true)
    solve = oracle.solve_relaxed if relaxed else oracle.solve
    best = solve(true, **known) if solution is None else optimum(oracle, true, solution, known)
    shifted = 2 * predicted - true
    return oracle.utility(shifted, solve(shifted, **known) - best)


def qptl(predicted: Tensor, true: Tensor, oracle: Oracle, gamma: float, **known: Any) -> Tensor:
    """The quadratic programming task loss of Wilder, Dilkina and Tambe.

    It is minus the true value of `oracle.solve_regularized(predicted, gamma)` when maximising.
    A larger `gamma` gives a smoother loss, further from the true decisions. The other arguments
    are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> qptl([[2, 1]], [[4, 0]], oracle, gamma=1.0).round(decimals=6).tolist()
        [-3.0]
    """
    predicted, true = matched(oracle, predicted=predicted, true=true)
    return -oracle.utility(true, oracle.solve_regularized(predicted, gamma, **known))


def perturbation_gradient(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    step: float = 0.1,
    central: bool = False,
    **known: Any,
) -> Tensor:
    """The perturbation gradient loss of Huang and Gupta, which tends to minus the true value.

    With `V` the optimal value and h = `step`, it is `(V(predicted − h·true) − V(predicted)) / h`
    when maximising, or the `central` difference.
    """
    require_positive(step=step)
    predicted, true = matched(oracle, predicted=predicted, true=true)
    ahead = predicted.add(true, alpha=step) if central else predicted
    ends = torch.stack([predicted.sub(true, alpha=step), ahead])
    low, high = oracle.utility(ends, solve_each(oracle, ends, known)).unbind()
    return (low - high) / (step * (1 + central))


def identity(
    predicted: Tensor, true: Tensor, oracle: Oracle, projection: Projection = "norm", **known: Any
) -> Tensor:
    """Identity with projection (Sahoo et al.): minus the decision's true value.

    The gradient is that of `−true·P(predicted)`, where P divides by the `norm`, subtracts the
    `mean`, does `both` or `none`. The decision is made on `predicted` itself, since in most
    problems a shift would change it.
    """
    require_choice("projection", projection, get_args(Projection))
    predicted, true = matched(oracle, predicted=predicted, true=true)
    value = -oracle.utility(true, oracle.solve(predicted, **known))
    pair, mask = torch.stack([predicted.detach(), -true]), as_mask(known.get("mask"), true)
    real = torch.ones_like(true[:1]) if mask is None else mask
    if projection in ("mean", "both"):
        pair = pair - (pair * real).sum(2, keepdim=True) / real.sum(1, keepdim=True).clamp(min=1)
    point, gradient = (pair if mask is None else pair * mask).unbind()
    if projection in ("norm", "both"):
        length = point.norm(dim=1, keepdim=True)
        length = length + (length == 0)
        unit = point / length
        gradient = (gradient - unit * (unit * gradient).sum(dim=1, keepdim=True)) / length
    return with_gradient(value, predicted, gradient)
