"""`Auto` beside single methods on the built-in tabular tasks, none of them tuned.

python benchmarks/auto_tasks.py                 # every task
python benchmarks/auto_tasks.py knapsack grid --keep regrets
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import pno_lightning as pno


def shortened(data, **counts):
    """Evenly spaced samples of each split, so that each still has all the seasons."""
    data.setup()
    features, labels, splits = [], [], {}
    for split, count in counts.items():
        samples, start = data.samples(split), sum(map(len, labels))
        some = torch.arange(count) * len(samples) // count
        features.append(samples.features_of(some)[:, 0])
        labels.append(samples.labels_of(some))
        splits[split] = slice(start, start + count)
    return pno.Arrays(
        torch.cat(features), torch.cat(labels), problem=data.task.problem, splits=splits
    )


SMALL = {"train_samples": 400, "val_samples": 100, "test_samples": 500}
TASKS = {
    "knapsack": partial(pno.SyntheticKnapsack, items=16, **SMALL),
    "grid": partial(pno.SyntheticShortestPath, **SMALL),
    "portfolio": partial(pno.SyntheticPortfolio, assets=20, **SMALL),
    "tour": partial(pno.SyntheticTSP, nodes=10, **SMALL),
    "routing": partial(pno.SyntheticRouting, nodes=8, **SMALL),
    "values": partial(pno.ICONKnapsack, predict="values", size="all"),
    "schedule": partial(pno.ICONScheduling, size=200),
    "battery": pno.ICONBattery,
    "pjm": pno.PJMBattery,
    "weights": pno.ICONKnapsack,
    "flow": pno.ICONMaxFlow,
    "cover": pno.ICONVertexCover,
    "roster": partial(pno.SyntheticRoster, days=2, **SMALL),
    "newsvendor": pno.YAZNewsvendor,
    "generation": lambda: shortened(pno.PJMGeneration(), train=200, val=30, test=60),
}
PLAIN = {"linear": pno.Regressor, "boosting": partial(pno.Boosted, "mse"), "network": pno.TwoStage}
FOR_OBJECTIVES = {"SPO+": pno.SPOPlus, "boosting on SPO+": partial(pno.Boosted, solve_every=1)}
FOR_CONSTRAINTS = {"hedged": pno.Hedged}


def rivals(task):
    if not task.predicts_constraint:
        return PLAIN | FOR_OBJECTIVES
    has_recourse = task.problem.recourse is not None
    return (
        PLAIN | FOR_CONSTRAINTS | ({"realised cost": pno.RecourseGradient} if has_recourse else {})
    )


def regrets(kind, data, file):
    if not file.exists():
        torch.manual_seed(0)
        pno.evaluate(method := pno.fit(kind(), data), data)
        np.save(file, method.sample_results["regret"].numpy())
    return np.load(file)


def less(ours, theirs):
    """The mean difference in regret, with its 95% margin."""
    excess = ours - theirs
    return f"{excess.mean():+.3g} ± {1.96 * excess.std() / np.sqrt(len(excess)):.2g}"


def compare(name, folder):
    data = TASKS[name]()
    theirs = {
        method: regrets(kind, data, folder / f"{name} {method}.npy")
        for method, kind in ({"Auto": pno.Auto} | rivals(data.task)).items()
    }
    ours, best = theirs.pop("Auto"), min(theirs, key=lambda method: theirs[method].mean())
    print(
        f"{name}: Auto {ours.mean():.4g}; the best other, {best}, {theirs[best].mean():.4g} "
        f"({ours.mean() / theirs[best].mean() - 1:+.1%}, {less(ours, theirs[best])}); plain "
        f"boosting {theirs['boosting'].mean():.4g} ({less(ours, theirs['boosting'])})",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--keep", help="a folder for each fit's regrets, which are then reused")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.keep or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for task in options.tasks or TASKS:
            compare(task, folder)
