"""A model under many scenarios, split into a shared plan and the blocks that follow from it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pno_lightning.errors import SolverError, renumbering
from pno_lightning.evaluation.candidates import tail_weights
from pno_lightning.evaluation.elastic import elastic
from pno_lightning.evaluation.repairs import ROUNDING, second_stage
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.backends import native
from pno_lightning.oracles.sensitivity import Slopes, sum_by, worth_slope
from pno_lightning.problems import Formulation, Plan
from pno_lightning.problems.formulation import PER_SAMPLE, take

BREACH_PRICE = 100  # beside the dearest variable's, and times the number of scenarios
NUDGES = 1e-9, 1e-7, 1e-5  # beside the largest right-hand side


class Split(NamedTuple):
    """Which parts of a model a scenario can change, in blocks that don't affect each other.

    Recourse that no prediction reaches, such as cvxpy's helpers in a limit on the plan, counts as
    part of the plan.
    """

    planned: np.ndarray  # [variables]
    certain_rows: np.ndarray  # [rows]: the plan's own, which are alike in all scenarios
    variable_block: np.ndarray  # [variables]: that of its objective term; -1 if the plan's own
    row_block: np.ndarray  # [rows]; -1 for the certain ones

    @classmethod
    def of(cls, f: Formulation, recourse: np.ndarray, slopes: Slopes, tail: float) -> "Split":
        count, height, waits = f.variables, len(f.equal), recourse[f.columns]
        q = (sparse.csr_array((count, count)) if f.quadratic is None else f.quadratic).tocoo()
        links = np.r_[f.columns[waits], q.row], np.r_[count + f.rows[waits], q.col]
        graph = sparse.coo_array((np.ones(len(links[0])), links), (count + height,) * 2)
        part = connected_components(graph, directed=False)[1]
        moving = np.r_[
            recourse & (slopes.moves("gains") | slopes.moves("lower") | slopes.moves("upper")),
            slopes.moves("rhs"),
        ]
        moving[count + f.rows[slopes.moves("coefficients")]] = True
        uncertain = np.isin(part, part[moving])
        in_block = uncertain.copy()
        in_block[q.row] = True
        if tail < 1:  # the worst scenarios are found by their whole worth
            in_block[:count], part = True, 0 * part
        block = np.full(count + height, -1)
        block[in_block] = np.unique(part[in_block], return_inverse=True)[1]
        return cls(
            ~(recourse & uncertain[:count]), ~uncertain[count:], block[:count], block[count:]
        )

    @property
    def blocks(self) -> int:
        return 1 + max(self.variable_block.max(), self.row_block.max(initial=-1))

    def links(self, f: Formulation) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of a block and a planned variable that it depends on, in order."""
        blocks = np.r_[self.row_block[f.rows], self.variable_block]
        variables = np.r_[f.columns, np.arange(f.variables)]
        kept = (blocks >= 0) & self.planned[variables]
        return np.divmod(np.unique((blocks * f.variables + variables)[kept]), f.variables)


