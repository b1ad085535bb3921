"""A study's first metric against an option or the epoch: a line a method, a panel a cell."""

import math
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pno_lightning.studies.grid import Study, file_name, matches
from pno_lightning.studies.tables import interval

MARKERS = "osD^vP*X<>"


def draw(
    study: Study, plot: dict[str, Any], results: pd.DataFrame, curves: pd.DataFrame, folder: Path
) -> Path | None:
    """Save one plot, unless no finished run belongs in it."""
    x, where, metric = plot["x"], plot.get("where", {}), study.metrics[0]
    name = metric.rpartition("/")[2]
    frame, y = (curves, f"val/{name}") if x == "epoch" else (results, metric)
    if y not in frame:
        return None
    frame = frame[frame.apply(matches, axis=1, where=where) & frame[y].notna()]
    if frame.empty:
        return None
    facets = [axis for axis in study.axes if axis not in ("method", x)]
    panels = list(frame.groupby(facets, sort=False))
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    rows = math.ceil(len(panels) / columns)
    path = folder / f"{file_name('_'.join([name, 'by', x, *map(str, where.values())]))}.png"
    with matplotlib.rc_context({"text.parse_math": False}):  # a name may hold a dollar sign
        figure = Figure(figsize=(4 * columns + 1.8, 3.2 * rows), layout="constrained")
        legend: dict[str, Any] = {}
        for number, (cell, runs) in enumerate(panels, 1):
            panel = figure.add_subplot(rows, columns, number)
            levels = dict(zip(facets, cell, strict=True))
            legend |= _lines(panel, study, runs, x, y, folder)
            random = results[results.apply(matches, axis=1, where=levels)].get(f"random/{name}")
            if random is not None:
                legend["random"] = panel.axhline(
                    random.mean(), color="black", linestyle="--", linewidth=1
                )
            varying = [
                f"{axis} {level}"
                for axis, level in levels.items()
                if axis != "data" and len(study.axes[axis]) > 1
            ]
            panel.set_title(", ".join([levels["data"], *varying]), fontsize=10)
            panel.set(xlabel=x, ylabel=y)
            panel.grid(alpha=0.25)
        figure.legend(legend.values(), legend, loc="outside right upper", frameon=False)
        figure.savefig(path, dpi=100)
    return path


def _lines(
    panel: Axes, study: Study, runs: pd.DataFrame, x: str, y: str, folder: Path
) -> dict[str, Any]:
    places = {} if x == "epoch" else _places(panel, study.axes[x])
    if not places:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    handles = {}
    for number, method in enumerate(map(str, study.methods)):
        groups = runs[runs["method"] == method].groupby(x)
        points = sorted(
            (places.get(at, at), cell[y].mean(), *interval(cell, y, folder)) for at, cell in groups
        )
        if points:
            at, mean, low, high = np.array(points).T
            marker = MARKERS[number % len(MARKERS)] if places or len(at) == 1 else ""
            (handles[method],) = panel.plot(
                at, mean, color=f"C{number % 10}", marker=marker, markersize=4
            )
            panel.fill_between(at, low, high, color=f"C{number % 10}", alpha=0.15, linewidth=0)
    return handles


def _places(panel: Axes, levels: list[Any]) -> dict[str, float]:
    """Where each level lies: by value, on a log scale if they span decades, or else in order."""
    numbers = all(type(level) in (int, float) for level in levels)
    places = {str(level): level if numbers else index for index, level in enumerate(levels)}
    if numbers and 0 < 30 * min(levels) <= max(levels):
        panel.set_xscale("log")
        panel.minorticks_off()
    panel.set_xticks(list(places.values()), list(places))
    return places
