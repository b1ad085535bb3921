"""Which method to use, how much it gains over the baseline, and whether that is beyond noise."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from pno_lightning.studies.plan import Study
from pno_lightning.studies.tables import escaped


class Gain(NamedTuple):
    mean: float
    low: float
    high: float


def paired_gain(differences: list[np.ndarray]) -> Gain:
    """The mean of each seed's per-sample differences, with a 95% interval.

    Noise comes from the test samples and from the seeds. Seeds may share their samples, so more of
    them don't shrink the first part.
    """
    means, count = np.array([each.mean() for each in differences]), min(map(len, differences))
    if count < 2:
        return Gain(means.mean(), -math.inf, math.inf)
    parts = [(np.mean([each.var(ddof=1) / len(each) for each in differences]), count - 1)]
    if len(means) > 1:
        parts.append((means.var(ddof=1) / len(means), len(means) - 1))
    if not (variance := sum(part for part, _ in parts)):
        return Gain(*[means.mean()] * 3)
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
    margin = stats.t.ppf(0.975, freedom) * math.sqrt(variance)
    return Gain(means.mean(), means.mean() - margin, means.mean() + margin)


def verdict(study: Study, results: pd.DataFrame, folder: Path) -> str:
    """A paragraph for each cell of the other axes."""
    others = [axis for axis in study.axes if axis != "method"]
    paragraphs = []
    for cell, runs in results[results["error"] == ""].groupby(others, sort=False):
        varying = [f"{a} {v}" for a, v in zip(others, cell, strict=True) if len(study.axes[a]) > 1]
        title = f"{', '.join(varying)}: " if varying else ""
        baseline = str(study.baselines.get("method", next(iter(study.methods))))
        paragraphs.append(escaped(title + _judge(runs, baseline, folder)))
    return "\n" + "\n\n".join(paragraphs) + "\n"


def _judge(runs: pd.DataFrame, baseline: str, folder: Path) -> str:
    if "val/regret" not in runs or baseline not in set(runs["method"]):
        return f"No verdict: it needs validation data, and a finished run of {baseline}."
    # Chosen on validation data, so that the test figure isn't the luckiest of many.
    best = runs.groupby("method", sort=False)["val/regret"].mean().idxmin()
    if best == baseline:
        return f"Best on validation data: {baseline}, the baseline. No other method gains on it."
    regrets = {
        (run.method, run.seed): np.array(
            json.loads((folder / run.folder / "test.json").read_bytes())["regrets"]
        )
        for run in runs[runs["method"].isin([best, baseline])].itertuples()
    }
    seeds = [seed for method, seed in regrets if method == best and (baseline, seed) in regrets]
    if not seeds:
        return f"No verdict: {best} and {baseline} have no finished seed in common."
    gain = paired_gain([regrets[baseline, seed] - regrets[best, seed] for seed in seeds])
    before = np.mean([regrets[baseline, seed].mean() for seed in seeds])
    share = f", or {abs(gain.mean) / before:.1%}," if before else ""
    if gain.low > 0:
        outcome = "That gain is beyond noise."
    elif gain.high < 0:
        outcome = f"That loss is beyond noise: keep {baseline}."
    else:
        outcome = "That is within noise."
    return (
        f"Best on validation data: {best}. On the {len(regrets[best, seeds[0]]):,} test samples "
        f"its mean regret is {abs(gain.mean):.4g}{share} {'below' if gain.mean >= 0 else 'above'} "
        f"{baseline}'s {before:.4g} (95% interval of the gain: {gain.low:.4g} to {gain.high:.4g}). "
        f"{outcome}"
    )
