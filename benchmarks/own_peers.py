"""What a user would run in our place: a warm gurobipy loop, or PyEPO."""

import time
from concurrent.futures import ThreadPoolExecutor

import gurobipy as gp
import numpy as np
import pandas as pd
import pyepo
import torch
from pyepo.model.grb import optGrbModel
from torch import nn

EXACT = {"OutputFlag": 0, "Threads": 1, "MIPGap": 0}
CONTINUOUS = [{}, {"Method": 0, "Presolve": 0}, {"Method": 1, "Presolve": 0}]
INTEGER = [{}, {"Heuristics": 0}, {"Heuristics": 0, "Presolve": 0}, {"Heuristics": 0, "Cuts": 0}]


class Loop:
    """One model a thread, built once. Only the predicted costs change, and nothing is reset."""

    def __init__(self, build, settings, threads=1):
        self.settings, self.pool = settings, ThreadPoolExecutor(threads)
        self.models = [build(gp.Env(params=EXACT | settings)) for _ in range(threads)]
        self.name = f"gurobipy, {threads} thread{'s' * (threads > 1)}"

    def __call__(self, values):
        if len(self.models) == 1:
            return self._solve(self.models[0], values)
        parts = np.array_split(values, len(self.models))
        return np.concatenate(list(self.pool.map(self._solve, self.models, parts)))

    @staticmethod
    def _solve(built, values):
        (model, predicted), decisions = built, np.empty_like(values)
        for sample, row in enumerate(values.tolist()):
            model.setAttr("Obj", predicted, row)
            model.optimize()
            decisions[sample] = model.getAttr("X", predicted) if model.SolCount else np.nan
        return decisions


class PyEPOModel(optGrbModel):
    name = "PyEPO"

    def __init__(self, build, settings):
        self.build, self.settings = build, settings
        super().__init__()

    def _getModel(self):
        model, predicted = self.build(gp.Env(params=EXACT | self.settings))
        return model, dict(enumerate(predicted))

    def __call__(self, values):
        if not hasattr(self, "layer"):
            self.layer = pyepo.func.negativeIdentity(self, processes=1)
        return self.layer(torch.from_numpy(values)).numpy()


def seconds_a_sample(solve, values):
    start = time.perf_counter()
    solve(values)
    return (time.perf_counter() - start) / len(values)


def fastest_peer(build, values, threads, seconds):
    """The best of the settings, threads and libraries, each tried for about `seconds`."""
    first = Loop(build, {})
    once = seconds_a_sample(first, values[:1])
    first(values[:1])
    rows = values[1 : 1 + int(np.clip(seconds / once * 4, 2 * threads, 64))]
    rows = rows[: max(2 * threads, int(seconds / once))] if first.models[0][0].IsMIP else rows

    def pace(peer):
        if once < seconds / 4:  # a first solve builds things
            peer(values[:threads])
        return seconds_a_sample(peer, rows)

    tries = INTEGER if first.models[0][0].IsMIP else CONTINUOUS
    loops = [Loop(build, settings | {"TimeLimit": 4 * once + 0.02}) for settings in tries]
    settings = tries[np.argmin([pace(loop) for loop in loops])]
    peers = [Loop(build, settings, count) for count in sorted({1, threads})]
    return min([*peers, PyEPOModel(build, settings)], key=pace)


def fit_on_pyepo(path, model, epochs, slots):
    """As `pno fit`: read the table, solve the optima, train, and validate after each epoch."""
    table = pd.read_csv(path)
    features = table.drop(columns=["day", "slot", "cost"])
    features = ((features - features.mean()) / features.std()).to_numpy(np.float32)
    features = features.reshape(-1, slots, features.shape[1])
    costs = table.cost.to_numpy(np.float32).reshape(-1, slots)
    train, val = int(0.6 * len(costs)), int(0.8 * len(costs))
    loaders = [
        torch.utils.data.DataLoader(
            pyepo.data.dataset.optDataset(model, features[part], costs[part]), size, shuffle
        )
        for part, size, shuffle in ((slice(train), 32, True), (slice(train, val), 256, False))
    ]
    layers = nn.Linear(features.shape[2], 200), nn.ReLU(), nn.Linear(200, 1), nn.Flatten()
    network, loss = nn.Sequential(*layers), pyepo.func.SPOPlus(model, processes=1)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    mean, deviation = float(costs[:train].mean()), float(costs[:train].std())
    for _ in range(epochs):
        for x, *truth in loaders[0]:
            optimizer.zero_grad()
            loss(mean + deviation * network(x), *truth).backward()
            optimizer.step()
        with torch.no_grad():
            for x, true, _, optima in loaders[1]:
                decisions = torch.from_numpy(model((mean + deviation * network(x)).numpy()))
                regret = ((decisions * true).sum() - optima.sum()) / optima.abs().sum()
    return float(regret)
