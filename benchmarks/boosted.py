"""`Boosted` under SPO+ beside LightGBM's own fit of as many rounds, on one thread.

python benchmarks/boosted.py            # the ICON knapsack and a battery
python benchmarks/boosted.py --million  # the peak memory on a million rows, on Linux
"""

import resource
import sys
import time
from functools import partial

import lightgbm
import numpy as np
import torch

import pno_lightning as pno

ROUNDS = 200


def least_seconds(job):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def compare(name, data):
    samples = data.samples("train")
    everyone = torch.arange(len(samples))
    rows = samples.features_of(everyone).flatten(0, 1).numpy()
    labels = samples.labels_of(everyone).flatten().numpy()
    plain = lightgbm.LGBMRegressor(n_estimators=ROUNDS, learning_rate=0.05, n_jobs=1, verbosity=-1)
    theirs = least_seconds(lambda: plain.fit(rows, labels))
    for own in {}, {"solve_every": 1}:
        make = partial(pno.Boosted, rounds=ROUNDS, patience=ROUNDS, **own)
        ours = least_seconds(lambda make=make: pno.fit(make(), data))
        print(f"{name} {own or ''}: {ours:.2f} s, LightGBM {theirs:.2f} s, {ours / theirs:.1f}x")


def million_rows():
    features = np.random.default_rng(0).standard_normal((50_000, 20, 20), np.float32)
    data = pno.Arrays(features, np.exp(features[..., 0]), problem=pno.Knapsack(capacity=5))
    pno.fit(pno.Boosted(rounds=10), data)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    torch.set_num_threads(1)
    if "--million" in sys.argv:
        million_rows()
    else:
        compare("ICON knapsack", pno.ICONKnapsack(predict="values", capacity=120, size="all"))
        compare("Battery", pno.ICONBattery(size="all"))
