"""How sure a study's means are, given its seeds and its test samples."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats


class Estimate(NamedTuple):
    mean: float
    low: float  # of the 95% interval
    high: float
    p: float  # two-sided, against a true mean of zero


def bootstrap_interval(values: np.ndarray) -> tuple[float, float]:
    """The mean's 95% percentile bootstrap interval; NaN unless the values are finite and vary."""
    if len(set(values)) < 2 or np.isinf(values).any():
        return math.nan, math.nan
    found = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    return found.low, found.high


def welch(values: np.ndarray, baseline: np.ndarray) -> float:
    """The p of Welch's test; NaN unless there is a variance to judge by."""
    if min(len(values), len(baseline)) < 2 or len(set(values)) == len(set(baseline)) == 1:
        return math.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one is constant
        return stats.ttest_ind(values, baseline, equal_var=False).pvalue


def estimate(by_seed: list[np.ndarray], stake: float) -> Estimate:
    """The mean of each seed's per-sample figures.

    Noise comes from the test samples and from the seeds. Seeds may share their samples, so more of
    them don't shrink the first part.

    A few samples may well all agree, and Student's t then sees no noise. But n samples miss a share
    q of all cases with probability (1 − q)ⁿ, and those cases may go the other way by the usual
    size of a figure, or by `stake` if all are zero. The interval leaves room for them.
    """
    means, count = np.array([each.mean() for each in by_seed]), min(map(len, by_seed))
    mean = means.mean()
    if count < 2:
        return Estimate(mean, -math.inf, math.inf, math.nan)
    sizes = np.abs(np.concatenate(by_seed))
    usual = sizes[sizes > 0].mean() if sizes.any() else stake or math.inf
    margin = (1 - 0.025 ** (1 / count)) * (usual + abs(mean))
    p = min(1.0, 2 * (1 + abs(mean) / usual) ** -count)
    parts = [(np.mean([each.var(ddof=1) / len(each) for each in by_seed]), count - 1)]
    if len(means) > 1:
        parts.append((means.var(ddof=1) / len(means), len(means) - 1))
    if variance := sum(part for part, _ in parts):
        freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
        student = stats.t(freedom, scale=math.sqrt(variance))
        margin, p = max(margin, student.ppf(0.975)), max(p, 2 * student.sf(abs(mean)))
    return Estimate(mean, mean - margin, mean + margin, p)
