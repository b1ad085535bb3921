"""A loss's step, forward and backward, beside PyEPO's on tours, routes, schedules and portfolios.

Both get one thread and the same batches, and the predictions of a least-squares fit.
True optima and CaVE's cones are found beforehand on both sides. It takes about a minute.
"""

import argparse
import contextlib
import io
import logging
import time

import gurobipy as gp
import pyepo
import torch
from pyepo.model import grb

import pno_lightning as pno


def scheduling_model(problem):
    """The same 0/1 program as a PyEPO model, whose costs are those of the starts."""
    f = problem.formulation(len(problem.starts), {})

    class Scheduling(grb.optGrbModel):
        def _getModel(self):
            model = gp.Model()
            for setting in ("Presolve", "Heuristics", "Cuts"):  # 3 to 7 times as fast without
                model.setParam(setting, 0)
            x = model.addMVar(f.variables, vtype="B")
            model.addMConstr(f.matrix(), x, ["=" if equal else "<" for equal in f.equal], f.rhs[0])
            model.ModelSense = gp.GRB.MINIMIZE
            return model, x

    return Scheduling()


def routing_model(p):
    return grb.vrpRCIModel(p.nodes, p.loads[1:], 1.0, p.vehicles)


def tour_model(problem):
    return grb.tspDFJModel(problem.nodes)


def portfolio_model(problem):
    return grb.portfolioModel(problem.size, problem.covariance)


# The loss, the data, PyEPO's model, batches, samples in each, and the speed-up that is aimed at.
CASES = {
    "SPO+, TSP-20": ("SPO+", lambda: pno.SyntheticTSP(20), tour_model, 6, 32, 20),
    "SPO+, TSP-50": ("SPO+", lambda: pno.SyntheticTSP(50), tour_model, 2, 32, 10),
    "SPO+, routing": ("SPO+", pno.SyntheticRouting, routing_model, 1, 32, 3),
    **{
        f"SPO+, scheduling {n}": (
            "SPO+",
            lambda n=n: pno.ICONScheduling(n),
            scheduling_model,
            4,
            32,
            3,
        )
        for n in (1, 2, 3)
    },
    "SPO+, portfolio": ("SPO+", pno.SyntheticPortfolio, portfolio_model, 4, 32, 1),
    "CaVE, TSP-20": ("CaVE", lambda: pno.SyntheticTSP(20), tour_model, 4, 32, 5),
    "CaVE, TSP-50": ("CaVE", lambda: pno.SyntheticTSP(50), tour_model, 1, 32, 5),
}


def least_squares(samples):
    """A linear model's predictions for the samples that it was fitted on."""
    index = torch.arange(len(samples))
    x, labels = samples.features_of(index).flatten(0, 1), samples.labels_of(index)
    x = torch.nn.functional.pad(x, (0, 1), value=1.0)
    return (x @ torch.linalg.lstsq(x, labels.view(len(x), -1)).solution).view(labels.shape)


def timed(loss, predicted, batches, clock):
    """Seconds a sample, and the mean loss."""
    start, total = clock(), 0.0
    for rows in batches:
        value = loss(predicted[rows].requires_grad_(), rows).sum()
        value.backward()
        total += value.item()
    return (clock() - start) / len(predicted), total / len(predicted)


def losses(kind, problem, model, true):
    """Ours and PyEPO's, each from some rows' predictions to their losses."""
    oracle = pno.Oracle(problem, threads=1)
    optima = oracle.solve(true)
    if kind == "CaVE":
        with contextlib.redirect_stderr(io.StringIO()):
            cones = pyepo.data.dataset.optDatasetConstrs(model, true.numpy(), true.numpy()).ctrs
        normals = torch.nn.utils.rnn.pad_sequence(cones, batch_first=True)
        cave = pyepo.func.CaVE(model, reduction="none")
        return (
            lambda p, rows: pno.cave(p, true[rows], oracle, optima[rows], inner=0.2),
            lambda p, rows: cave(p, normals[rows]),
        )
    spread = torch.tensor(oracle.reader.linear.matrices[problem.objective].toarray().T).to(true)
    as_costs = (lambda v: v) if problem.objective_function.is_plain else (lambda v: v @ spread)
    costs, spo_plus = as_costs(true), pyepo.func.SPOPlus(model, reduction="none")
    best = (costs * optima).sum(dim=1, keepdim=True)
    return (
        lambda p, rows: pno.spo_plus(p, true[rows], oracle, optima[rows]),
        lambda p, rows: spo_plus(as_costs(p), costs[rows], optima[rows], best[rows]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names contain this")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    gp.setParam("OutputFlag", 0)
    gp.setParam("Threads", 1)
    print("| Step | Ours, ms a sample | PyEPO | Speed-up | Aim | Our loss | PyEPO's |")
    print("| --- " * 7 + "|")
    for name, (kind, make_data, make_model, count, size, aim) in CASES.items():
        if options.only not in name:
            continue
        data, index = make_data(), torch.arange(count * size)
        problem, true = data.task.problem, data.samples("train").labels_of(index)
        predicted, batches = least_squares(data.samples("train"))[index], index.split(size)
        ours, theirs = losses(kind, problem, make_model(problem), true)
        timed(ours, predicted, batches, clock)  # compiles, and finds the cones
        timed(theirs, predicted, [index[:1]], clock)
        (own, value), (peer, theirs) = (timed(f, predicted, batches, clock) for f in (ours, theirs))
        cells = f"{own * 1e3:.3g}", f"{peer * 1e3:.3g}", f"{peer / own:.1f}×", f"{aim}×"
        print(f"| {name} | {' | '.join(cells)} | {value:.5g} | {theirs:.5g} |", flush=True)


if __name__ == "__main__":
    main()
