"""Regret: what deciding on a prediction loses against deciding on the truth."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.errors import SolverError
from pno_lightning.losses.inputs import matched
from pno_lightning.oracles import Oracle


def regret(
    predicted: Tensor, true: Tensor, oracle: Oracle, solution: Tensor | None = None, **known: Any
) -> Tensor:
    """`true·(x(true) − x(predicted))` when maximising: `[B]`, in float64, without gradient.

    The arguments are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> regret([[1, 2, 3]], [[3, 2, 1]], oracle).tolist()
        [2.0]
    """
    predicted, true = matched(oracle, predicted=predicted, true=true)
    return score(oracle.solve(_precise(predicted), **known), true, oracle, solution, **known)


def score(
    decisions: Tensor, true: Tensor, oracle: Oracle, solution: Tensor | None = None, **known: Any
) -> Tensor:
    """The regret of given decisions, each of which is checked to be feasible."""
    device = decisions.device
    if solution is None:
        solution = oracle.solve(_precise(true), **known)
    batches = matched(oracle, decisions=decisions, true=true, solution=solution)
    decisions, true, solution = map(_precise, batches)
    _require(
        oracle.is_feasible(decisions, **known),
        "its decision breaks a constraint. If a solver gave it, rescale the constraints.",
    )
    lost = oracle.utility(true, solution - decisions)
    rounding = 1e-9 * (true.abs() * (solution.abs() + decisions.abs())).sum(dim=1)
    _require(
        lost >= -rounding,
        "its regret is negative, so the solution taken as optimal is not. Check `solution`, "
        "and that the problem's own algorithm is exact.",
    )
    return lost.clamp(min=0).to(device)


def _precise(batch: Tensor) -> Tensor:
    return batch.detach().to(torch.float64)


def _require(holds: Tensor, cause: str) -> None:
    if not holds.all():
        raise SolverError(int((~holds).nonzero()[0]), cause)
