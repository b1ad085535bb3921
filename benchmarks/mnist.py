"""Train each method on each MNIST form and back end: `python benchmarks/mnist.py`."""

import argparse
import logging
import time

import torch
from lightning.pytorch import Trainer

import pno_lightning as pno

FORMS = {
    "Knapsack": lambda: pno.MNISTKnapsack(noise=200),
    "Matching": lambda: pno.MNISTMatching(noise=200),
    "Concatenated matching": lambda: pno.MNISTMatching(noise=200, concatenated=True),
}


def cell(method, data, epochs):
    torch.manual_seed(0)
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    start = time.perf_counter()
    trainer.fit(method, data)
    seconds = (time.perf_counter() - start) / epochs
    return f"{method.scores['val']['quality']:.3f} in {seconds:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    epochs = parser.parse_args().epochs
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    print(f"Validation quality after {epochs} epochs, and the time of one with its validation\n")
    print("| Data | Method | Native | Gurobi | HiGHS |\n| --- | --- | --- | --- | --- |")
    for name, make in FORMS.items():
        data = make()
        cell(pno.QPTL(), data, 1)  # loads the data, solves the true optima and compiles
        for kind in (pno.TwoStage, pno.SPOPlus, pno.QPTL):
            cells = [cell(kind(backend=b), data, epochs) for b in ("native", "gurobi", "highs")]
            print(f"| {name} | {kind.__name__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
