import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Trainer

import pno_lightning as pno
from pno_lightning.cli import main

ROOT = Path(__file__).parent.parent
QUIET = ["--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu"]
DIGITS = ["--data=MNISTKnapsack", "--data.source=digits", "--trainer.max_epochs=2"]
EXPORTED = [getattr(pno, name) for name in pno.__all__]
METHODS = [k for k in EXPORTED if isinstance(k, type) and issubclass(k, pno.Method)]
METHODS = [kind for kind in METHODS if not kind.__name__.endswith("Method")]
GRADIENT_METHODS = [kind for kind in METHODS if issubclass(kind, pno.GradientMethod)]


class Linear(pno.Problem):
    """Any formulation, with no algorithm of its own."""

    def __init__(self, matrix, rhs, **options):
        super().__init__(np.shape(matrix)[1], rhs=rhs)
        self.matrix, self.options = matrix, options

    def formulation(self, size, parameters):
        return pno.Formulation.from_matrix(self.matrix, parameters["rhs"], **self.options)


class Minimised(Linear):
    sense = "min"


class MinimisedKnapsack(pno.Knapsack):
    sense = "min"


class Tensors(pno.ProblemData):
    """Knapsacks of varying size and capacity, whose values are linear in the features."""

    def __init__(self, samples: int = 61, **kwargs):
        super().__init__(**kwargs)
        self.count = samples

    def load(self):
        splits = {}
        for split in ("train", "val", "test"):
            generator = self.generator(split)
            features = torch.randn(self.count, 6, 3, generator=generator) * 10 + 50
            values = (features - 50) @ torch.tensor([0.2, -0.1, 0.05]) + 4
            known = {
                "mask": torch.arange(6) < torch.randint(3, 7, (self.count, 1), generator=generator),
                "weights": torch.randint(1, 4, (self.count, 6), generator=generator),
                "capacity": torch.randint(2, 6, (self.count,), generator=generator),
            }
            splits[split] = pno.Samples(features, values, known=known)
        return pno.Task(pno.Knapsack(), [3]), splits


def tensor(rows, **options):
    return torch.tensor(np.array(rows, dtype=float), **options)


def feasible_subsets(matrix, rhs):
    subsets = np.array(list(itertools.product([0, 1], repeat=matrix.shape[1])))
    return subsets[(subsets @ matrix.T <= rhs + 1e-12).all(axis=1)]


def incidence(left, right):
    return np.vstack([np.kron(np.eye(left), np.ones(right)), np.tile(np.eye(right), left)])


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    plain = {"accelerator": "cpu", "enable_checkpointing": False, "max_epochs": 2}
    return Trainer(**quiet | plain | options)


def run(command, *args):
    main([command, *map(str, args), *QUIET])


def fit(*args):
    """Run `pno fit`, and return the folder that it made."""
    before = set(Path("runs").glob("*"))
    run("fit", *args)
    (folder,) = set(Path("runs").glob("*")) - before
    return folder


def evaluate(folder, *args):
    run("test", "--ckpt_path", folder / "checkpoints" / "best.ckpt", *args)
    return json.loads((folder / "test.json").read_text())


def python(*args, **environment):
    """Run Python on this checkout in a process of its own."""
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    return subprocess.run(
        [sys.executable, *map(str, args)],
        env=os.environ | paths | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )


def code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def random_network(rng, vertices, extra):
    """A path through all vertices, and up to `extra` more directed edges."""
    pairs = {(v, v + 1) for v in range(vertices - 1)}
    pairs |= {(u, v) for u, v in rng.integers(vertices, size=(extra, 2)).tolist() if u != v}
    return rng.permutation(sorted(pairs)).tolist()


class Synthetic(pno.ProblemData):
    """Small problems whose unknown parameters are noisy, and roughly linear in two features."""

    def __init__(self, name: str, samples: int = 8, **kwargs):
        super().__init__(**kwargs)
        self.name, self.count = name, samples

    def load(self):
        edges = random_network(np.random.default_rng(self.seed), 6, 8)
        problem, predicts, width = {
            "values": (pno.Knapsack([2, 3, 1, 4, 2, 3], 7), ["values"], 6),
            "matching": (pno.BipartiteMatching(2, 3), ["values"], 6),
            "weights": (pno.Knapsack(capacity=12, penalty_share=0.3), ["weights"], 6),
            "both": (pno.Knapsack([1] * 5, 12, correction="heaviest"), ["values", "weights"], 10),
            "cover": (pno.VertexCover(edges), ["costs", "edge_values"], 6 + len(edges)),
            "scale": (pno.MaxFlow(edges, 0, 5, "scale"), ["capacities"], len(edges)),
            "reroute": (pno.MaxFlow(edges, 0, 5, path_fee=0.4), ["capacities"], len(edges)),
        }[self.name]
        splits = {}
        for split in ("train", "val", "test"):
            options = {"generator": self.generator(split), "dtype": torch.float64}
            features = torch.randn(self.count, width, 2, **options)
            labels = (
                5
                + 1.5 * features[..., 0]
                - features[..., 1]
                + 1.2 * torch.randn(self.count, width, **options)
            )
            known = {}
            if self.name == "weights":
                known["values"] = 10 * torch.rand(self.count, width, **options)
                known["mask"] = torch.rand(self.count, width, **options) < 0.9
            splits[split] = pno.Samples(features, labels, known=known)
        return pno.Task(problem, [2], predicts=predicts), splits


def orders(days=25):
    """Days of 4 to 8 orders, with a truck of their own."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(4, 9, days)
    rows = sizes.sum()
    frame = pd.DataFrame(
        {
            "day": pd.date_range("2025-01-01", periods=days).strftime("%Y-%m-%d").repeat(sizes),
            "sku": [f"{number:03}" for size in sizes for number in range(size)],
            "forecast": rng.uniform(10, 60, rows).round(2),
            "region": rng.choice(["north", "south", "east"], rows),
            "kg": rng.integers(5, 25, rows),
            "truck_kg": rng.choice([30, 45], days).repeat(sizes),
        }
    )
    return frame.assign(profit=(frame.forecast * rng.lognormal(0, 0.3, rows)).round(2))


def table(source, **settings):
    usual = {
        "problem": pno.Knapsack(),
        "instance": "day",
        "item": "sku",
        "predict": {"values": "profit"},
        "known": {"weights": "kg", "capacity": "truck_kg"},
    }
    return pno.Table(source, **usual | settings)
