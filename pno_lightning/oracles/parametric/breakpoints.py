"""Where each problem's decision changes, as one of its parameters moves along a line."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pno_lightning.errors import NotApplicableError
from pno_lightning.oracles.parametric.lines import RESOLUTION, Breakpoints, Line
from pno_lightning.problems import Knapsack, Problem, VertexCover

# A knapsack's best set changes about items² times along a line of weights, and each change costs
# a solve. Beyond this many items, the changes within a stride of the last are passed over.
MAX_EXACT_ITEMS = 50
STRIDE = 0.02  # relative to 1 + |t|


def breakpoint_finder(problem: Problem, parameter: str) -> Callable[[Line], Breakpoints]:
    """How to find that parameter's breakpoints, between which one decision holds."""
    if parameter == problem.objective:
        return partial(_along_objective, problem)
    if isinstance(problem, Knapsack) and parameter == "weights":
        return _along_weights
    if isinstance(problem, VertexCover) and parameter == "edge_values":
        return _along_edge_values
    raise NotApplicableError(
        f"Branch & Learn can't follow the decisions along {type(problem).__name__}'s {parameter}. "
        "Use ScoreFunction or Hedged."
    )


def _along_objective(problem: Problem, line: Line) -> Breakpoints:
    base = problem.coefficients(line.base)
    slope = problem.coefficients(line.slope) - problem.coefficients(0 * line.slope)
    return _of_envelope(replace(line, base=base, slope=slope))


def _along_edge_values(line: Line) -> Breakpoints:
    """A cover depends on them only through which is smallest."""

    def smallest(samples: np.ndarray, t: np.ndarray) -> np.ndarray:
        values = line.at(samples, t)
        return 1.0 * (np.arange(values.shape[1]) == values.argmin(axis=1)[:, None])

    return _of_envelope(replace(line, solve=smallest))


def _of_envelope(line: Line) -> Breakpoints:
    """Where the optimum changes, if the line is a linear objective's (Eisner and Severance).

    Two optima's values cross at some t. Either a third decision is better there, and both sides
    are searched in turn, or that t is a breakpoint.
    """
    samples = np.arange(len(line.base))
    low, high = (np.full(len(samples), end) for end in (-line.reach, line.reach))
    left, right = line.solve(samples, low), line.solve(samples, high)
    found = []
    while len(samples):
        lead, rate = (
            (part[samples] * (right - left)).sum(axis=1) for part in (line.base, line.slope)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            t = -lead / rate
            margin = RESOLUTION * (1 + np.abs(t))
            # Lines that cross at an end of their stretch have met there already.
            apart = (t > low + margin) & (t < high - margin)
        samples, low, high, left, right, t = (
            a[apart] for a in (samples, low, high, left, right, t)
        )
        found.append(Breakpoints(samples, t))
        middle = line.solve(samples, t) if len(samples) else left
        samples = np.concatenate([samples, samples])
        low, high = np.concatenate([low, t]), np.concatenate([t, high])
        left, right = np.concatenate([left, middle]), np.concatenate([middle, right])
    return Breakpoints.joined([Breakpoints(samples, low), *found])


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
