"""Each cell's means with their intervals, and tests against a baseline."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pno_lightning.studies.grid import Study
from pno_lightning.studies.intervals import bootstrap_interval, estimate, welch
from pno_lightning.studies.results import regret_at_stake, regrets_by_seed

FROM_REGRETS = ("test/regret", "test/relative_regret", "test/quality")


def summarize(study: Study, results: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """One row for each cell and metric."""
    axes, rows = list(study.axes), []
    cells = dict(iter(results.groupby(axes, sort=False)))
    for cell, runs in cells.items():
        for metric in study.metrics:
            row: dict[str, Any] = dict(zip(axes, cell, strict=True)) | {"metric": metric}
            row |= {"runs": len(_values(runs, metric)), "mean": _mean(runs, metric)}
            row["low"], row["high"] = interval(runs, metric, folder)
            for axis, level in study.baselines.items():
                other = tuple(str(level) if a == axis else row[a] for a in axes)
                baseline = cells[other] if other in cells and other != cell else runs[:0]
                row[f"{axis}_difference"] = row["mean"] - _mean(baseline, metric)
                row[f"{axis}_p"] = _p(runs, baseline, metric, folder)
            rows.append(row)
    return pd.DataFrame(rows)


def interval(runs: pd.DataFrame, metric: str, folder: Path) -> tuple[float, float]:
    """The 95% interval of a metric's mean over one cell's runs."""
    if not _needs_samples(runs, metric):
        return bootstrap_interval(_values(runs, metric))
    found = estimate(list(regrets_by_seed(runs, folder).values()), regret_at_stake(runs))
    unit = 1.0
    if metric != "test/regret":  # the mean size of the optima
        relative = _mean(runs, "test/relative_regret")
        unit = found.mean / relative if relative else runs["test/optimum"].abs().mean()
    low, high = np.array([max(found.low, 0.0), found.high]) / unit
    return (1 - high, 1 - low) if metric == "test/quality" else (low, high)


def _p(runs: pd.DataFrame, baseline: pd.DataFrame, metric: str, folder: Path) -> float:
    if not (_needs_samples(runs, metric) and _needs_samples(baseline, metric)):
        return welch(_values(runs, metric), _values(baseline, metric))
    both = pd.concat([runs, baseline])
    if not _share_samples(both):  # and the seeds alone would overstate the evidence
        return math.nan
    ours, theirs = regrets_by_seed(runs, folder), regrets_by_seed(baseline, folder)
    differences = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
    return estimate(differences, regret_at_stake(both)).p if differences else math.nan


def _needs_samples(runs: pd.DataFrame, metric: str) -> bool:
    """Whether the test samples hold noise that the seeds can't show."""
    return metric in FROM_REGRETS and math.isfinite(_mean(runs, metric)) and _share_samples(runs)


def _share_samples(runs: pd.DataFrame) -> bool:
    optima = _values(runs, "test/optimum")
    return np.allclose(optima, optima[0], rtol=1e-9, atol=0) and runs["test/samples"].nunique() == 1


def _mean(runs: pd.DataFrame, metric: str) -> float:
    values = _values(runs, metric)
    return float(values.mean()) if len(values) else math.nan


def as_markdown(study: Study, summary: pd.DataFrame) -> str:
    axes = list(study.axes)
    shown = [axis for axis in axes if len(study.axes[axis]) > 1 or axis == "method"]
    header = [*shown, "runs", *study.metrics]
    compared = [axis for axis in study.baselines if len(study.axes[axis]) > 1]
    for axis in compared:
        header += [f"Δ to {axis} {study.baselines[axis]}", "p"]
    lines = [list(map(escaped, header)), ["---"] * len(header)]
    for _, rows in summary.groupby(axes, sort=False):
        first = rows.iloc[0]
        line = [*(escaped(first[axis]) for axis in shown), str(first["runs"])]
        for row in rows.itertuples():
            bounds = "" if math.isnan(row.low) else f" [{row.low:.4g}, {row.high:.4g}]"
            line.append(_number(row.mean, ".4g") + bounds)
        for axis in compared:
            line += [
                _number(first[f"{axis}_difference"], "+.3g"),
                _number(first[f"{axis}_p"], ".2g"),
            ]
        lines.append(line)
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return (
        f"{table}\n\nMeans over seeds, with 95% intervals. Δ is the difference in "
        f"{escaped(study.metrics[0])}, and p its two-sided test.\n"
    )


def _values(runs: pd.DataFrame, metric: str) -> np.ndarray:
    return runs[metric].dropna().to_numpy(float) if metric in runs else np.empty(0)


def _number(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def escaped(text: str) -> str:
    return re.sub(r"([\\|*`\[\]])", r"\\\1", " ".join(text.split()).replace("<", "&lt;"))
