"""Differentiable stand-ins for regret."""

from typing import Any

from torch import Tensor

from pno_lightning.losses.inputs import decisions_for, matched
from pno_lightning.oracles import Oracle


def spo_plus(
    predicted: Tensor, true: Tensor, oracle: Oracle, solution: Tensor | None = None, **known: Any
) -> Tensor:
    """The SPO+ loss of Elmachtoub and Grigas, a convex upper bound on regret.

    With `s = 2·predicted − true` it is `s·(x(s) − x(true))` when maximising, and its subgradient
    is `2·(x(s) − x(true))`.

    Args:
        predicted: Predicted objective coefficients, `[B, n]`.
        true: The true ones, `[B, n]`.
        oracle: Solves the problem.
        solution: Optimal decisions for `true`, which saves solving for them again.
        known: `mask`, and any other parameter of the problem by name.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> spo_plus([[1, 2, 3]], [[3, 2, 1]], oracle).tolist()
        [6.0]
    """
    oracle.require_objective("spo_plus")
    predicted, true = matched(oracle, predicted=predicted, true=true)
    if solution is None:
        solution = oracle.solve(true, **known)
    solution = decisions_for(oracle, true, "solution", solution)
    shifted = 2 * predicted - true
    return oracle.utility(shifted, oracle.solve(shifted, **known) - solution)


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
