"""What a prediction's plan is worth under the truth, and the exact gradient of that."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pno_lightning.errors import renumbering
from pno_lightning.evaluation.elastic import elastic
from pno_lightning.evaluation.outcomes import settle, true_constraints
from pno_lightning.evaluation.repairs import second_stage
from pno_lightning.evaluation.trials import Trials
from pno_lightning.oracles.sensitivity import Face, Slopes, sum_by, through_optimum, worth_slope
from pno_lightning.problems import Formulation, ParametricProblem, Plan, Problem
from pno_lightning.problems.base import defines
from pno_lightning.problems.formulation import take

BREACH_PRICE = 100  # beside the dearest variable's, so about one plan in 100 is left beyond repair


class Realized(NamedTuple):
    worth: np.ndarray  # [B]; finite even for a plan beyond repair, which pays for its breaches
    gradient: np.ndarray  # [B, n], in the prediction


def has_gradient(problem: Problem) -> bool:
    """Whether both stages are linear or quadratic programs that are affine in the parameters."""
    if not isinstance(problem, ParametricProblem) or problem._cones:
        return False
    return not defines(problem, "correct") and "penalize" not in vars(problem)


def realized_worth(trials: Trials, samples: np.ndarray, plan: Plan) -> np.ndarray:
    """`Trials.achieved`, with a price on the breaches of a plan that is beyond repair."""
    worth = trials.achieved(samples, plan)
    if len(lost := np.flatnonzero(np.isinf(worth))):
        own = plan.select(lost)
        f = true_constraints(own, take(trials.mask, samples[lost])).formulation
        with renumbering(samples[lost]):
            worth[lost] = _with_breaches(trials, own, f).worth
    return worth


def realized(
    trials: Trials, slopes: Slopes, predicted: dict[str, np.ndarray], relax: bool
) -> Realized:
    """For one prediction of each sample. With `relax`, no variable of either stage is whole."""
    samples = np.arange(len(next(iter(predicted.values()))))
    if relax:
        inside = trials.oracle.clipped(predicted)
        others = {name: v for name, v in trials.true.items() if name not in predicted}
        decisions = trials.oracle.relaxed(inside, others, predicted=True).numpy()
        plan = Plan(trials.problem, decisions, trials.true | inside, trials.true)
    else:
        plan = trials.plan(samples, predicted)
    foreseen = replace(plan, true=plan.predicted)
    first, second = (true_constraints(p, trials.mask).formulation for p in (foreseen, plan))
    if relax:
        first = first.relaxed
        worth, by_plan = _with_breaches(trials, plan, second.relaxed)
    else:
        worth, by_plan = _after_the_truth(trials, plan, second)
    gains = plan.problem.objective_function.gains(plan.predicted)
    gradient = slopes.pull_back(through_optimum(first, gains, plan.decisions, by_plan))
    is_clipped = np.hstack([plan.predicted[name] != own for name, own in predicted.items()])
    return Realized(worth, np.where(is_clipped, 0.0, gradient))


def _after_the_truth(trials: Trials, plan: Plan, f: Formulation) -> Realized:
    """The worth, and its gradient in the plan."""
    problem, first = plan.problem, _first_stage(plan.problem, f)
    final, penalty, _ = settle(trials.oracle, plan, trials.mask)
    change = (final - plan.decisions) * first
    moved = np.abs(change) > 1e-9 * np.abs(plan.decisions).max(axis=1, keepdims=True)
    paying = getattr(problem, "move_price", 0.0) * np.sign(change) * moved
    upstream = worth_slope(f, problem.objective_function.gains(plan.true), final) - paying
    face = Face.at(f, final)
    if getattr(problem, "correction", None) == "scale":
        gradient = _through_scaling(face, upstream, plan.decisions * first, final, first)
    else:  # what the correction moved is settled by the truth, like the recourse
        face.free &= moved | ~first
        gradient = face.reduced(upstream, *face.solve(upstream)) * ~moved
    result = Realized(plan.worth(final) - penalty, (gradient + paying) * first)
    if len(lost := np.flatnonzero(np.isinf(penalty))):
        with renumbering(lost):
            breached = _with_breaches(trials, plan.select(lost), f.select(lost))
        result.worth[lost], result.gradient[lost] = breached
    return result


def _through_scaling(
    face: Face, upstream: np.ndarray, planned: np.ndarray, final: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """The share of the plan is one more free variable, and a bound that it meets one more row."""
    (count, height), width = face.tight.shape, len(first)
    sizes = np.square(planned).sum(axis=1, keepdims=True)
    share = (planned * final).sum(axis=1, keepdims=True) / np.where(sizes > 0, sizes, 1)
    bounded = (face.at_lower | face.at_upper) & (planned != 0)
    loads = sum_by(face.rows, face.coefficients * planned[:, face.columns], height)
    every = np.arange(width)
    scaled = replace(
        face,
        rows=np.r_[face.rows, height + every, np.arange(height + width)],
        columns=np.r_[face.columns, every, np.full(height + width, width)],
        coefficients=np.hstack([face.coefficients, np.ones((count, width)), loads, planned]),
        tight=np.hstack([face.tight, bounded]),
        free=np.hstack([face.free & ~first, (share > 0) & (share < 1 - 1e-9)]),
        quadratic=None,  # the recourse is at its best, so how it moves is of no account
    )
    upstream = np.hstack([upstream, (upstream * planned).sum(axis=1, keepdims=True)])
    return np.where(sizes > 0, share, 1) * scaled.reduced(upstream, *scaled.solve(upstream))[:, :-1]


def _with_breaches(trials: Trials, plan: Plan, f: Formulation) -> Realized:
    """The worth and its gradient in the plan, where any row or bound may be broken at a price."""
    first, gains = _first_stage(plan.problem, f), plan.problem.objective_function.gains(plan.true)
    gains = gains + np.zeros_like(plan.decisions)
    price = BREACH_PRICE * np.abs(worth_slope(f, gains, plan.decisions)).max(axis=1)
    price[price == 0] = BREACH_PRICE
    model, gains = elastic(f, np.ones(len(f.equal), bool), gains, price)
    waiting = np.r_[~first, np.ones(model.variables - f.variables, bool)]
    points = np.zeros_like(gains)
    points[:, : f.variables] = plan.decisions * first
    if waiting.any():
        own_gains = worth_slope(model, gains, points)[:, waiting]
        second = second_stage(model, waiting, points)
        points[:, waiting] = trials.oracle.solve_formulation(own_gains, second)
    face, upstream = Face.at(model, points), worth_slope(model, gains, points)
    face.free &= waiting
    gradient = face.reduced(upstream, *face.solve(upstream))[:, : f.variables]
    beyond = (plan.decisions - plan.decisions.clip(f.lower, f.upper)) * first
    beyond[np.abs(beyond) <= 1e-9 * np.abs(plan.decisions)] = 0
    return Realized(
        model.worth(gains, points) - price * np.abs(beyond).sum(axis=1),
        (gradient - price[:, None] * np.sign(beyond)) * first,
    )


def _first_stage(problem: Problem, f: Formulation) -> np.ndarray:
    return np.ones(f.variables, bool) if problem.recourse is None else ~problem.recourse
