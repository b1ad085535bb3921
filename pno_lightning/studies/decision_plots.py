"""A method's tour, routes or schedule for one sample, beside the optimal one."""

from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pno_lightning.data import ProblemData
from pno_lightning.errors import InputError, NotApplicableError
from pno_lightning.methods import Method
from pno_lightning.oracles import Oracle
from pno_lightning.problems.parameters import to_array
from pno_lightning.problems.scheduling import EnergyScheduling
from pno_lightning.problems.tours import VehicleRouting
from pno_lightning.problems.tours.base import RoundTrips

MOST_NAMED = 60  # nodes, beyond which their names would hide the edges
ROUTES_CAPTION = (
    "A dashed edge is not in the other decision. Costs need not be distances, so the best edges "
    "may cross."
)
SCHEDULE_CAPTION = (
    "A bar is as thick as its task's power, on a line that spans its window. A hatched task starts "
    "at another time in the other schedule."
)


def plot_decision(
    method: Method, data: ProblemData, sample: int = 0, split: str = "test", places: Any = None
) -> Figure:
    """Draw a fitted method's tour, routes or schedule beside the optimal one, at their true costs.

    Args:
        method: The fitted method.
        data: Its data.
        sample: The sample's place in its split.
        split: The split.
        places: Two coordinates for each node. By default they are the data's, or on a circle.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticTSP(nodes=8, train_samples=32, val_samples=8)
        >>> plot_decision(pno.fit(pno.SPOPlus(), data, max_epochs=1), data).savefig("tour.png")
    """
    task, samples = data.task, data.samples(split)
    problem = task.problem
    if not isinstance(problem, RoundTrips | EnergyScheduling):
        raise NotApplicableError(
            f"there are plots of tours, routes and schedules, but not of {type(problem).__name__}."
        )
    if not hasattr(method, "task") or not task.has_truth:
        raise InputError("plot_decision needs a fitted method, and data with true values.")
    if not 0 <= sample < len(samples):
        raise InputError(f"sample must be from 0 to {len(samples) - 1}, not {sample}.")
    batch = samples.batch(task, torch.tensor([sample]), torch.ones(1))
    true = task.named(batch.true.double().numpy())
    with method.deciding_for(task):
        made = method.decide(batch.features.numpy(), **batch.known).numpy()
    best = Oracle(problem, method.backend).optimum(true, batch.known).numpy()
    objective = problem.objective_function
    cost, least = (objective.reported(true, objective.worth(true, x))[0] for x in (made, best))
    regret = max(cost - least, 0.0)  # a tie may round either way
    share = f" ({regret / abs(least):.2%})" if least else ""
    titles = (
        f"{type(method).__name__}: cost {cost:,.7g}, regret {regret:,.6g}{share}",
        f"Optimal: cost {least:,.7g}",
    )
    with matplotlib.rc_context({"text.parse_math": False}):  # a name may hold a dollar sign
        figure = Figure(figsize=(10, 5), layout="constrained")
        if isinstance(problem, RoundTrips):
            panels = figure.subplots(1, 2)
            points = _places(problem, data, places)
            for axes, own, other in zip(panels, (made, best), (best, made), strict=True):
                _draw_routes(axes, problem, own[0], other[0], points)
            figure.supxlabel(ROUTES_CAPTION, fontsize="small")
        else:
            panels, below = figure.subplots(2, 2, sharex=True, sharey="row", height_ratios=[3, 1])
            for axes, own, other in zip(panels, (made, best), (best, made), strict=True):
                _draw_schedule(axes, problem, own[0], other[0])
            for prices in below:
                prices.stairs(true["prices"][0], baseline=None, color="black")
                prices.set(xlabel="Slot", xlim=(0, problem.slots))
            panels[0].set_ylabel("Task")
            below[0].set_ylabel("True price")
            used = np.unique(problem.starts[(made[0] + best[0]) > 0.5, 1])
            keys = [Patch(color=f"C{number}", label=f"Machine {number}") for number in used]
            caption = {"title": SCHEDULE_CAPTION, "title_fontsize": "small", "frameon": False}
            figure.legend(handles=keys, loc="outside lower center", ncols=6, **caption)
        for axes, title in zip(panels, titles, strict=True):
            axes.set_title(title)
    return figure


def _places(problem: RoundTrips, data: ProblemData, given: Any) -> np.ndarray:
    if given is None and hasattr(data, "places"):
        given = data.places()
    if given is None:
        angles = 2 * np.pi * np.arange(problem.nodes) / problem.nodes
        given = np.column_stack([np.cos(angles), np.sin(angles)])
    if (points := to_array("places", given)).shape != (problem.nodes, 2):
        raise InputError(f"places has shape {list(points.shape)}; expected [{problem.nodes}, 2].")
    return points


def _draw_routes(
    axes: Axes, problem: RoundTrips, own: np.ndarray, other: np.ndarray, points: np.ndarray
) -> None:
    shared = set(map(tuple, problem.edges[other > 0].tolist()))
    for number, route in enumerate(problem.routes(own)):
        for edge in np.sort([route[:-1], route[1:]], axis=0).T.tolist():
            style = "-" if tuple(edge) in shared else "--"
            axes.plot(*points[edge].T, style, color=f"C{number}")
    axes.plot(*points.T, "o", color="black", markersize=3)
    if problem.nodes <= MOST_NAMED:  # each in a box, or near names would run together
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "0.4"}
        for name, point in zip(problem.names, points, strict=True):
            axes.annotate(name, point, ha="center", va="center", fontsize="x-small", bbox=box)
    if isinstance(problem, VehicleRouting):
        axes.plot(*points[0], "s", color="black", markersize=11, zorder=4, label="Depot")
        axes.legend(fontsize="small", facecolor="0.9")
    axes.set_aspect("equal")
    axes.set_axis_off()


def _draw_schedule(
    axes: Axes, problem: EnergyScheduling, own: np.ndarray, other: np.ndarray
) -> None:
    thickness = 0.2 + 0.7 * np.abs(problem.power) / (np.abs(problem.power).max() or 1)
    rivals = {start.task: start.slot for start in problem.schedule(other)}
    for task, machine, slot in problem.schedule(own):
        starts, length = problem.starts[problem.starts[:, 0] == task, 2], problem.durations[task]
        axes.hlines(task, starts.min(), starts.max() + length, "0.75", zorder=0)
        hatch = None if rivals[task] == slot else "////"
        look: dict[str, Any] = {"color": f"C{machine}", "edgecolor": "white", "linewidth": 0}
        axes.barh(task, length, thickness[task], slot, hatch=hatch, **look)
    axes.yaxis.set_major_locator(MaxNLocator(25, integer=True))
    axes.set_ylim(-0.7, len(rivals) - 0.3)
