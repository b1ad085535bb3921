"""Past outcomes as scenarios, weighted by likeness, after Bertsimas and Kallus (2020)."""

import math

import numpy as np

from pno_lightning.predictors import regressors
from pno_lightning.predictors.regressors import Arrays, Examples

MAX_OUTCOMES = 5000  # the latest, which a checkpoint keeps
FOREST = {"n_estimators": 100, "max_features": 0.4}
LEAF_SIZES = 5, 10, 20, 40, 80, 160
PROBES = 25  # samples whose weights stand for all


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
    # With few features the trees are alike, and small leaves would leave too few to show a tail.
    for size in LEAF_SIZES:
        recipe = regressors.recipe_of("forest", FOREST | {"min_samples_leaf": size})
        arrays = regressors.Trees(recipe, True).fit(examples, seed)
        leaves = np.array(list(regressors.leaves(arrays, rows)), np.int32)
        if _effective_count(leaves) >= min(_enough(len(labels)), len(labels) / 4):
            break
    del arrays["value"]
    return arrays | {"outcomes": labels, "leaves": leaves}


def _enough(outcomes: int) -> int:
    """How many of them a sample's scenarios should draw on."""
    return math.ceil(2 * outcomes**0.5)


def _weights(leaves: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Each outcome's, from their `[trees, N]` leaves and one sample's."""
    shared = leaves == own[:, None]
    return (shared / shared.sum(axis=1, keepdims=True)).sum(axis=0)


def _effective_count(leaves: np.ndarray) -> float:
    """How many other outcomes a typical sample draws on, as Kish's effective sample size."""
    counts = []
    for sample in np.linspace(0, leaves.shape[1] - 1, PROBES).astype(int):
        weights = np.delete(_weights(leaves, leaves[:, sample]), sample)
        counts.append(weights.sum() ** 2 / np.square(weights).sum())
    return float(np.median(counts))


def like_outcomes(arrays: Arrays, rows: np.ndarray, count: int) -> np.ndarray:
    """`[B, at most count, n]` equally likely outcomes, which repeat as their weights demand."""
    outcomes = arrays["outcomes"]
    if "leaves" not in arrays:
        nearest = min(count, len(outcomes), _enough(len(outcomes)))
        scaled = (rows - arrays["mean"]) / arrays["deviation"]
        distances = (np.square(arrays["rows"] - row).sum(axis=1) for row in scaled)
        return np.stack([outcomes[own.argsort(kind="stable")[:nearest]] for own in distances])
    levels, picked = (np.arange(count) + 0.5) / count, []
    for own in np.transpose(list(regressors.leaves(arrays, rows))):
        weights = _weights(arrays["leaves"], own).cumsum()
        picked.append(outcomes[weights.searchsorted(levels * weights[-1])])
    return np.stack(picked)
