"""The problems that the speed benchmark times, at their usual size and about ten times larger."""

import logging
import warnings

import numpy as np
import torch
from lightning.pytorch import Trainer

import pno_lightning as pno
from pno_lightning.data.datasets.icon_files import load_benchmark

logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
logging.getLogger("pno_lightning").setLevel(logging.WARNING)
warnings.simplefilter("ignore")


class TenDays(pno.ProblemData):
    """The ICON knapsack over ten random days at once."""

    def load(self):
        features, values, weights, _ = load_benchmark()
        days = torch.randint(len(values) // 48, (600, 10, 1), generator=self.generator("days"))
        items = (48 * days + torch.arange(48)).flatten(1)
        task = pno.Task(pno.Knapsack(np.tile(weights, 10).tolist(), 1200), [features.shape[1]])
        return task, {"train": pno.Samples(torch.tensor(features), torch.tensor(values), items)}


DIGITS = {"source": "digits", "noise": 100, "fresh_samples": 600}
SYNTHETIC = {"train_samples": 600, "val_samples": 10, "test_samples": 10}
WORKLOADS = {
    "top 3 of 10": (pno.MNISTKnapsack, DIGITS),
    "top 30 of 100": (pno.MNISTKnapsack, DIGITS | {"items": 100, "capacity": 30}),
    "matching 10×10": (pno.MNISTMatching, DIGITS),
    "matching 32×32": (pno.MNISTMatching, DIGITS | {"left": 32, "right": 32}),
    "knapsack of 48": (pno.ICONKnapsack, {"predict": "values", "size": "all"}),
    "knapsack of 480": (TenDays, {}),
    "2-row knapsack of 32": (pno.SyntheticKnapsack, SYNTHETIC),
    "2-row knapsack of 320": (pno.SyntheticKnapsack, SYNTHETIC | {"items": 320}),
    "grid 5×5": (pno.SyntheticShortestPath, SYNTHETIC),
    "grid 15×15": (pno.SyntheticShortestPath, SYNTHETIC | {"rows": 15, "columns": 15}),
}
USUAL = list(WORKLOADS)[::2]


def quiet_trainer(**settings):
    return Trainer(
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        limit_val_batches=0,
        **settings,
    )


def values_of(name, seed):
    """The problem, and for `random` and `trained` values, the predicted and the true ones."""
    kind, settings = WORKLOADS[name]
    data, method = kind(seed=seed, **settings), pno.SPOPlus(learning_rate=0.01)
    quiet_trainer(max_epochs=3).fit(method, data)
    samples = data.solved("train")
    batch = samples.batch(data.task, torch.arange(len(samples)), torch.ones(len(samples)))
    with torch.no_grad():
        trained = torch.stack([method.eval()(batch.features).float(), batch.true.float()])
    # In units of the true values' deviation, so that one noise level suits all problems.
    return data.task.problem, {
        "random": torch.rand_like(trained),
        "trained": trained / method.deviation,
    }