class Stages:
    """Each sample's equally likely scenarios, in which plans can be valued.

    Args:
        f: The model in each scenario, one sample's after another's.
        plan: Whose truth is those scenarios' parameters, in the same order.
        scenarios: How many each sample has.
        tail: The share of them, the worst, whose mean is a plan's worth.
    """

    def __init__(
        self, oracle: Oracle, split: Split, f: Formulation, plan: Plan, scenarios: int, tail: float
    ) -> None:
        self.oracle, self.split, self.f, objective = (
            oracle,
            split,
            f,
            plan.problem.objective_function,
        )
        self.count, self.scenarios = len(plan.decisions) // scenarios, scenarios
        gains = objective.gains(plan.true) + np.zeros_like(plan.decisions)
        self.gains = gains = gains.reshape(self.count, scenarios, -1)
        # A constant can't change the best mean, but it does rank the scenarios for a tail.
        offsets = objective.sign * objective.reported(plan.true, np.zeros(len(plan.decisions)))
        offsets = offsets.reshape(self.count, scenarios)
        self.offsets = offsets - offsets.mean(axis=1, keepdims=True)
        self._tail_weights = tail_weights(scenarios, tail) if tail < 1 else None
        self.blocks, self.columns = split.links(f)
        self.own_gains = gains.mean(axis=1) * (split.variable_block < 0)

    def by_sample(self, part: str) -> np.ndarray:
        """One of the formulation's arrays, as `[samples, scenarios, entries]`."""
        array = getattr(self.f, part)
        if len(array) == 1:
            return np.broadcast_to(array, (self.count, self.scenarios, array.shape[1]))
        return array.reshape(self.count, self.scenarios, -1)

    def price_breaches(self, typical: np.ndarray) -> None:
        """Let a scenario's rows be broken, so dearly that a plan does so only where it must."""
        curve = 0 if self.f.quadratic is None else np.abs(typical) @ abs(self.f.quadratic)
        dearest = (np.abs(self.gains).max(axis=1) + curve).max(axis=1)
        price = BREACH_PRICE * self.scenarios * np.where(dearest > 0, dearest, 1)
        flat, loose = self.gains.reshape(-1, self.f.variables), ~self.split.certain_rows
        self.model, self._gains = elastic(self.f, loose, flat, price.repeat(self.scenarios))
        slack_rows = self.model.rows[self.model.columns >= self.f.variables]
        order = self.model.columns[self.model.columns >= self.f.variables].argsort()
        self._waiting = np.r_[~self.split.planned, np.ones(len(order), bool)]
        self._term_block = np.r_[self.split.variable_block, self.split.row_block[slack_rows[order]]]

    def _answered(
        self, samples: np.ndarray, plans: np.ndarray
    ) -> tuple[Formulation, np.ndarray, np.ndarray, Formulation]:
        """Those samples' scenarios, their gains, the plan in each, and its second stage."""
        rows = (samples[:, None] * self.scenarios + np.arange(self.scenarios)).ravel()
        model, gains = self.model.select(rows), self._gains[rows]
        points = np.zeros_like(gains)
        points[:, : plans.shape[1]] = (plans * self.split.planned).repeat(self.scenarios, axis=0)
        return model, gains, points, second_stage(model, self._waiting, points)

    def _weights(self, samples: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """`[samples, scenarios]`, from each scenario's worth."""
        weights = np.full((len(samples), self.scenarios), 1 / self.scenarios)
        if self._tail_weights is not None:
            order = (worth.reshape(weights.shape) + self.offsets[samples]).argsort(kind="stable")
            np.put_along_axis(weights, order, self._tail_weights[None], axis=1)
        return weights

    def worth(self, samples: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """Of one plan for each of those samples, with the recourse whole where it must be."""
        model, gains, points, second = self._answered(samples, plans)
        own = worth_slope(model, gains, points)[:, self._waiting]
        points[:, self._waiting] = self._whole_recourse(own, second)
        worth = model.worth(gains, points).reshape(len(samples), -1)
        return (self._weights(samples, worth) * (worth + self.offsets[samples])).sum(axis=1)

    def _whole_recourse(self, gains: np.ndarray, f: Formulation) -> np.ndarray:
        """The optima of second stages, whose last variables are the breaches.

        A breach's price grows with the scenarios, until it drowns the other costs in the native
        search and each stage goes to a slow general solver. So a lower price is tried first:
        recourse that breaks nothing at that one is also the best at any higher one.
        """
        first = np.count_nonzero(~self.split.planned)
        milder = np.hstack([gains[:, :first], gains[:, first:] / self.scenarios])
        points = self.oracle.solve_formulation(milder, f)
        if len(broken := np.flatnonzero(points[:, first:].any(axis=1))):
            with renumbering(broken):
                points[broken] = self.oracle.solve_formulation(gains[broken], f.select(broken))
        return points

    def tangents(self, samples: np.ndarray, plans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each block's worth under relaxed recourse, and its slope along each of the links."""
        model, gains, points, second = self._answered(samples, plans)
        waiting, duals = self._waiting, np.zeros((len(points), len(model.equal)))
        if waiting.any():
            own = worth_slope(model, gains, points)[:, waiting]
            has_recourse = np.bincount(model.rows[waiting[model.columns]], None, duals.shape[1]) > 0
            points[:, waiting], duals[:, has_recourse] = self._with_duals(own, second.relaxed)
        slopes, blocks = worth_slope(model, gains, points), self.split.blocks
        terms = sum_by(self._term_block + 1, (gains + slopes) / 2 * points, blocks + 1)[:, 1:]
        weights = self._weights(samples, terms.sum(axis=1))

        def mean(values: np.ndarray) -> np.ndarray:
            return (weights[..., None] * values.reshape(*weights.shape, -1)).sum(axis=1)

        width = self.f.variables
        linking = ~waiting[model.columns] & (self.split.row_block[model.rows] >= 0)
        rows, columns = model.rows[linking], model.columns[linking]
        keys = self.blocks * width + self.columns
        places = keys.searchsorted(self.split.row_block[rows] * width + columns)
        pulls = model.coefficients[:, linking] * duals[:, rows]
        is_own_term = self.split.variable_block[self.columns] == self.blocks
        along = mean(slopes[:, self.columns]) * is_own_term - sum_by(places, mean(pulls), len(keys))
        along[np.abs(along) <= ROUNDING * sum_by(places, mean(np.abs(pulls)), len(keys))] = 0
        return mean(terms) + (weights * self.offsets[samples]).sum(axis=1)[:, None] / blocks, along

    def _with_duals(self, gains: np.ndarray, f: Formulation) -> tuple[np.ndarray, np.ndarray]:
        if not len(f.equal):
            return self.oracle.solve_formulation(gains, f), np.zeros((len(gains), 0))
        points = None
        if f.quadratic is not None:  # its duals are those of the linear program at its optimum
            points = self.oracle.solve_formulation(gains, f)
            gains, reach = worth_slope(f, gains, points), np.abs(points).max(axis=1)[:, None]
            reach = np.where(reach > 0, reach, 1)
            lower, upper = np.maximum(f.lower, points - reach), np.minimum(f.upper, points + reach)
            f = f.with_arrays(quadratic=None, lower=lower, upper=upper)

        def job(part: slice) -> np.ndarray:
            return _points_and_duals(gains[part], f.select(part))

        solved = self.oracle.run_shared((f.variables, "duals"), job, len(gains))
        return solved[:, : f.variables] if points is None else points, solved[:, f.variables :]

    def plan_model(self) -> Formulation:
        """Each sample's certain rows over the planned variables, within all scenarios' bounds."""
        f, planned, kept = self.f, self.split.planned, self.split.certain_rows
        first = {p: take(getattr(f, p), slice(None, None, self.scenarios)) for p in PER_SAMPLE}
        lower, upper = self.by_sample("lower").max(axis=1), self.by_sample("upper").min(axis=1)
        crossed = lower > upper
        lower[crossed] = upper[crossed] = (lower[crossed] + upper[crossed]) / 2
        return Formulation(
            row_start=np.append(0, np.diff(f.row_start)[kept].cumsum()),
            columns=(planned.cumsum() - 1)[f.columns[kept[f.rows]]],
            coefficients=first["coefficients"][:, kept[f.rows]],
            rhs=first["rhs"][:, kept],
            equal=f.equal[kept],
            lower=lower[:, planned],
            upper=upper[:, planned],
            integer=f.integer[planned],
            integer_vertices=np.array([not f.integer[planned].any()]),
        )


def _points_and_duals(gains: np.ndarray, f: Formulation, nudges: tuple = NUDGES) -> np.ndarray:
    """Side by side. Right on a kink no basis may be proved, and then one just beside it serves."""
    try:
        found = native.maximize_with_duals(gains, f, native.ALONE)
        return np.hstack([found.points, found.duals])
    except SolverError:
        if not nudges:
            raise
    if len(gains) > 1:
        halves = slice(len(gains) // 2), slice(len(gains) // 2, None)
        return np.vstack([_points_and_duals(gains[half], f.select(half)) for half in halves])
    size = np.abs(f.rhs[np.isfinite(f.rhs)]).max(initial=0)
    nudged = f.rhs + nudges[0] * size * np.linspace(1, 2, len(f.equal))
    return _points_and_duals(gains, f.with_arrays(rhs=nudged), nudges[1:])
