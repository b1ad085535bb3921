"""Where each problem's decision changes, as one of its parameters moves along a line."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pno_lightning.errors import NotApplicableError
from pno_lightning.oracles.parametric.lines import (
    RESOLUTION,
    AlongLine,
    Breakpoints,
    Line,
    stretches,
)
from pno_lightning.problems import Knapsack, Problem, VertexCover

# A knapsack's best set changes about items² times along a line of weights, and each change costs
# a solve. Beyond this many items, the changes within a stride of the last are passed over.
MAX_EXACT_ITEMS = 50
STRIDE = 0.02  # relative to 1 + |t|


def breakpoint_finder(problem: Problem, parameter: str) -> Callable[[Line], Breakpoints]:
    """How to find that parameter's breakpoints, between which one decision holds."""
    if not problem.parameters[parameter].in_constraints:
        return partial(_along_objective, problem)
    if isinstance(problem, Knapsack) and parameter == "weights":
        return _along_weights
    if isinstance(problem, VertexCover) and parameter == "edge_values":
        return _along_edge_values
    raise NotApplicableError(
        f"Branch & Learn can't follow the decisions along {type(problem).__name__}'s {parameter}. "
        "Use ScoreFunction or Hedged, or for a linear model BranchAndLearnCorrection."
    )


def _along_objective(problem: Problem, line: Line) -> Breakpoints:
    """A prediction is clipped to its range, so the objective is straight between those bends."""
    own, objective = problem.parameters[line.name], problem.objective_function
    bends = _bends(line, own.lower, own.upper)
    sample, low, high = stretches(line, bends)
    middle = line.at(sample, (low + high) / 2)
    moving = (middle >= own.lower) & (middle <= own.upper)
    values = np.where(moving, line.base[sample], middle.clip(own.lower, own.upper))
    others = {name: each[sample] for name, each in (line.true | line.predicted).items()}
    zeros = {name: np.zeros_like(each) for name, each in others.items()}
    base = objective.gains(others | {line.name: values})
    slope = objective.gains(zeros | {line.name: moving * line.slope[sample]}) - objective.gains(
        zeros
    )
    base, slope = (np.broadcast_to(part, (len(sample), part.shape[1])) for part in (base, slope))
    found = _of_envelope(base, slope, low, high, lambda rows, t: line.solve(sample[rows], t))
    return Breakpoints.joined([bends, Breakpoints(sample[found.sample], found.place)])


def _bends(line: Line, lower: float, upper: float) -> Breakpoints:
    """Where one of the parameter's numbers reaches a limit."""
    with np.errstate(divide="ignore", invalid="ignore"):
        places = np.hstack([(limit - line.base) / line.slope for limit in (lower, upper)])
    inside = np.abs(places) < line.reach
    return Breakpoints(inside.nonzero()[0], places[inside])


def _along_edge_values(line: Line) -> Breakpoints:
    """A cover depends on them only through which is smallest."""

    def smallest(samples: np.ndarray, t: np.ndarray) -> np.ndarray:
        values = line.at(samples, t)
        return 1.0 * (np.arange(values.shape[1]) == values.argmin(axis=1)[:, None])

    ends = np.full(len(line.base), line.reach)
    return _of_envelope(line.base, line.slope, -ends, ends, smallest)


def _of_envelope(
    base: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray, solve: AlongLine
) -> Breakpoints:
    """Where the optimum of `(base + t · slope) · x` changes, in each row from `low` to `high`.

    Two optima's values cross at some t. Either a third decision is better there, and both sides
    are searched in turn, or that t is a breakpoint (Eisner and Severance).
    """
    rows, found = np.arange(len(base)), []
    left, right = solve(rows, low), solve(rows, high)
    while True:
        lead, rate = ((part[rows] * (right - left)).sum(axis=1) for part in (base, slope))
        with np.errstate(divide="ignore", invalid="ignore"):
            t = -lead / rate
            margin = RESOLUTION * (1 + np.abs(t))
            # Lines that cross at an end of their stretch have met there already.
            apart = (t > low + margin) & (t < high - margin)
        rows, low, high, left, right, t = (a[apart] for a in (rows, low, high, left, right, t))
        found.append(Breakpoints(rows, t))
        if not len(rows):
            return Breakpoints.joined(found)
        middle = solve(rows, t)
        rows = np.concatenate([rows, rows])
        low, high = np.concatenate([low, t]), np.concatenate([t, high])
        left, right = np.concatenate([left, middle]), np.concatenate([middle, right])


def _along_weights(line: Line) -> Breakpoints:
    """A set of items fits on one side of some t.

    Coming from either end of the line, this follows the best sets as they stop fitting, up to the
    first that never will.
    """
    everyone = np.arange(len(line.base))
    samples, direction = np.tile(everyone, 2), np.repeat([1.0, -1.0], len(everyone))
    stride = RESOLUTION if line.base.shape[1] <= MAX_EXACT_ITEMS else STRIDE
    t = -direction * line.reach
    found = [Breakpoints(samples[:0], t[:0])]
    while len(samples):
        chosen = line.solve(samples, t)
        rate = (chosen * line.slope[samples]).sum(axis=1)
        room = line.true["capacity"][samples, 0] - (chosen * line.base[samples]).sum(axis=1)
        full = np.divide(room, rate, out=np.full_like(t, np.inf), where=rate * direction > 0)
        going = np.abs(full) < line.reach
        samples, direction, full, t, rate = (a[going] for a in (samples, direction, full, t, rate))
        found.append(Breakpoints(samples, full))
        # Far enough on that no back end's tolerance still lets the set fit.
        beyond = 10 * RESOLUTION * np.abs(line.at(samples, full)).sum(axis=1) / np.abs(rate)
        beyond += stride * (1 + np.abs(full))
        t = direction * (np.maximum(direction * full, direction * t) + beyond)
    return Breakpoints.joined(found)
