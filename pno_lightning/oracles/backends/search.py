"""One sample that takes more than a linear program, and may take several calls of a solver.

Rows are added while the problem's separation finds broken ones. Variables are branched on where
the solver can't do so itself, or where it calls 1e-10 whole and a big-M turns that into a leak.
"""

import heapq
import itertools
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.oracles.backends import core
from pno_lightning.oracles.backends.model import (
    INFEASIBLE,
    NEARLY,
    OPTIMAL,
    TIMED_OUT,
    TOLERANCE,
    Model,
)
from pno_lightning.oracles.backends.polish import polish
from pno_lightning.oracles.backends.scaling import Scaled
from pno_lightning.problems.formulation import Formulation, Rows

MOST_NODES = 20_000
MOST_ROUNDS = 10_000  # of separation, in one node
WHOLE = 1e-6  # an interior-point method's answer this close to a whole number may be one
GAP = 1e-9  # relative; an interior-point method's bounds are no better


def settle(
    points: np.ndarray, scaled: Formulation, units: np.ndarray, given: Formulation
) -> tuple[np.ndarray, np.ndarray]:
    """A solver's answers as decisions in the given units, and whether each is feasible."""
    points = np.where(scaled.integer, np.rint(points), points.clip(scaled.lower, scaled.upper))
    decisions = points * units + 0.0  # no negative zeros
    fits = given.admits(decisions)
    if not fits.all():  # what the solver takes for zero may break a row that has no other term
        swept = np.where(np.abs(points) <= 2 * TOLERANCE, 0.0, decisions)
        decisions = np.where(fits[:, None], decisions, swept)
        fits = given.admits(decisions)
    return decisions, fits


def solve_plainly(
    model: Model, costs: np.ndarray, scaled: Scaled, given: Formulation, points: np.ndarray
) -> np.ndarray:
    """Fill `points` where one call of the solver settles a linear MIP. Returns the other samples.

    That is nearly all of them, and spares each the work of a `Task`, which holds the GIL.
    """
    f = scaled.formulation
    for sample, own in enumerate(costs):
        if model.formulation is not f:
            model.load(f.select(slice(sample, sample + 1)))
        if model.solve(own) == OPTIMAL:
            points[sample] = model.point()
    points[:] = points.clip(f.lower, f.upper)
    errors = (np.rint(points) - points) * f.integer
    is_whole = np.abs(errors).max(axis=1) <= WHOLE
    is_whole &= _is_negligible((costs * errors).sum(axis=1), costs, points)
    left = np.flatnonzero(~(is_whole & settle(points, f, scaled.units, given)[1]))
    points[left] = np.nan
    return left


def _is_negligible(loss: Any, costs: np.ndarray, points: np.ndarray) -> Any:
    return loss <= 10 * GAP * (1 + np.abs(costs * points).sum(axis=-1))


