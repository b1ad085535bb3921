"""Choosing among given plans by their worth over scenarios, which suits any correction."""

import math

import numpy as np

from pno_lightning.evaluation.trials import Trials
from pno_lightning.problems import Plan
from pno_lightning.problems.abilities import corrects_from_prediction

AT_ONCE = 2**21  # items whose plans are held in memory together


def best_candidates(
    trials: Trials,
    samples: np.ndarray,
    options: dict[str, np.ndarray],
    scenarios: dict[str, np.ndarray],
    tail: float,
) -> np.ndarray:
    """For each sample, which of its `options` gives the plan that does best in its `scenarios`.

    Both hold `[samples, how many, n]` for each predicted parameter.
    """
    tried, count = (next(iter(own.values())).shape[1] for own in (options, scenarios))
    owner = np.arange(len(samples)).repeat(tried)
    plans = trials.plan(samples[owner], {k: v.reshape(len(owner), -1) for k, v in options.items()})
    distinct = np.arange(len(owner))
    if not corrects_from_prediction(plans.problem):
        recourse = plans.problem.recourse
        chosen = plans.decisions if recourse is None else plans.decisions[:, ~recourse]
        distinct = np.unique(np.column_stack([owner, chosen]), axis=0, return_index=True)[1]
    totals, possible = np.zeros(len(owner)), np.full(len(owner), -1)
    size, objective = sum(v[0].size for v in scenarios.values()), plans.problem.objective_function
    parts = min(math.ceil(len(distinct) * size / AT_ONCE), len(distinct))
    for some in np.array_split(distinct, parts):
        each = plans.select(some.repeat(count))
        true = each.true | {
            name: values[owner[some]].reshape(each.true[name].shape)
            for name, values in trials.oracle.clipped(scenarios).items()
        }
        plan = Plan(each.problem, each.decisions, each.predicted, true)
        achieved = trials.achieved(samples[owner[some]].repeat(count), plan)
        if tail < 1:  # the objective's constant may make a scenario one of the worst
            achieved = objective.sign * objective.reported(true, achieved)
        achieved = achieved.reshape(len(some), count)
        possible[some] = np.isfinite(achieved).sum(axis=1)
        totals[some] = tail_mean(np.where(np.isfinite(achieved), achieved, 0), tail)
    # Of the plans that can be repaired in the most scenarios, the best.
    means, counts = (own.reshape(len(samples), -1) for own in (totals, possible))
    means[counts < counts.max(axis=1, keepdims=True)] = -np.inf
    return means.argmax(axis=1)


def tail_weights(count: int, tail: float) -> np.ndarray:
    """Those of equally likely outcomes, the worst first, in the mean of their worst share."""
    return np.diff((np.arange(count + 1) / (tail * count)).clip(max=1))


def tail_mean(worth: np.ndarray, tail: float) -> np.ndarray:
    if tail == 1:
        return worth.mean(axis=-1)
    return (np.sort(worth) * tail_weights(worth.shape[-1], tail)).sum(axis=-1)
