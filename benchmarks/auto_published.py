"""`Auto`, untouched, on the three tasks on which Heuton and Hughes (2026) tuned 17 methods.

python benchmarks/auto_published.py knapsack  # or grid, or icon
"""

import sys
import time

import numpy as np
import torch
from sklearn.utils import shuffle

import pno_lightning as pno
from pno_lightning.data.datasets.icon_files import load_benchmark, load_prices

SEEDS = 5
GENERATED = {"val": slice(80), "train": slice(80, 400), "test": slice(400, None)}


def polynomial(random, samples, size, degree, noise):
    mixing, x = random.binomial(1, 0.5, (size, 5)), random.normal(size=(samples, 5))
    values = ((x @ mixing.T / np.sqrt(5) + 3) ** degree + 1) / 3.5**degree
    return x, values * random.uniform(1 - noise, 1 + noise, values.shape)


def knapsack():
    random = np.random.RandomState(2023)
    weights = random.choice(range(300, 800), (1, 20)) / 100
    x, values = polynomial(random, 600, 20, degree=4, noise=0.5)
    problem = pno.Knapsack(weights.tolist(), 30)
    return pno.Arrays(x, np.ceil(5 * values), problem=problem, splits=GENERATED)


def grid():
    x, costs = polynomial(np.random.RandomState(2023), 10_400, 40, degree=6, noise=0.3)
    right = [(5 * i + j, 5 * i + j + 1) for i in range(5) for j in range(4)]
    down = [(5 * i + j, 5 * i + j + 5) for j in range(5) for i in range(4)]
    return pno.Arrays(x, costs, problem=pno.ShortestPath(right + down, 0, 24), splits=GENERATED)


def icon():
    (features, prices), weights = load_prices(), load_benchmark()[2]
    seen = shuffle(np.arange(552), random_state=2023)
    splits = {"train": seen[:441], "val": seen[441:], "test": slice(552, None)}
    problem = pno.Knapsack(weights.tolist(), 30)
    return pno.Arrays(
        features.reshape(789, 48, -1), prices.reshape(789, 48), problem=problem, splits=splits
    )


# With the published mean optimum, which shows that the test set is theirs, and their least regret.
TASKS = {
    "knapsack": (knapsack, 36.315, 0.0577),
    "grid": (grid, 3.846688, 0.0581),
    "icon": (icon, 823.5707, 0.0739),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or TASKS:
        make, optimum, published = TASKS[name]
        data, regrets = make(), []
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            start = time.perf_counter()
            method = pno.fit(pno.Auto(), data)
            seconds, scores = time.perf_counter() - start, pno.evaluate(method, data)
            assert abs(scores["optimum"] / optimum - 1) < 1e-5, scores["optimum"]
            regrets.append(scores["relative_regret"])
            print(f"  {regrets[-1]:.2%} in {seconds:.0f} s. {method.verdict()}", flush=True)
        print(f"{name}: {np.mean(regrets):.2%}, against a published best of {published:.2%}")
