"""`Auto` beside single methods on the built-in tabular tasks, with default settings throughout.

python benchmarks/auto_tasks.py knapsack grid
"""

import argparse
from functools import partial

import numpy as np
import torch

import pno_lightning as pno

TASKS = {
    "knapsack": pno.SyntheticKnapsack,
    "grid": pno.SyntheticShortestPath,
    "portfolio": pno.SyntheticPortfolio,
    "tour": pno.SyntheticTSP,
    "routing": pno.SyntheticRouting,
    "roster": pno.SyntheticRoster,
    "values": partial(pno.ICONKnapsack, predict="values", size="all"),
    "weights": pno.ICONKnapsack,
    "flow": pno.ICONMaxFlow,
    "cover": pno.ICONVertexCover,
    "schedule": pno.ICONScheduling,
    "battery": pno.ICONBattery,
    "pjm": pno.PJMBattery,
    "newsvendor": pno.YAZNewsvendor,
    "generation": pno.PJMGeneration,
}
PLAIN = {"linear": pno.Regressor, "boosting": partial(pno.Boosted, "mse"), "network": pno.TwoStage}
FOR_OBJECTIVES = {"SPO+": pno.SPOPlus, "boosting on SPO+": pno.Boosted}
FOR_CONSTRAINTS = {"hedged": pno.Hedged}


def regrets(kind, data):
    torch.manual_seed(0)
    pno.evaluate(method := pno.fit(kind(), data), data)
    return method.sample_results["regret"].numpy()


def compare(name):
    data = TASKS[name]()
    rivals = PLAIN | (FOR_CONSTRAINTS if data.task.predicts_constraint else FOR_OBJECTIVES)
    if data.task.predicts_constraint and data.task.problem.recourse is not None:
        rivals["realised cost"] = pno.RecourseGradient
    ours, theirs = regrets(pno.Auto, data), {n: regrets(kind, data) for n, kind in rivals.items()}
    best, excess = min(theirs, key=lambda n: theirs[n].mean()), ours - theirs["boosting"]
    print(
        f"{name}: Auto {ours.mean():.4g}; the best other, {best}, {theirs[best].mean():.4g} "
        f"({ours.mean() / theirs[best].mean() - 1:+.1%}); Auto less plain boosting "
        f"{excess.mean():+.3g} ± {1.96 * excess.std() / np.sqrt(len(excess)):.2g}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    torch.set_num_threads(1)
    for task in parser.parse_args().tasks:
        compare(task)
