"""Differentiable stand-ins for regret."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor

from pno_lightning.errors import require_choice, require_positive
from pno_lightning.losses.inputs import Posed, with_gradient
from pno_lightning.oracles import Oracle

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
        known: `mask`, and any other parameter of the problem: by keyword, or all in one mapping
            as `known=`, which suits a parameter that is named like an argument here.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> spo_plus([[1, 2, 3]], [[3, 2, 1]], oracle).tolist()
        [6.0]
    """
    posed = Posed(predicted, true, oracle, known)
    shifted = 2 * posed.predicted - posed.true
    if not relaxed:
        return posed.utility.advantage(shifted, posed.decide(shifted), posed.optimum(solution))
    if solution is None:
        solution = oracle.relaxed(oracle.named(posed.names, posed.true), posed.known, False)
    rival = oracle.relaxed(oracle.named(posed.names, shifted), posed.known, True)
    return posed.utility.advantage(shifted, rival, posed.optimum(solution))


def qptl(predicted: Tensor, true: Tensor, oracle: Oracle, gamma: Any, **known: Any) -> Tensor:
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
    posed = Posed(predicted, true, oracle, known)
    points = oracle.solve_regularized(posed.predicted, gamma, known=posed.known)
    return -posed.utility(posed.true, points)


def perturbation_gradient(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    step: float = 0.1,
    central: bool = False,
    **known: Any,
) -> Tensor:
    """A finite-difference loss that tends to minus the decision's true value (Huang and Gupta).

    With `V` the optimal value and h = `step`, it is `(V(predicted − h·true) − V(predicted)) / h`
    when maximising, or the `central` difference. The other arguments are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> perturbation_gradient([[3, 1]], [[2, 4]], oracle, step=0.5).tolist()
        [-2.0]
    """
    require_positive(step=step)
    posed = Posed(predicted, true, oracle, known)
    behind, low_factor = posed.utility.blend(posed.predicted, posed.true, -step)
    ahead, high_factor = posed.utility.blend(posed.predicted, posed.true, step * central)
    ends = torch.stack([behind, ahead])
    low, high = posed.utility(ends, posed.decide_each(ends)).unbind()
    if posed.utility.has_rest:
        low, high = low * low_factor, high * high_factor
    return (low - high) / (step * (1 + central))


def identity(
    predicted: Tensor, true: Tensor, oracle: Oracle, projection: Projection = "norm", **known: Any
) -> Tensor:
    """Identity with projection (Sahoo et al.): minus the decision's true value.

    The gradient is that of `−true·P(predicted)`, where the `projection` P divides by the `norm`,
    subtracts the `mean`, does `both` or `none`. The decision is made on `predicted` itself, since
    in most problems a shift would change it. The other arguments are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> identity([[3, 1]], [[2, 4]], oracle).tolist()
        [-2.0]
    """
    require_choice("projection", projection, get_args(Projection))
    posed = Posed(predicted, true, oracle, known)
    predicted, true, utility = posed.predicted, posed.true, posed.utility
    decisions = posed.decide(predicted)
    value = -utility(true, decisions)
    wanted = true if utility.is_plain else utility.exposure(utility.marginal_gains(true, decisions))
    pair, mask = torch.stack([predicted.detach(), -wanted]), posed.mask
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
