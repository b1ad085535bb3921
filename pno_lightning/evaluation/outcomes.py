"""What becomes of a plan once the true parameters are known: recourse, correction and penalty."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pno_lightning.errors import InputError, InvalidSampleError, NotApplicableError, renumbering
from pno_lightning.evaluation import repairs
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import Constraints, Named
from pno_lightning.problems import Plan, Problem
from pno_lightning.problems.abilities import can_repair
from pno_lightning.problems.base import defines
from pno_lightning.problems.parameters import Parameters


class Outcome(NamedTuple):
    corrected: np.ndarray  # [B, n], feasible under the true parameters where it could be repaired
    penalty: np.ndarray  # [B], infinite where it couldn't
    was_feasible: np.ndarray  # [B], with its recourse and no correction


def arranged(oracle: Oracle, given: Named) -> tuple[Parameters, np.ndarray]:
    """Every parameter, checked and with a row for each sample, and the variables' mask."""
    gains, constraints, priced, _ = oracle.reader.read(given)
    arrays, count = constraints.parameters | priced, len(gains)
    return {
        k: v if len(v) == count else v.repeat(count, 0) for k, v in arrays.items()
    }, constraints.mask


def true_constraints(plan: Plan, mask: np.ndarray | None = None) -> Constraints:
    declared = plan.problem.parameters
    own = {name: values for name, values in plan.true.items() if declared[name].in_constraints}
    everything = np.ones((1, plan.decisions.shape[1]), bool)
    return Constraints(plan.problem, own, everything if mask is None else mask)


def require_repair(problem: Problem) -> None:
    """Refuse a predicted constraint where a plan that breaks the true one couldn't be scored."""
    if not can_repair(problem):
        raise NotApplicableError(
            f"a plan made on a predicted constraint may break the true one, and this "
            f"{type(problem).__name__} doesn't say what happens then. Name the variables that "
            "wait for the truth as `recourse`, or give a `correction`. A subclass defines "
            "correct(), and formulation() or fits()."
        )


def settle(oracle: Oracle, plan: Plan, mask: np.ndarray | None = None) -> Outcome:
    """Choose the recourse again, then correct and penalise the plans that are still infeasible."""
    constraints = true_constraints(plan, mask)
    decisions = repairs.with_recourse(oracle, plan, plan.decisions, constraints)
    feasible = constraints.admit(decisions)
    outcome = Outcome(decisions, np.zeros(len(feasible)), feasible)
    if len(broken := np.flatnonzero(~feasible)):
        with renumbering(broken):
            repaired = _repair(oracle, plan.select(broken), constraints.select(broken))
        outcome.corrected[broken], outcome.penalty[broken] = repaired
    return outcome


def achieved(oracle: Oracle, plan: Plan, mask: np.ndarray | None = None) -> np.ndarray:
    """The worth after recourse and correction, less the penalty."""
    outcome = settle(oracle, plan, mask)
    return plan.worth(outcome.corrected) - outcome.penalty


def _repair(oracle: Oracle, plan: Plan, constraints: Constraints) -> tuple[np.ndarray, np.ndarray]:
    problem, count = plan.problem, len(plan.decisions)
    is_own = defines(problem, "correct")
    if is_own:  # on a copy, so that a user's function may work in place
        corrected = problem.correct(replace(plan, decisions=plan.decisions.copy()))
        corrected = np.asarray(corrected, dtype=float)
        _require_shape("correction", corrected, plan.decisions.shape)
    elif rule := getattr(problem, "correction", None):
        corrected = repairs.RULES[rule](oracle, plan, constraints.formulation)
    else:
        return plan.decisions, np.full(count, np.inf)
    corrected = repairs.with_recourse(oracle, plan, corrected, constraints)
    fitting = constraints.admit(corrected)
    if is_own:
        _require(fitting, "the correction left its decision infeasible.")
    penalty = np.asarray(problem.penalize(plan, corrected.copy()), dtype=float)
    _require_shape("penalty", penalty, (count,))
    _require((penalty >= 0) & np.isfinite(penalty), "a penalty must be finite, and 0 or more.")
    return corrected, np.where(fitting, penalty, np.inf)


def _require_shape(what: str, result: np.ndarray, shape: tuple[int, ...]) -> None:
    if result.shape != shape:
        raise InputError(f"the {what} returned shape {list(result.shape)}; expected {list(shape)}.")


def _require(holds: np.ndarray, cause: str) -> None:
    if not holds.all():
        raise InvalidSampleError(int(holds.argmin()), cause)
