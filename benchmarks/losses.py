"""Each loss function, forward and backward, on each back end and beside its peers."""

import functools
import itertools
import math
import statistics
import time

import peers
import torch
from peers import DRAWS, GAMMA, SIGMA, STEP
from workloads import values_of

import pno_lightning as pno

BATCHES = 1, 32, 512
LOSSES = {
    "SPO+": lambda p, t, x, o, _: pno.spo_plus(p, t, o, x),
    "QPTL": lambda p, t, x, o, _: pno.qptl(p, t, o, GAMMA),
    "perturbed": lambda p, t, x, o, _: pno.perturbed_optimizer(p, t, o, SIGMA, DRAWS),
    "Fenchel-Young": lambda p, t, x, o, _: pno.fenchel_young(p, t, o, x, SIGMA, DRAWS),
    "I-MLE": lambda p, t, x, o, _: pno.imle(p, t, o, STEP, SIGMA, DRAWS),
    "blackbox": lambda p, t, x, o, _: pno.blackbox(p, t, o, STEP),
    "identity": lambda p, t, x, o, _: pno.identity(p, t, o, "none"),
    "PG": lambda p, t, x, o, _: pno.perturbation_gradient(p, t, o, SIGMA),
    "NCE": lambda p, t, x, o, pool: pno.contrastive(p, t, o, pool, x),
    "pointwise": lambda p, t, x, o, pool: pno.pointwise_ranking(p, t, o, pool),
    "pairwise": lambda p, t, x, o, pool: pno.pairwise_ranking(p, t, o, pool),
    "listwise": lambda p, t, x, o, pool: pno.listwise_ranking(p, t, o, pool),
}
NOISY = "perturbed", "Fenchel-Young", "I-MLE"


def ours(method, problem, backend, optima):
    oracle, pool = pno.Oracle(problem, backend), pno.SolutionPool(optima)
    return lambda predicted, true, best: LOSSES[method](predicted, true, best, oracle, pool).sum()


def contenders(method, problem, optima, backends, model):
    """A maker for each one's loss. A name's first word is what it is reported under."""
    makers = {name: functools.partial(ours, method, problem, name, optima) for name in backends}
    system = peers.system_of(problem)
    if method != "QPTL":
        for processes in (1, 2):
            loss = functools.partial(peers.pyepo_loss, method, model, processes, optima)
            makers[f"PyEPO {processes}"] = loss
        return makers
    for solver in ("MOREAU", "DIFFCP") if peers.installed("cvxpylayers") else ():
        makers[f"cvxpylayers {solver}"] = functools.partial(peers.cvxpylayers_qptl, system, solver)
    if peers.installed("qpth") and problem.size <= 100:  # beyond that it takes seconds a sample
        makers["qpth"] = functools.partial(peers.qpth_qptl, system)
    return makers


def step(loss, rows, columns):
    predicted, true, best = (column[rows] for column in columns)
    predicted.requires_grad_()
    start = time.perf_counter()
    value = loss(predicted, true, best)
    value.backward()
    return time.perf_counter() - start, value.item()


def measure(loss, columns, size, seconds):
    """The median microseconds a sample, over fresh draws of the rows."""
    generator, times = torch.Generator().manual_seed(size), []
    while sum(times) < seconds and len(times) < 200:
        rows = torch.randperm(len(columns[0]), generator=generator)[:size]
        times.append(step(loss, rows, columns)[0])
    return statistics.median(times) / size * 1e6


def at_each_batch(loss, columns, seconds, longest):
    """The pace at each batch size, and the samples in a timed call: fewer if it would be long."""
    found = {1: (measure(loss, columns, 1, seconds), 1)}
    for smaller, size in itertools.pairwise(BATCHES):
        micros, timed = found[smaller]
        fitting = min(size, max(8, int(longest * 1e6 / micros)))
        fitting = size if size < 2 * fitting else fitting
        repeats = timed < smaller or fitting < 2 * timed
        found[size] = (
            found[smaller] if repeats else (measure(loss, columns, fitting, seconds), fitting)
        )
    return found


def fastest_model(problem, columns):
    """PyEPO's model under Gurobi's default settings or ours, whichever is faster here."""
    models = (peers.PyEPOModel(peers.system_of(problem), tuned) for tuned in (False, True))
    return min(
        models, key=lambda m: measure(peers.pyepo_loss("SPO+", m, 1, None), columns, 16, 0.2)
    )


def cells(name, methods, backends, seconds, longest, seed):
    """One workload's results."""
    problem, kinds = values_of(name, seed)
    for kind, (predicted, true) in kinds.items():
        columns = predicted, true, pno.Oracle(problem).solve(true)
        model = fastest_model(problem, columns)
        for method in methods:
            values, cell = {}, {"problem": name, "values": kind, "method": method}
            for contender, make in contenders(method, problem, columns[2], backends, model).items():
                loss = make()
                try:  # this also compiles, and builds each thread's model
                    values[contender] = step(loss, torch.arange(2), columns)[1]
                except pno.LicenceError:
                    continue
                for size, (micros, timed) in at_each_batch(loss, columns, seconds, longest).items():
                    figures = {"batch": size, "microseconds": micros, "timed": timed}
                    yield cell | {"contender": contender} | figures
                del loss  # which ends PyEPO's processes
            check(f"{name}, {kind}, {method}", values, kind == "trained")


def check(cell, values, may_differ):
    """Noise and exact ties may change a loss, except for those that hold optimal values only."""
    if cell.endswith(NOISY) or (may_differ and not cell.endswith(("SPO+", "PG", "QPTL"))):
        return
    first = next(iter(values.values()))
    if any(abs(value - first) > 5e-3 * (1 + abs(first)) for value in values.values()):
        raise SystemExit(f"The losses disagree on {cell}: {values}")


def usual_cases(seconds):
    """Six well-known workloads, at the batch sizes that are usual for them, on uniform values."""
    top, small, large = pno.Knapsack([1] * 10, 3), *(pno.BipartiteMatching(n, n) for n in (10, 50))
    knapsack = pno.Knapsack((3 + 2 * torch.randint(3, [48])).tolist(), 120)
    for method, name, problem, size in [
        ("SPO+", "top 3 of 10", top, 200),
        ("SPO+", "matching 10×10", small, 200),
        ("SPO+", "knapsack of 48", knapsack, 200),
        ("QPTL", "top 3 of 10", top, 64),
        ("QPTL", "matching 10×10", small, 64),
        ("QPTL", "matching 50×50", large, 1),
    ]:
        predicted, true = torch.rand(2, 600, problem.size)
        columns, values, row = (predicted, true, pno.Oracle(problem).solve(true)), {}, {}
        model = fastest_model(problem, columns) if method == "SPO+" else None
        for contender, make in contenders(method, problem, columns[2], ["native"], model).items():
            loss, peer = make(), contender.split()[0]
            values[contender] = step(loss, torch.arange(size), columns)[1]
            row[peer] = min(measure(loss, columns, size, seconds), row.get(peer, math.inf))
        check(f"{name}, {method}", values, may_differ=False)
        lead = min(time for peer, time in row.items() if peer != "native") / row["native"]
        yield {"work": f"{method}, {name}, batch {size}", "lead": lead} | row
