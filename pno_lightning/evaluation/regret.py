"""Regret: what deciding on a prediction loses against deciding on the truth."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, SolverError, require_positive
from pno_lightning.evaluation.outcomes import (
    Outcome,
    arranged,
    require_repair,
    settle,
    true_constraints,
)
from pno_lightning.losses.inputs import Posed, as_decisions
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import Named, merged, to_numpy
from pno_lightning.problems import Plan
from pno_lightning.problems.base import defines
from pno_lightning.problems.parameters import to_array


class Score(NamedTuple):
    """Each `[B]`, in float64 on the CPU."""

    regret: Tensor  # infinite for a plan that nothing can repair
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
    """What deciding on a prediction loses against the best decision in hindsight.

    When maximising it is `true·(x(true) − x(predicted))`, for each sample. It is in float64, and
    has no gradient.

    `predicted` and `true` are the one parameter that is not fixed or given, or mappings by name.
    Recourse variables are chosen again under the truth. A plan that is still infeasible is
    corrected and pays the penalty, which is Hu et al.'s correctional regret; without a correction
    its regret is infinite. The other arguments are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=20, correction="remove_all"))
        >>> regret([[1, 2, 3]], [[3, 2, 1]], oracle, capacity=1).tolist()
        [2.0]
        >>> light, heavy = {"weights": [[5, 5, 5]]}, {"weights": [[10, 10, 10]]}
        >>> regret(light, heavy, oracle, values=[[1, 2, 3]])
        tensor([5.], dtype=torch.float64)
    """
    known = merged(known)
    guess, truth = (
        p if isinstance(p, Mapping) else oracle.named(oracle.positional(known), p)
        for p in (predicted, true)
    )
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
    exact = _exact(known)
    lost = score(oracle.decide(guess, exact), guess, truth, oracle, solution, exact).regret
    # Apple's GPUs have no float64, so there the result stays on the CPU.
    return lost.to(first.device) if isinstance(first, Tensor) and not first.is_mps else lost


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

    The other arguments are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> worst_regret([[1, 1, 0]], [[3, 2, 1]], pno.Oracle(pno.Knapsack(capacity=1))).tolist()
        [1.0]
    """
    require_positive(tolerance=tolerance)
    posed = Posed(predicted, true, oracle, known)
    guess, truth = (v.detach().cpu().double() for v in (posed.predicted, posed.true))
    mask = None if posed.mask is None else posed.mask.cpu()
    guess_size, true_size = (
        posed.utility.gains(v if mask is None else v * mask).abs().amax(dim=1, keepdim=True)
        for v in (guess, truth)
    )
    share = (tolerance * guess_size / true_size).nan_to_num(0.5)
    share = torch.where(share > 0, share, 0.5)
    if posed.utility.has_rest:  # rescaled, so that the objective's other terms are subtracted too
        share = share.clamp(max=0.5)
        guess = (guess - share * truth) / (1 - share)
    else:
        guess = guess - share.clamp(max=1e300) * truth
    lost = regret(guess, truth, oracle, solution, known=posed.known)
    return lost if posed.predicted.is_mps else lost.to(posed.predicted.device)


def score(
    decisions: Tensor,
    predicted: Named,
    true: Named,
    oracle: Oracle,
    solution: Tensor | None = None,
    known: Named | None = None,
) -> Score:
    """Score the decisions that were made on `predicted`, each checked to be feasible."""
    problem, known, true = oracle.problem, _exact(known or {}), _exact(true)
    truth, mask = arranged(oracle, true | known)
    if solution is None:
        solution = oracle.optimum(true, known)
    shape = len(truth[next(iter(true))]), mask.shape[1]
    chosen = to_numpy(as_decisions("decisions", decisions, oracle, *shape))
    best = to_numpy(as_decisions("solution", solution, oracle, *shape))
    plan = Plan(problem, chosen, arranged(oracle, oracle.clipped(predicted) | known)[0], truth)
    outcome = _outcome(oracle, plan, mask, list(true))
    objective = problem.objective_function
    lost = objective.advantage(truth, best, outcome.corrected)
    _require(
        (lost >= -_rounding(plan, best, outcome.corrected)) | np.isinf(outcome.penalty),
        "its regret is negative, so the solution taken as optimal is not. Check `solution`, "
        "and that the problem's own algorithm is exact.",
    )
    figures = (
        lost.clip(min=0) + outcome.penalty,
        objective.reported(truth, plan.worth(outcome.corrected) - outcome.penalty),
        objective.reported(truth, plan.worth(best)),
        1.0 * ~outcome.was_feasible,
    )
    return Score(*map(torch.from_numpy, figures))


def _outcome(oracle: Oracle, plan: Plan, mask: np.ndarray, predicted: list[str]) -> Outcome:
    problem = plan.problem
    if any(problem.parameters[name].in_constraints for name in predicted):
        require_repair(problem)
        return settle(oracle, plan, mask)
    # Only a predicted constraint excuses an infeasible decision.
    _require(
        true_constraints(plan, mask).admit(plan.decisions),
        "its decision breaks a constraint. If a solver gave it, rescale the constraints.",
    )
    if problem.recourse is not None:
        return settle(oracle, plan, mask)
    return Outcome(
        plan.decisions, np.zeros(len(plan.decisions)), np.ones(len(plan.decisions), bool)
    )


def _rounding(plan: Plan, best: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """How far a decision may seem to beat the optimum. Curved models are solved less exactly."""
    objective = plan.problem.objective_function
    sizes, gains = np.abs(best) + np.abs(chosen), np.abs(objective.gains(plan.true))
    terms = (gains * sizes).sum(axis=1) + objective.curve(best) + objective.curve(chosen)
    has_cones = defines(plan.problem, "formulation") and true_constraints(plan).formulation.cones
    if objective.quadratic is None and not has_cones:
        return 1e-8 * terms
    return 1e-6 * (terms + gains.max(axis=1) * sizes.max(axis=1))


def _exact(given: Named) -> dict[str, Any]:
    """With tensors as float64 arrays, so that the decisions come in that precision."""
    return {name: to_array(name, v) if isinstance(v, Tensor) else v for name, v in given.items()}


def _require(holds: np.ndarray, cause: str) -> None:
    if not holds.all():
        raise SolverError(int(holds.argmin()), cause)
