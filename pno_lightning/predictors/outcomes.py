"""Past outcomes as scenarios, weighted by likeness, after Bertsimas and Kallus (2020)."""

import math

import numpy as np

from pno_lightning.predictors import regressors
from pno_lightning.predictors.regressors import Arrays, Examples

MAX_OUTCOMES = 5000  # the latest, which a checkpoint keeps
FOREST = {"n_estimators": 100, "min_samples_leaf": 5, "max_features": 0.4}


def fit_outcomes(rows: np.ndarray, labels: np.ndarray, by_forest: bool, seed: int) -> Arrays:
    """Keep `[N, n]` outcomes, with the leaves or the standardised features that they had."""
    order = labels.sum(axis=1).argsort(kind="stable")  # so that even picks cover small and large
    rows, labels = rows[order], labels[order]
    deviation = labels.std(axis=0)
    targets = (labels - labels.mean(axis=0)) / np.where(deviation > 0, deviation, 1)
    examples = Examples(lambda: iter([rows]), targets[:, 0] if labels.shape[1] == 1 else targets)
    if not by_forest:
        arrays = examples.scaling()
        return arrays | {"outcomes": labels, "rows": examples.whole(arrays, float)}
    arrays = regressors.Trees(regressors.recipe_of("forest", FOREST), True).fit(examples, seed)
    del arrays["value"]
    leaves = np.array(list(regressors.leaves(arrays, rows)), np.int32)
    return arrays | {"outcomes": labels, "leaves": leaves}


def like_outcomes(arrays: Arrays, rows: np.ndarray, count: int) -> np.ndarray:
    """`[B, at most count, n]` equally likely outcomes, which repeat as their weights demand."""
    outcomes = arrays["outcomes"]
    if "leaves" not in arrays:
        nearest = min(count, len(outcomes), math.ceil(2 * len(outcomes) ** 0.5))
        scaled = (rows - arrays["mean"]) / arrays["deviation"]
        distances = (np.square(arrays["rows"] - row).sum(axis=1) for row in scaled)
        return np.stack([outcomes[own.argsort(kind="stable")[:nearest]] for own in distances])
    levels, picked = (np.arange(count) + 0.5) / count, []
    for own in np.transpose(list(regressors.leaves(arrays, rows))):
        shared = arrays["leaves"] == own[:, None]
        weights = (shared / shared.sum(axis=1, keepdims=True)).sum(axis=0).cumsum()
        picked.append(outcomes[weights.searchsorted(levels * weights[-1])])
    return np.stack(picked)
