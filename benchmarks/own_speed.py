"""Time the default back end on users' own models: `python benchmarks/own_speed.py`.

*Fresh* values are the usual costs times noise from 0.5 to 1.5, in batches of 32. *Training* is
every solve of an SPO+ run, which the peer repeats in order. A slow model gets fewer samples.
"""

import argparse
import contextlib
import functools
import io
import json
import logging
import tempfile
import time
import warnings
from pathlib import Path

import gurobipy as gp
import numpy as np
import own_peers
import pandas as pd
import torch
from own_models import MODELS, build

import pno_lightning as pno
from pno_lightning.cli import main as pno_command

BATCH, EPOCHS = 32, 4
FIT = "battery fit"


def training_batches(oracle, usual, samples, rng):
    """The values that SPO+ solves for while it fits a linear model: the truth, then each step's."""
    features = rng.normal(size=(samples, len(usual), 3))
    true = usual * (
        1 + 0.3 * np.tanh(features.sum(axis=2) / 2 + rng.normal(0, 0.3, features.shape[:2]))
    )
    batches, weights = [true], np.zeros(3)
    optima = oracle.problem.item_decisions(oracle.solve(true)).numpy()
    for _ in range(EPOCHS):
        for rows in np.array_split(rng.permutation(samples), -(-samples // BATCH)):
            batches.append(2 * usual * (1 + features[rows] @ weights) - true[rows])
            found = oracle.problem.item_decisions(oracle.solve(batches[-1])).numpy()
            slope = np.einsum("bn,bnp->p", usual * (optima[rows] - found), features[rows])
            weights -= 0.02 * np.sign(slope)
    return batches


def race(contenders, batches, rounds, samples=None):
    """Each one's seconds a sample, in its best round. They take turns, as the pace drifts."""
    times = np.zeros((rounds, len(contenders)))
    for turn, place in np.ndindex(times.shape):
        start = time.perf_counter()
        for batch in batches:
            contenders[place](batch)
        times[turn, place] = time.perf_counter() - start
    return times.min(axis=0) / (samples or sum(map(len, batches)))


def cell(name, size, options):
    builder, rng = functools.partial(build, name, size), np.random.default_rng(options.seed)
    model, predicted = builder(gp.Env(params=own_peers.EXACT))
    usual = np.array(model.getAttr("Obj", predicted))
    oracle = pno.Oracle(pno.LinearProblem.from_gurobi(model, predicted), options.backend)

    def fresh(count):
        return usual * rng.uniform(0.5, 1.5, (count, len(usual)))

    peer = own_peers.fastest_peer(builder, fresh(65), torch.get_num_threads(), options.seconds / 8)
    check = fresh(2)
    for _ in range(2):  # this compiles, and builds the models
        ours = oracle.problem.item_decisions(oracle.solve(check)).numpy()
    start = time.perf_counter()
    theirs = peer(check)
    affordable = int(options.seconds / (time.perf_counter() - start) * len(check))
    if not np.allclose((ours * check).sum(1), (theirs * check).sum(1), rtol=1e-3):
        print(f"{name}: the predicted costs differ from the peer's, which only a tie can excuse")
    rounds = 2 if affordable > 2 * BATCH else 1
    count = max(affordable // rounds, 6)
    batches = [fresh(min(count, BATCH)) for _ in range(np.clip(count // BATCH, 1, 16))]
    our_time, peer_time = race([oracle.solve, peer], batches, rounds)
    batches = training_batches(oracle, usual, np.clip(count // (EPOCHS + 1), 2, 128), rng)
    training = race([oracle.solve, peer], batches, rounds)
    return {
        "model": name + " *" * MODELS[name].held_out,
        "kind": "MIP" if model.IsMIP else "QP" if model.IsQP else "LP",
        "rows": model.NumConstrs,
        "variables": model.NumVars,
        "ours, µs": 1e6 * our_time,
        "peer, µs": 1e6 * peer_time,
        "peer": peer.name,
        "fresh": peer_time / our_time,
        "training": training[1] / training[0],
    }


def battery_fit(days=1600, epochs=10, slots=48):
    """Seconds for a whole `pno fit` of the battery under SPO+, and for the same on PyEPO.

    Both have the same file, split, network, batches and epochs, solve the true optima, and validate
    after each epoch. Only ours parses options, checks the table, and writes checkpoints and logs.
    """
    rng, builder = np.random.default_rng(0), functools.partial(build, "storage", 0)
    model, predicted = builder(gp.Env(params=own_peers.EXACT))
    slot, weather = np.tile(np.arange(slots), days), rng.normal(size=(days * slots, 3))
    forecast = -np.array(model.getAttr("Obj", predicted))[slot] + 5 * weather[:, 0]
    price = forecast + 6 * np.tanh(weather[:, 1] * weather[:, 2]) + rng.normal(0, 3, len(slot))
    table = pd.DataFrame(weather[:, 1:], columns=["wind", "load"]).assign(
        forecast=forecast, day=np.arange(days).repeat(slots), slot=slot, cost=-price
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table.round(2).to_csv("prices.csv", index=False)
        model.write("battery.lp")
        problem = {"class_path": "ModelFile", "init_args": {"path": "battery.lp", "predict": "net"}}
        data = {"path": "prices.csv", "problem": problem, "instance": "day", "item": "slot"}
        data |= {"predict": {"values": "cost"}, "features": ["wind", "load", "forecast"]}
        data = json.dumps({"class_path": "Table", "init_args": data | {"batch_size": BATCH}})

        def ours(epochs):
            pno_command(
                ["fit", f"--data={data}", "--model=SPOPlus", f"--trainer.max_epochs={epochs}"]
            )

        peer = own_peers.fastest_peer(builder, -price.reshape(days, slots)[:65], 1, 0.05)

        def theirs(epochs):
            model = own_peers.PyEPOModel(builder, peer.settings)
            regrets.append(own_peers.fit_on_pyepo(Path("prices.csv"), model, epochs, slots))

        regrets = []
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            race([ours, theirs], [1], 1, samples=1)  # this imports, and loads the kernels
            seconds = race([ours, theirs], [epochs], 3, samples=1)
        log = pd.read_csv(max(Path("runs").glob("*/metrics.csv")))
        reached = log["val/relative_regret"].dropna().iloc[-1]
        print(
            f"\nBattery fit's last relative regret: {reached:.4f}, and {regrets[-1]:.4f} on PyEPO"
        )
        return seconds


def markdown(frame):
    cells = frame.map(lambda v: f"{v:,.{int(v < 100)}f}" if isinstance(v, float) else str(v))
    lines = [frame.columns, ["---"] * frame.shape[1], *cells.to_numpy()]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def summary(cells):
    """The peer's time ÷ ours: the geometric mean, and the worst."""
    small, held_out = (cells.rows <= 100) & (cells.variables <= 500), cells.model.str.endswith("*")
    groups = {
        f"{kind}s up to 100 × 500, fresh": cells.fresh[small & (cells.kind == kind)]
        for kind in ("LP", "MIP", "QP")
    }
    groups["Up to 500 rows, training"] = cells.training[cells.rows <= 500]
    groups["All, the worse of the two"] = cells[["fresh", "training"]].min(axis=1)

    def figures(ratios):
        return f"{np.exp(np.log(ratios).mean()):.1f} ({ratios.min():.2f})" if len(ratios) else ""

    parts = {"all": held_out | True, "tuned on": ~held_out, "held out *": held_out}
    return pd.DataFrame(
        {"models": name} | {part: figures(r[among[r.index]]) for part, among in parts.items()}
        for name, r in groups.items()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*MODELS, FIT], default=[*MODELS, FIT])
    parser.add_argument("--sizes", nargs="+", type=int, choices=[0, 1], default=[0, 1])
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seconds", type=float, default=0.5, help="the peer's time for a figure")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    names = [name for name in options.models if name != FIT]
    cells = pd.DataFrame(cell(name, size, options) for size in options.sizes for name in names)
    if names:
        print(f"{markdown(cells)}\n\nThe peer's time ÷ ours: geometric mean (and worst)\n")
        print(markdown(summary(cells)), flush=True)
    if FIT in options.models:
        ours, theirs = battery_fit()
        print(f"\nBattery fit: {ours:.2f} s, and {theirs:.2f} s on PyEPO: {theirs / ours:.1f}×")


if __name__ == "__main__":
    main()
