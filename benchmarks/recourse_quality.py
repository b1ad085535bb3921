"""Test regret where demand or weights are predicted. Nothing is chosen on test data.

Usage: python benchmarks/recourse_quality.py newsvendor | yaz | generation | roster
       python benchmarks/recourse_quality.py knapsack FOLDER
"""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import yaml
from reference_data import Reference

import pno_lightning as pno
from pno_lightning.data.datasets.demand_files import load_pjm

SEEDS = 3
SHORTAGE, SURPLUS = 9.0, 1.0
PRESET = Path(__file__).parents[1] / "configs/best/icon_knapsack_weights.yaml"


def compare(data: pno.ProblemData, **methods: Callable[[], pno.Method]) -> None:
    for (name, make), seed in itertools.product(methods.items(), range(SEEDS)):
        torch.manual_seed(seed)
        method = pno.fit(make(), data, num_sanity_val_steps=0)
        val = method.scores.get("val", {}).get("regret", np.nan)
        test, source = pno.evaluate(method, data)["regret"], getattr(method, "chosen_source", "")
        print(
            f"{name:17} seed {seed} validation {val:9.4f}   test {test:9.4f}   {source}", flush=True
        )


def usual() -> dict[str, Callable[[], pno.Method]]:
    kinds = pno.Regressor, pno.TwoStage, pno.RecourseGradient, pno.Hedged
    return {kind.__name__: kind for kind in kinds}


def newsvendor() -> None:
    """PJM's load at six in the evening, in hundredths, from that hour's features."""
    from lightgbm import LGBMRegressor
    from sklearn.linear_model import QuantileRegressor
    from sklearn.preprocessing import scale

    features, load = load_pjm()
    x, y = scale(np.hstack([features[:, 18:144:24], features[:, 144:]])), 100 * load[:, 18]
    train, val, test = np.split(np.arange(len(y)), [int(0.64 * len(y)), int(0.8 * len(y))])
    level = SHORTAGE / (SHORTAGE + SURPLUS)
    for model in (
        QuantileRegressor(quantile=level, alpha=0),
        LGBMRegressor(objective="quantile", alpha=level, verbose=-1),
    ):
        gap = y - model.fit(x[train], y[train]).predict(x)
        cost = np.maximum(SHORTAGE * gap, -SURPLUS * gap)
        name = type(model).__name__
        print(f"{name:24} validation {cost[val].mean():9.4f}   test {cost[test].mean():9.4f}")
    problem = pno.ParametricProblem(
        [[1, 1, -1]],
        sense="min",
        relations="=",
        known=[0, SHORTAGE, SURPLUS],
        parameters={"demand": {"shape": [1], "rhs": [[0], [0], [1.0]]}},
        recourse=[1, 2],
    )
    splits = {"train": train, "val": val, "test": test}
    compare(pno.Arrays(x, y[:, None], problem=problem, splits=splits), **usual())


def yaz() -> None:
    compare(pno.YAZNewsvendor(), **usual())


def generation() -> None:
    compare(pno.PJMGeneration(), TwoStage=pno.TwoStage, RecourseGradient=pno.RecourseGradient)


def roster() -> None:
    compare(pno.SyntheticRoster(train_samples=500, val_samples=50, test_samples=100), **usual())


def knapsack(folder: str) -> None:
    preset = yaml.safe_load(PRESET.read_text())["model"]["init_args"]
    compare(
        Reference(folder, "knapsack"),
        preset=lambda: pno.Hedged(**preset),
        features_alone=lambda: pno.Hedged(**preset | {"uses_known": False}),
    )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (newsvendor, yaz, generation, roster, knapsack)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
