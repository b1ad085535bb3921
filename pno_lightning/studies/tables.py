"""Means with bootstrap intervals, and Welch tests against a baseline."""

import math
import re
import warnings

import numpy as np
import pandas as pd
from scipy import stats

from pno_lightning.studies.plan import Study


def interval(values: np.ndarray) -> tuple[float, float]:
    """The percentile bootstrap's 95% interval for the mean; NaN for fewer than two values."""
    if len(values) < 2:
        return math.nan, math.nan
    found = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    return found.low, found.high


def welch(values: np.ndarray, baseline: np.ndarray) -> float:
    if min(len(values), len(baseline)) < 2:
        return math.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # no variance: NaN
        return stats.ttest_ind(values, baseline, equal_var=False).pvalue


def summarize(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """One row for each cell and metric."""
    axes, rows = list(study.axes), []
    cells = dict(iter(results.groupby(axes, sort=False)))
    for cell, runs in cells.items():
        for metric in study.metrics:
            values = _values(runs, metric)
            row = dict(zip(axes, cell, strict=True)) | {"metric": metric, "runs": len(values)}
            row["mean"] = values.mean() if len(values) else math.nan
            row["low"], row["high"] = interval(values)
            for axis, level in study.baselines.items():
                other = tuple(str(level) if a == axis else row[a] for a in axes)
                baseline = (
                    _values(cells[other], metric)
                    if other in cells and other != cell
                    else values[:0]
                )
                row[f"{axis}_difference"] = (
                    row["mean"] - baseline.mean() if len(baseline) else math.nan
                )
                row[f"{axis}_p"] = welch(values, baseline)
            rows.append(row)
    return pd.DataFrame(rows)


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
            spread = "" if math.isnan(row.low) else f" [{row.low:.4g}, {row.high:.4g}]"
            line.append(_number(row.mean, ".4g") + spread)
        for axis in compared:
            line += [
                _number(first[f"{axis}_difference"], "+.3g"),
                _number(first[f"{axis}_p"], ".2g"),
            ]
        lines.append(line)
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return (
        f"{table}\n\nMeans over seeds, with bootstrap 95% intervals. Δ is the difference in "
        f"{escaped(study.metrics[0])}, and p its two-sided Welch test.\n"
    )


def _values(runs: pd.DataFrame, metric: str) -> np.ndarray:
    return runs[metric].dropna().to_numpy(float) if metric in runs else np.empty(0)


def _number(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def escaped(text: str) -> str:
    return re.sub(r"([\\|*`\[\]])", r"\\\1", " ".join(text.split()).replace("<", "&lt;"))
