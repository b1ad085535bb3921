"""Time every problem, back end and method beside the peers: `python benchmarks/speed.py`."""

import argparse
from pathlib import Path

import losses
import numpy as np
import pandas as pd
import torch
import training
from workloads import USUAL, WORKLOADS

PARTS = "usual", "losses", "interfaces", "epochs"
CELL = ["problem", "values", "method", "batch"]


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def ratios(rows):
    """For each cell, how many times faster we are than the fastest peer, or than PyEPO."""
    frame = rows.assign(contender=rows.contender.str.split().str[0])
    times = frame.pivot_table("microseconds", CELL, "contender", "min", sort=False)
    fastest = times.filter(["PyEPO", "cvxpylayers", "qpth"]).min(axis=1)
    found = {"native": fastest / times.get("native", np.nan)}
    found |= {
        name: times.get("PyEPO", np.nan) / times.get(name, np.nan) for name in ("gurobi", "highs")
    }
    return pd.DataFrame(found).dropna(axis=1, how="all").reset_index()


def summary(cells, by):
    def spread(values):
        values = values.dropna()
        return f"{geometric_mean(values):.1f} ({values.min():.2f})" if len(values) else ""

    return cells.groupby(by, sort=False)[cells.columns.drop(CELL)].agg(spread).to_string()


def report_losses(rows):
    cells = ratios(rows)
    print("\nThe peer's time ÷ ours: geometric mean (and worst cell)")
    print(summary(cells, np.where(cells.batch == 1, "batch 1", "batch 32 and up")))
    for by in ("problem", "method", "values"):
        print(summary(cells[cells.batch > 1], by))


def plot(rows, path):
    from matplotlib.figure import Figure

    cells = ratios(rows).query("batch > 1")
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    panel, names = figure.add_subplot(), list(cells.problem.unique())
    places = cells.problem.map(names.index) + np.random.default_rng(0).uniform(
        -0.2, 0.2, len(cells)
    )
    for name, label in (
        ("native", "Native ÷ fastest peer"),
        ("gurobi", "Gurobi ÷ PyEPO on Gurobi"),
    ):
        panel.scatter(cells[name], places, s=9, alpha=0.6, linewidths=0, label=label)
    panel.axvline(1, color="black", linewidth=1)
    panel.set(
        xscale="log", xlabel="Speed against the peer: a dot for each loss, batch and kind of values"
    )
    panel.xaxis.set_major_formatter("{x:g}×")
    panel.set_yticks(range(len(names)), names)
    panel.invert_yaxis()
    panel.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, markerscale=2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--problems", default="", help="those whose name contains this")
    parser.add_argument("--methods", nargs="+", choices=losses.LOSSES, default=list(losses.LOSSES))
    parser.add_argument("--backends", nargs="+", default=["native", "gurobi", "highs"])
    parser.add_argument("--seconds", type=float, default=0.04, help="the least time for a cell")
    parser.add_argument("--longest", type=float, default=0.25, help="the most seconds for a call")
    parser.add_argument("--rounds", type=int, default=2, help="each contender's best one counts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("runs/speed"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(options.seed)

    def saved(name, rows):
        frame = pd.DataFrame(rows)
        frame.to_csv(options.output / f"{name}.csv", index=False, float_format="%.5g")
        return frame

    if "usual" in options.parts:
        frame = saved("usual", losses.usual_cases(10 * options.seconds))
        print(f"Microseconds a sample\n{frame.round(1).to_string(index=False)}")
    if "losses" in options.parts:
        limits, rows = (options.seconds, options.longest, options.seed), []
        for name in [name for name in WORKLOADS if options.problems in name] * options.rounds:
            print(f"Timing {name}", flush=True)
            rows += losses.cells(name, options.methods, options.backends, *limits)
            frame = saved("losses", rows)
        report_losses(frame)
        if {"native", "gurobi"} <= set(options.backends):
            plot(frame, options.output / "speed.png")
    if "interfaces" in options.parts:
        chosen = ["MSE", *options.methods], options.backends
        names = [name for name in USUAL if options.problems in name]
        frame = saved("interfaces", [r for n in names for r in training.interfaces(n, *chosen)])
        for figure in ("trainer_step_ms", "cli_seconds"):
            table = frame.pivot_table(figure, "problem", "backend", ["median", "max"], sort=False)
            print(f"\n{figure}, over the methods\n{table.round(2)}")
    if "epochs" in options.parts:
        names = [name for name in training.RACES if options.problems in name] * options.rounds
        frame = saved("epochs", map(training.race, names)).groupby("work", sort=False).min()
        print(f"\nSeconds an epoch\n{frame.round(4).to_string()}")


if __name__ == "__main__":
    main()
