"""Whole epochs: through `Trainer.fit` and the command line, and beside a bare loop on a peer."""

import contextlib
import io
import json
import statistics
import tempfile
import time

import peers
import torch
from lightning.pytorch import Callback
from torch import nn
from workloads import WORKLOADS, quiet_trainer

import pno_lightning as pno
from pno_lightning.cli import main

METHODS = {
    "MSE": (pno.TwoStage, {"criterion": "mse"}),
    "SPO+": (pno.SPOPlus, {}),
    "QPTL": (pno.QPTL, {}),
    "perturbed": (pno.PerturbedOptimizer, {}),
    "Fenchel-Young": (pno.FenchelYoung, {}),
    "I-MLE": (pno.IMLE, {}),
    "blackbox": (pno.Blackbox, {}),
    "identity": (pno.Identity, {}),
    "PG": (pno.PerturbationGradient, {}),
    "NCE": (pno.Contrastive, {}),
    "pointwise": (pno.PointwiseRanking, {}),
    "pairwise": (pno.PairwiseRanking, {}),
    "listwise": (pno.ListwiseRanking, {}),
}
RACES = {
    "cora, QPTL": (pno.CoraMatching, "QPTL"),
    "MNIST concatenated matching, SPO+": (
        lambda: pno.MNISTMatching(concatenated=True, noise=200),
        "SPO+",
    ),
    "MNIST concatenated matching, QPTL": (
        lambda: pno.MNISTMatching(concatenated=True, noise=200),
        "QPTL",
    ),
    "ICON knapsack, SPO+": (lambda: pno.ICONKnapsack(predict="values", size="all"), "SPO+"),
    "MNIST knapsack, SPO+": (lambda: pno.MNISTKnapsack(noise=200), "SPO+"),
    "MNIST knapsack, QPTL": (lambda: pno.MNISTKnapsack(noise=200), "QPTL"),
}


class Clock(Callback):
    def __init__(self):
        self.epochs = []

    def on_train_epoch_start(self, trainer, pl_module):
        self.start = time.perf_counter()

    def on_train_epoch_end(self, trainer, pl_module):
        self.epochs.append(time.perf_counter() - self.start)


def epoch_seconds(method, data, epochs, **settings):
    """The median epoch after the first, which finds the true optima and builds the models."""
    clock = Clock()
    quiet_trainer(max_epochs=epochs + 1, callbacks=[clock], **settings).fit(method, data)
    return statistics.median(clock.epochs[1:])


def interfaces(name, methods, backends):
    """The time of a step of 32 in `Trainer.fit`, and of a short `pno fit` less its imports."""
    kind, settings = WORKLOADS[name]
    small = {"fresh_samples": None, "max_samples": 55} if "source" in settings else {}
    small |= {"train_samples": 32} if "train_samples" in settings else {}
    small |= {"size": 60} if "size" in settings else {}
    options = json.dumps({"class_path": kind.__name__, "init_args": settings | small})
    data = kind(**settings | ({"fresh_samples": None} if "source" in settings else {}))
    for method in methods:
        for backend in backends:
            model, own = METHODS[method]
            steps = {"limit_train_batches": 1 if backend != "native" else 1.0}
            trained = model(backend=backend, **own)
            seconds = epoch_seconds(trained, data, 3 if backend == "native" else 1, **steps)
            seconds /= trained.trainer.num_training_batches
            arguments = [f"--model.{key}={value}" for key, value in own.items()]
            arguments += [f"--model.backend={backend}", "--trainer.max_epochs=1"]
            with tempfile.TemporaryDirectory() as runs, contextlib.redirect_stdout(io.StringIO()):
                start = time.perf_counter()
                main(
                    [
                        "fit",
                        f"--data={options}",
                        f"--model={model.__name__}",
                        *arguments,
                        f"--trainer.default_root_dir={runs}",
                    ]
                )
                command = time.perf_counter() - start
            cell = {"problem": name, "method": method, "backend": backend}
            yield cell | {"trainer_step_ms": 1e3 * seconds, "cli_seconds": command}


def bare_epoch(data, network, loss, epochs):
    """A plain torch loop, on batches that are cut beforehand."""
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    batches, times = list(data.train_dataloader()), []
    for steps in [batches[:1], *[batches] * epochs]:
        start = time.perf_counter()
        for batch in steps:
            optimizer.zero_grad()
            value = loss(network(batch.features), batch.true.float(), batch.solution.float())
            (value / len(batch.true)).backward()
            optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


class OnEdges(nn.Module):
    """The same function as our predictor, on every edge's concatenated features."""

    def __init__(self, method):
        super().__init__()
        self.method, first = method, method.predictor.layers[0]
        self.first = nn.Linear(first.in_features, first.out_features)

    def forward(self, nodes):
        predictor = self.method.predictor
        left, right = predictor.task.sides(
            ((nodes - predictor.mean) / predictor.deviation).flatten(2)
        )
        ends = torch.broadcast_tensors(left[:, :, None], right[:, None])
        edges = torch.cat(ends, dim=3).flatten(1, 2)
        return self.method.head(predictor.layers[1:](self.first(edges)))


def race(name):
    make, method = RACES[name]
    data, (model, _) = make(), METHODS[method]
    row = {"work": name, "MSE": epoch_seconds(pno.TwoStage(criterion="mse"), data, 5)}
    row["ours"] = epoch_seconds(model(), data, 5)
    system = peers.system_of(data.task.problem)
    if method == "QPTL":
        losses = [peers.cvxpylayers_qptl(system, "MOREAU", gamma=1.0)]
    else:
        models = [peers.PyEPOModel(system, tuned) for tuned in (False, True)]
        losses = [peers.pyepo_loss(method, m, n, None) for m in models for n in (1, 2)]

    def untrained():
        network = model()
        network.take_task(data.task)
        network.fit_statistics(data)
        return network

    times = [bare_epoch(data, untrained(), loss, 3) for loss in losses]
    row["peer, our predictor"] = min(times)
    if data.task.pairing == "concatenate":
        fastest = losses[times.index(min(times))]
        row["peer, on edges"] = bare_epoch(data, OnEdges(untrained()), fastest, 2)
    return row
