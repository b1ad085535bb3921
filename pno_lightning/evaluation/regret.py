"""Regret: what deciding on a prediction loses against deciding on the truth."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, SolverError, require_positive
from pno_lightning.losses.inputs import decisions_for, matched
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import as_mask
from pno_lightning.problems.base import to_array
from pno_lightning.problems.plan import Outcome, Plan

Named = Mapping[str, Any]


class Score(NamedTuple):
    """Each `[B]`, in float64 on the CPU."""

    regret: Tensor
    objective: Tensor  # of the corrected decision, with its penalty
    optimum: Tensor
    corrected: Tensor  # 1 where the decision needed correcting


def regret(
    predicted: Tensor | Named,
    true: Tensor | Named,
    oracle: Oracle,
    solution: Tensor | None = None,
    **known: Any,
) -> Tensor:
    """`true·(x(true) − x(predicted))` when maximising: `[B]`, in float64, without gradient.

    `predicted` and `true` are the problem's first parameter, or mappings from parameter names.
    Where they hold a constraint's parameter this is Hu et al.'s correctional regret: an infeasible
    decision is corrected first, and pays the penalty. The other arguments are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=20, correction="remove_all"))
        >>> regret([[1, 2, 3]], [[3, 2, 1]], oracle, capacity=1).tolist()
        [2.0]
        >>> light, heavy = {"weights": [[5, 5, 5]]}, {"weights": [[10, 10, 10]]}
        >>> regret(light, heavy, oracle, values=[[1, 2, 3]])
        tensor([5.], dtype=torch.float64)
    """
    primary = oracle.problem.primary or oracle.problem.objective
    guess, truth = (p if isinstance(p, Mapping) else {primary: p} for p in (predicted, true))
    if guess.keys() != truth.keys() or not guess or guess.keys() & known.keys():
        raise InputError(
            f"predicted has {list(guess)} and true has {list(truth)}: they must name the same "
            "parameters, and none that is also given by keyword."
        )
    first = next(iter(guess.values()))
    guess, truth = ({name: to_array(name, v) for name, v in p.items()} for p in (guess, truth))
    for name in guess:
        if guess[name].shape != truth[name].shape:
            raise InputError(
                f"the predicted {name} has shape {list(guess[name].shape)}, but the true one "
                f"{list(truth[name].shape)}. They must be the same."
            )
    lost = score(oracle.solve(**guess, **known), guess, truth, oracle, solution, **known).regret
    return lost.to(first.device) if isinstance(first, Tensor) else lost


def worst_regret(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    solution: Tensor | None = None,
    tolerance: float = 1e-7,
    **known: Any,
) -> Tensor:
    """The regret of the worst decision among those that are optimal for `predicted`.

    It solves with the true values subtracted at `tolerance` of the prediction's size, so near-ties
    within that count as ties.

    Example:
        >>> import pno_lightning as pno
        >>> worst_regret([[1, 1, 0]], [[3, 2, 1]], pno.Oracle(pno.Knapsack(capacity=1))).tolist()
        [1.0]
    """
    require_positive(tolerance=tolerance)
    guess, truth = (v.detach().double() for v in matched(oracle, predicted=predicted, true=true))
    mask = as_mask(known.get("mask"), guess)
    guess_size, true_size = (
        oracle.problem.coefficients(v if mask is None else v * mask).abs().amax(dim=1, keepdim=True)
        for v in (guess, truth)
    )
    share = (tolerance * guess_size / true_size).nan_to_num(0.5)
    share = torch.where(share > 0, share, 0.5)
    if not oracle.problem.has_known_part:
        return regret(guess - share.clamp(max=1e300) * truth, truth, oracle, solution, **known)
    share = share.clamp(max=0.5)  # and rescaled, so that the known part is subtracted too
    return regret((guess - share * truth) / (1 - share), truth, oracle, solution, **known)


def score(
    decisions: Tensor,
    predicted: Named,
    true: Named,
    oracle: Oracle,
    solution: Tensor | None = None,
    **known: Any,
) -> Score:
    """Score the decisions that were made on `predicted`, each checked to be feasible."""
    problem = oracle.problem
    truth = oracle.parameters(**true, **known)[0]
    if solution is None:
        solution = oracle.solve(**{name: to_array(name, v) for name, v in true.items()}, **known)
    values = torch.from_numpy(truth[problem.objective])
    chosen = to_array("", decisions_for(oracle, values, "decisions", decisions))
    best = to_array("", decisions_for(oracle, values, "solution", solution))
    plan = Plan(problem, chosen, oracle.parameters(**predicted, **known)[0], truth)
    # Only a predicted constraint excuses an infeasible decision.
    excused = set(true) != {problem.objective}
    outcome = (
        plan.settle()
        if excused
        else Outcome(chosen, np.zeros(len(chosen)), np.ones(len(chosen), bool))
    )
    _require(
        oracle.is_feasible(outcome.corrected, **true, **known).numpy(),
        "its decision breaks a constraint. If a solver gave it, rescale the constraints.",
    )
    lost = plan.worth(best - outcome.corrected)
    terms = np.abs(problem.coefficients(truth[problem.objective]))
    size = (terms * (np.abs(best) + np.abs(outcome.corrected))).sum(axis=1)
    _require(
        lost >= -1e-8 * size,
        "its regret is negative, so the solution taken as optimal is not. Check `solution`, "
        "and that the problem's own algorithm is exact.",
    )
    figures = (
        lost.clip(min=0) + outcome.penalty,
        problem.sign * (plan.worth(outcome.corrected) - outcome.penalty) + problem.constant,
        problem.sign * plan.worth(best) + problem.constant,
        1.0 * ~outcome.was_feasible,
    )
    return Score(*map(torch.from_numpy, figures))


def _require(holds: np.ndarray, cause: str) -> None:
    if not holds.all():
        raise SolverError(int(holds.argmin()), cause)
