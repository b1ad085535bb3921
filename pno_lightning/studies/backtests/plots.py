"""A backtest's pictures, as PNG files in memory."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

MOST_VARIABLES = 4
WIDTH = 7  # inches, few enough for the labels to be read on a phone
LEGEND: Any = {"loc": "outside upper left", "ncols": 2}
STYLE: Any = {
    "text.parse_math": False,  # a name may hold a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
BEST_AND_OURS: Any = {"color": "0.8", "linewidth": 4}, {"color": "C0", "linewidth": 1.5}


def cumulative_gain(result: Any) -> bytes:
    periods, places = np.unique(result.periods, return_inverse=True)
    moments = result.timeline.moments
    x = np.arange(1, len(periods) + 1) if moments is None else moments[periods]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(WIDTH, 3.6), layout="constrained")
        panel, lines = figure.add_subplot(), {}
        for method in result.summary.index.drop(result.baseline, errors="ignore"):
            gains = np.bincount(places, result.gains(method))
            (lines[_short(method)],) = panel.plot(
                x, np.cumsum(np.where(np.isinf(gains), np.nan, gains))
            )
        panel.axhline(0, color="black", linewidth=1)
        for refit in np.flatnonzero(np.diff(result.arrays[result.baseline]["fold"])) + 1:
            panel.axvline(x[places[refit]], color="0.6", linewidth=0.8, linestyle=":")
        if moments is None:
            panel.set_xlabel("scored period")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        else:
            panel.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        panel.set_ylabel(f"gain over {_short(result.baseline)}")
        figure.legend(lines.values(), lines, **LEGEND)
        return _png(figure)


def plan(result: Any, method: str, sample: int) -> bytes:
    """The prediction beside the truth, and each variable beside its best value."""
    own, task = result.arrays[method], result.timeline.task
    rows = {name: own[name][sample : sample + 1] for name in own}
    panels = []
    for read, ours, best in (
        (task.named, "prediction", "true"),
        (task.problem.by_name, "decision", "best"),
    ):
        found, wanted = read(rows[ours]), read(rows[best])
        panels += [(name, found[name], wanted[name]) for name in found][:MOST_VARIABLES]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(WIDTH, 0.6 + 1.4 * len(panels)), layout="constrained")
        for number, (name, *pair) in enumerate(panels, 1):
            panel, edges = figure.add_subplot(len(panels), 1, number), np.arange(pair[0].size + 1)
            lines = [
                panel.stairs(values.ravel(), edges - 0.5, baseline=None, **style)
                for values, style in zip(pair[::-1], BEST_AND_OURS, strict=True)
            ]
            panel.set_ylabel(_short(name))
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.set_xlabel("item")
        figure.legend(lines, ["in hindsight", _short(method)], **LEGEND)
        return _png(figure)


def _short(name: str) -> str:
    return name if len(name) <= 30 else f"{name[:29]}…"


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
    return file.getvalue()
