"""Time each loss, forward and backward, beside its peers: `python benchmarks/losses.py`.

Everything runs on one core. Each contender meets the same fresh batches, and its loss is checked
against ours.
"""

import argparse
import os
import statistics
import time
from functools import partial

if hasattr(os, "sched_setaffinity"):  # before the imports, which size their thread pools by it
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np
import peers
import torch
from scipy import sparse

import pno_lightning as pno

GAMMA = 0.05
ICON_WEIGHTS = np.random.default_rng(0).choice([3, 5, 7], 48).tolist()
ROWS = [
    ("SPO+", "top 3 of 10", pno.Knapsack([1] * 10, 3), 200),
    ("SPO+", "matching 10×10", pno.BipartiteMatching(10, 10), 200),
    ("SPO+", "48-item knapsack", pno.Knapsack(ICON_WEIGHTS, 120), 200),
    ("QP", "top 3 of 10", pno.Knapsack([1] * 10, 3), 64),
    ("QP", "matching 10×10", pno.BipartiteMatching(10, 10), 64),
    ("QP", "matching 50×50", pno.BipartiteMatching(50, 50), 1),
]


def our_loss(kind, oracle, true, solution):
    if kind == "SPO+":
        return lambda predicted: pno.spo_plus(predicted, true, oracle, solution).sum()
    return lambda predicted: pno.qptl(predicted, true, oracle, GAMMA).sum()


def peer_losses(kind, problem, true, solution):
    f = problem.formulation(problem.size, problem.resolve(1, problem.size, {}))
    matrix = sparse.csr_array((f.coefficients[0], f.columns, f.row_start)).toarray()
    system = matrix, f.rhs[0]
    if kind == "SPO+":
        makers = {
            "pyepo": partial(peers.pyepo_spo_plus, *system, not f.integer_vertices, true, solution)
        }
    else:
        makers = {
            "cvxpylayers diffcp": partial(peers.cvxpylayers_qptl, *system, GAMMA, true, "DIFFCP"),
            "cvxpylayers moreau": partial(peers.cvxpylayers_qptl, *system, GAMMA, true, "MOREAU"),
            "qpth": partial(peers.qpth_qptl, *system, GAMMA, true),
        }
    missing = [name for name in makers if not peers.installed(name.split()[0])]
    if missing:
        print(f"Not installed, so not timed: {', '.join(missing)}")
    return {name: make() for name, make in makers.items() if name not in missing}


def step(loss, batch):
    predicted = batch.clone().requires_grad_()
    start = time.perf_counter()
    value = loss(predicted)
    value.backward()
    return time.perf_counter() - start, value.item()


def measure(loss, batches, seconds):
    """The median microseconds a sample, and the loss on the first batch, which is the warm-up."""
    value = step(loss, batches[0])[1]
    times = []
    for batch in batches[1:]:
        times.append(step(loss, batch)[0])
        if sum(times) > seconds:
            break
    return statistics.median(times) / len(batches[0]) * 1e6, value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="time for each cell")
    parser.add_argument("--only", default="", help="rows whose name contains this")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    print("Microseconds a problem-sample, forward and backward\n")
    print("| Work | Native | Gurobi | HiGHS | Peers | Fastest peer ÷ native |")
    print("| --- | --- | --- | --- | --- | --- |")
    for kind, name, problem, batch_size in ROWS:
        if options.only not in f"{kind}, {name}":
            continue
        true, *batches = torch.rand(201, batch_size, problem.size)
        solution = pno.Oracle(problem, "native").solve(true)
        ours = {
            backend: our_loss(kind, pno.Oracle(problem, backend), true, solution)
            for backend in ("native", "gurobi", "highs")
        }
        theirs = peer_losses(kind, problem, true, solution)
        times, values = {}, {}
        for contender, loss in (ours | theirs).items():
            try:
                times[contender], values[contender] = measure(loss, batches, options.seconds)
            except pno.LicenceError:
                continue
            if abs(values[contender] / values["native"] - 1) > 1e-3:
                raise SystemExit(f"{contender} disagrees on {kind}, {name}: {values}")
        cells = [f"{times[b]:,.1f}" if b in times else "over the licence" for b in ours]
        cells.append("; ".join(f"{peer} {times[peer]:,.0f}" for peer in theirs))
        cells.append(f"{min(times[p] for p in theirs) / times['native']:.1f}×" if theirs else "")
        print(f"| {kind}, {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