@dataclass
class Task:
    """`scaled` and `costs` are in the solver's `units`; `given` is the sample as it came."""

    model: Model
    scaled: Formulation
    costs: np.ndarray
    units: np.ndarray
    given: Formulation
    seconds: float

    def __post_init__(self) -> None:
        self.deadline = time.monotonic() + self.seconds
        self.added: list[Rows] = []

    def solve(self, relaxed: Model | None) -> tuple[str, np.ndarray]:
        """The status and the optimum. With a model of the relaxation, its core is tried first."""
        if relaxed and core.solve_by_core(self.model, relaxed, self.scaled, self.costs):
            point = self.model.point()
            if self._fits(point):
                return OPTIMAL, point
        try:
            return self._branch()
        finally:
            if self.added:
                self.model.drop_added_rows()

    def _branch(self) -> tuple[str, np.ndarray]:
        """Best bound first, and the newest node among equals."""
        best, cutoff, order = None, math.inf, itertools.count(0, -1)
        nodes = [(-math.inf, next(order), self.scaled)]
        for _ in range(MOST_NODES):
            if not nodes or nodes[0][0] >= cutoff:
                return (INFEASIBLE, self.costs) if best is None else (OPTIMAL, best)
            node = heapq.heappop(nodes)[2]
            status, point = self._solve_node(node)
            if status == INFEASIBLE:
                continue
            if status not in (OPTIMAL, NEARLY):
                return status, point
            if (value := self._value(point)) >= cutoff:
                continue
            variable = self._fractional(node, point)
            if variable is not None:
                for child in _children(node, variable, point[variable]):
                    heapq.heappush(nodes, (value, next(order), child))
                continue
            if self.model.is_interior:
                point, proven = polish(self._with_added_rows(node), self.costs, point)
                if status == NEARLY and not proven:
                    return status, point
            best, value = point, self._value(point)
            cutoff = value - GAP * abs(value) * self.model.is_interior
        return f"{MOST_NODES:,} nodes of branching weren't enough", self.costs

    def _solve_node(self, node: Formulation) -> tuple[str, np.ndarray]:
        self.model.load(node)
        for _ in range(MOST_ROUNDS):
            if (left := self.deadline - time.monotonic()) <= 0:
                return TIMED_OUT, self.costs
            self.model.seconds = left
            if (status := self.model.solve(self.costs)) not in (OPTIMAL, NEARLY):
                return status, self.costs
            point = self.model.point().clip(node.lower[0], node.upper[0])
            if (rows := self._separate(point)) is None:
                return status, point
            self.added.append(rows)
            self.model.add_rows(*rows)
        return "the problem's separation keeps finding broken rows", self.costs

    def _separate(self, point: np.ndarray) -> Rows | None:
        """The rows that the point breaks, in the solver's units."""
        if self.given.separate is None:
            return None
        whole = self.given.integer & (np.abs(point - np.rint(point)) <= WHOLE)
        found = self.given.separate(np.where(whole, np.rint(point), point) * self.units[0])
        if found is None:
            return None
        matrix = sparse.csr_array(found[0], dtype=float) * self.units
        factors = np.ldexp(1.0, 1 - np.frexp(abs(matrix).max(axis=1).toarray().ravel())[1])
        return sparse.csr_array(matrix * factors[:, None]), found[1] * factors

    def _fractional(self, node: Formulation, point: np.ndarray) -> int | None:
        """The variable to branch on, or None if the point can be rounded."""
        distances = np.abs(point - np.rint(point)) * node.integer
        if not distances.any():
            return None
        if distances.max() > WHOLE:
            return int(distances.argmax())
        rounded = point
        if self.model.is_interior:
            rounded = polish(self._with_added_rows(node), self.costs, point)[0]
        loss = self._value(np.where(node.integer, np.rint(point), rounded)) - self._value(point)
        if _is_negligible(loss, self.costs, point) and self._fits(rounded):
            return None
        largest = np.ones(node.variables)
        np.maximum.at(largest, node.columns, np.abs(node.coefficients[0]))
        return int((distances * largest).argmax())

    def _with_added_rows(self, node: Formulation) -> Formulation:
        for rows in self.added:
            node = node.with_rows(*rows)
        return node

    def _fits(self, point: np.ndarray) -> bool:
        return bool(settle(point[None], self.scaled, self.units, self.given)[1][0])

    def _value(self, point: np.ndarray) -> float:
        quadratic = self.scaled.quadratic
        return self.costs @ point + (0.0 if quadratic is None else point @ (quadratic @ point) / 2)


def _children(node: Formulation, variable: int, value: float) -> list[Formulation]:
    lower, upper = node.lower.copy(), node.upper.copy()
    lower[0, variable], upper[0, variable] = math.ceil(value), math.floor(value)
    children = node.with_arrays(lower=lower), node.with_arrays(upper=upper)
    return [child for child in children if (child.lower <= child.upper).all()]
