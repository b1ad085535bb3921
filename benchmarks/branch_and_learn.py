"""B&L-C on its authors' splits: `python benchmarks/branch_and_learn.py FOLDER`."""

import argparse
import logging
import statistics
import time
import warnings

import numpy as np
from lightning.pytorch import Trainer
from reference_data import Reference

import pno_lightning as pno

# Name, flow correction, and the most sweeps, as in the authors' runs.
ROWS = [("knapsack", "", 3), ("cover", "", 5), ("flow", "reroute", 5), ("flow", "scale", 5)]


class Shuffled(pno.BranchAndLearnCorrection):
    """Takes the coordinates in an order of its own, to show how much the local optimum matters."""

    def __init__(self, order: int):
        super().__init__()
        self.order = order

    def fit_step(self, step):
        super().fit_step(np.random.default_rng(self.order).permutation(self.steps_per_epoch)[step])


def spread(data, sweeps):
    methods = [Shuffled(order) for order in range(10)]
    tests = [fitted(method, data, sweeps)[1]["test/regret"] for method in methods]
    trainings = [method.training_loss for method in methods]
    return f"{min(trainings):.2f} to {max(trainings):.2f}, {min(tests):.2f} to {max(tests):.2f}"


def fitted(method, data, sweeps):
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=sweeps,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    start = time.perf_counter()
    trainer.fit(method, data)
    seconds = time.perf_counter() - start
    return seconds, trainer.test(method, data, verbose=False)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the reference tables")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    print(
        "| Problem | Optimum | Authors' predictions | Least squares | B&L | B&L-C "
        "| Its training regret | Seconds | Ten other orders: training, test |"
    )
    print("| --- " * 9 + "|")
    for name, correction, sweeps in ROWS:
        data = Reference(options.folder, name, correction)
        regrets = [
            fitted(kind(), data, sweeps)[1]["test/regret"]
            for kind in (pno.Regressor, pno.BranchAndLearn)
        ]
        times = []
        for _ in range(4):  # the first compiles; each reads the files again
            method = pno.BranchAndLearnCorrection(threads=options.threads)
            seconds, scores = fitted(method, Reference(options.folder, name, correction), sweeps)
            times.append(seconds)
        test = data.splits["test"]
        theirs = pno.regret(
            data.authors_predictions(), data.task.named(test.labels), method.oracle, **test.known
        )
        authors = (
            "" if correction == "scale" else f"{theirs.mean():.4f}"
        )  # theirs are for rerouting
        ours = [
            f"{figure:.4f}" for figure in (*regrets, scores["test/regret"], method.training_loss)
        ]
        cells = [f"{name} {correction}".strip(), f"{scores['test/optimum']:.4f}", authors, *ours]
        cells += [f"{statistics.median(times[1:]):.2f}", spread(data, sweeps)]
        print(
            f"| {' | '.join(cells)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
