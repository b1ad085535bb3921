"""What a command prints and writes at its end."""

import json
import math
from pathlib import Path
from typing import Any

from pno_lightning.files import write_result
from pno_lightning.methods.scores import Columns

SHOWN = ("regret", "relative_regret", "quality", "objective")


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


def write_decisions(path: Path, columns: Columns) -> None:
    lines = ["sample,item,prediction,decision"]
    rows = (columns[name].tolist() for name in ("index", "prediction", "decision", "mask"))
    for sample, *cells in zip(*rows, strict=True):
        for item, (prediction, decision, present) in enumerate(zip(*cells, strict=True)):
            if present:
                decided = "" if math.isnan(decision) else f"{decision:.12g}"
                lines.append(f"{sample},{item},{prediction:.9g},{decided}")
    write_result(path, "\n".join(lines) + "\n")
