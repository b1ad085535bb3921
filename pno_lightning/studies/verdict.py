"""Which method to use, how much it gains over the baseline, and whether that is beyond noise."""

from pathlib import Path

import numpy as np
import pandas as pd

from pno_lightning.studies.grid import Study
from pno_lightning.studies.intervals import estimate
from pno_lightning.studies.results import regret_at_stake, regrets_by_seed
from pno_lightning.studies.tables import escaped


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
    ours, theirs = (regrets_by_seed(runs[runs["method"] == m], folder) for m in (best, baseline))
    seeds = [seed for seed in ours if seed in theirs]
    if not seeds:
        return f"No verdict: {best} and {baseline} have no finished seed in common."
    if any(len(ours[seed]) != len(theirs[seed]) for seed in seeds):
        return f"No verdict: {best} and {baseline} were tested on different samples."
    failing = [sum(np.isinf(each[seed]).sum() for seed in seeds) for each in (ours, theirs)]
    if any(failing):
        return (
            f"Best on validation data: {best}. Over all seeds, {failing[0]:,} of its test plans "
            f"and {failing[1]:,} of {baseline}'s are beyond repair, so no gain can be measured."
        )
    gain = estimate([theirs[seed] - ours[seed] for seed in seeds], regret_at_stake(runs))
    before = np.mean([theirs[seed].mean() for seed in seeds])
    share = f", or {abs(gain.mean) / before:.1%}," if before else ""
    if gain.low > 0:
        outcome = "That gain is beyond noise."
    elif gain.high < 0:
        outcome = f"That loss is beyond noise: keep {baseline}."
    else:
        outcome = "That is within noise."
    return (
        f"Best on validation data: {best}. On the {len(ours[seeds[0]]):,} test samples "
        f"its mean regret is {abs(gain.mean):.4g}{share} {'below' if gain.mean >= 0 else 'above'} "
        f"{baseline}'s {before:.4g} (95% interval of the gain: {gain.low:.4g} to {gain.high:.4g}). "
        f"{outcome}"
    )
