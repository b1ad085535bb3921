"""What a command prints and writes at its end."""

import json
import logging
import math
import warnings
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer

from pno_lightning.checkpoint import read_record
from pno_lightning.files import write_result
from pno_lightning.runtime.scores import random_scores

SHOWN = ("regret", "relative_regret", "quality", "objective")
# Lightning's advice that doesn't apply here: batches are cut by indexing, figures are logged once
# an epoch, and the run's folder and callbacks are arranged on purpose.
NOISE = (
    ".*does not have many workers|.*smaller than the logging interval"
    "|.*Experiment logs directory|.*Checkpoint directory|.*LeafSpec"
)


def quieten() -> None:
    warnings.filterwarnings("ignore", NOISE)
    for name in ("lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.seed"):
        logging.getLogger(name).setLevel(logging.WARNING)


class Reporter(Callback):
    """Reports from inside the run, since under `ddp_spawn` the launching process has no data."""

    output: Path
    origin: dict[str, Any]

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        quieten()  # this is a spawned process's first chance

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        best = self.folder / "checkpoints" / "best.ckpt"
        found = trainer.is_global_zero and best.is_file()
        scores = (read_record(best)["scores"] if found else pl_module.scores).get("val")
        if scores := trainer.strategy.broadcast(scores):
            _show(pl_module, "val", scores, f"Validation, {'best' if found else 'last'} epoch")

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "validate":
            self._write(pl_module, "val", "Validation")

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._write(pl_module, "test", "Test")

    def on_predict_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            pl_module.data.write_decisions(self.output, pl_module.sample_results)
            count = len(pl_module.sample_results["index"])
            print(f"Wrote the decisions for {count:,} problem-samples to {self.output}")

    def _write(self, method: Any, split: str, title: str) -> None:
        random = _show(method, split, method.scores[split], title)
        if method.trainer.is_global_zero:
            regrets = {"regrets": method.sample_results["regret"].tolist()}
            write_scores(self.output, split, method.scores[split], random, self.origin | regrets)
            print(f"Wrote {self.output}")


def _show(method: Any, split: str, scores: dict[str, float], title: str) -> dict[str, float]:
    random = random_scores(method.data, split, method.oracle)
    if method.trainer.is_global_zero:
        print("\n" + summary(title, type(method).__name__, scores, random) + "\n")
    return random


def summary(title: str, method: str, scores: dict[str, float], random: dict[str, float]) -> str:
    width = max(len(method), len("random choice"))
    lines = [f"{title} (mean optimum {scores['optimum']:.6g})"]
    lines.append("  ".join([" " * width, *(f"{name:>15}" for name in SHOWN)]))
    for name, row in ((method, scores), ("random choice", random)):
        cells = ["undefined" if math.isnan(row[key]) else f"{row[key]:.4f}" for key in SHOWN]
        lines.append("  ".join([name.ljust(width), *(f"{cell:>15}" for cell in cells)]))
    return "\n".join(lines)


def write_scores(
    path: Path,
    split: str,
    scores: dict[str, float],
    random: dict[str, float],
    origin: dict[str, Any],
) -> None:
    figures = {f"{split}/{name}": value for name, value in scores.items()}
    figures |= {f"random/{name}": random[name] for name in SHOWN}
    defined = {name: None if math.isnan(value) else value for name, value in figures.items()}
    write_result(path, json.dumps(defined | origin, indent=2) + "\n")
