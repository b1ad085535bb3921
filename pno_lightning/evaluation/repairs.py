"""The second solves that any formulation allows: recourse, the nearest plan, and scaling down.

Each leaves a sample's decision as it was where it finds nothing feasible.
"""

import contextlib

import numpy as np
from scipy import sparse

from pno_lightning.errors import InfeasibleError, renumbering
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import Constraints
from pno_lightning.problems import Formulation, Plan

ROUNDING = 1e-9  # of a row's terms: what the first solve may have left in it


def with_recourse(
    oracle: Oracle, plan: Plan, decisions: np.ndarray, constraints: Constraints
) -> np.ndarray:
    """A copy of the decisions, with the recourse variables at their best under the truth."""
    waiting, result = plan.problem.recourse, decisions.copy()
    if waiting is None or not len(decisions):
        return result
    f, settled = constraints.formulation, np.where(waiting, 0.0, decisions)
    gains = plan.problem.objective_function.gains(plan.true) + np.zeros((len(decisions), 1))
    if f.quadratic is not None:
        gains = gains - (f.quadratic @ settled.T).T
    second = _solve_where_feasible(oracle, gains[:, waiting], second_stage(f, waiting, settled))
    result[:, waiting] = np.where(np.isnan(second), decisions[:, waiting], second)
    return result


def second_stage(f: Formulation, waiting: np.ndarray, settled: np.ndarray) -> Formulation:
    """The model over the `waiting` variables, in the rows that have any, beside `settled` ones."""
    own, height = waiting[f.columns], len(f.equal)
    kept = np.bincount(f.rows[own], minlength=height) > 0
    cones = []
    for start, size in zip(height - np.cumsum(f.cones[::-1])[::-1], f.cones, strict=True):
        kept[start : start + size] = is_kept = kept[start : start + size].any()
        cones += [size] * int(is_kept)
    terms = f.coefficients[:, ~own] * settled[:, f.columns[~own]]
    places = f.rows[~own], np.arange(terms.shape[1])
    summing = sparse.csr_array((np.ones(terms.shape[1]), places), (height, terms.shape[1]))
    rhs = f.rhs - (summing @ terms.T).T
    rhs[np.abs(rhs) <= ROUNDING * (summing @ np.abs(terms).T).T] = 0
    return Formulation(
        row_start=np.append(0, np.bincount(f.rows[own], minlength=height)[kept].cumsum()),
        columns=(np.cumsum(waiting) - 1)[f.columns[own]],
        coefficients=f.coefficients[:, own],
        rhs=rhs[:, kept],
        equal=f.equal[kept],
        lower=f.lower[:, waiting],
        upper=f.upper[:, waiting],
        integer=f.integer[waiting],
        integer_vertices=np.array([not f.integer[waiting].any()]),
        quadratic=_block(f.quadratic, waiting),
        cones=tuple(cones),
    )


def _block(quadratic: sparse.csr_array | None, kept: np.ndarray) -> sparse.csr_array | None:
    block = None if quadratic is None else quadratic[kept][:, kept]
    return block if block is not None and block.nnz else None


def nearest(oracle: Oracle, plan: Plan, f: Formulation) -> np.ndarray:
    """The feasible plan that moves the fewest units, weighed by their prices. Ties go to worth."""
    count, first = f.variables, _first_stage(plan)
    prices = getattr(plan.problem, "move_price", np.zeros(count))[first]
    prices = prices / prices.max() if prices.any() else np.ones(len(first))
    own, moves = sparse.eye_array(count, format="csr")[first], sparse.eye_array(len(first))
    distance = np.r_[np.zeros(count), prices]
    gains = plan.problem.objective_function.gains(plan.true)
    result = plan.decisions.copy()
    for sample, decision in enumerate(plan.decisions):
        one = f.select(slice(sample, sample + 1))
        # Each move is at least the change in either direction. The last of these rows caps them.
        rows = sparse.vstack(
            [sparse.hstack([own, -moves]), sparse.hstack([-own, -moves]), [distance]]
        )
        limits = np.r_[decision[first], -decision[first], np.inf]
        with renumbering([sample]), contextlib.suppress(InfeasibleError):
            found = oracle.solve_formulation(-distance[None], _extended(one, rows, limits, False))
            result[sample], limits[-1] = found[0, :count], found[0] @ distance
            worth = np.r_[gains[sample % len(gains)], np.zeros(len(first))]
            result[sample] = oracle.solve_formulation(
                worth[None], _extended(one, rows, limits, False)
            )[0, :count]
    return result


def scale(oracle: Oracle, plan: Plan, f: Formulation) -> np.ndarray:
    """The largest share of the plan that is feasible, with whole variables rounded towards 0."""
    count, first = f.variables, _first_stage(plan)
    own, whole = sparse.eye_array(count, format="csr")[first], f.integer[first]
    result = plan.decisions.copy()
    for sample, decision in enumerate(plan.decisions):
        signs, planned = np.where(decision[first] < 0, -1.0, 1.0), np.abs(decision[first])
        # |x| is the share times the plan, or for a whole variable up to 1 less.
        gaps = sparse.hstack([sparse.diags_array(signs) @ own, -planned[:, None]], "csr")
        share = sparse.csr_array(([1.0], ([0], [count])), (1, count + 1))
        rows = sparse.vstack([gaps, -gaps[whole], share])
        limits = np.r_[np.zeros(len(first)), np.full(whole.sum(), 1 - 1e-6), 1]
        equal = np.r_[~whole, np.zeros(whole.sum() + 1, bool)]
        model = _extended(f.select(slice(sample, sample + 1)), rows, limits, equal)
        with renumbering([sample]), contextlib.suppress(InfeasibleError):
            result[sample] = oracle.solve_formulation(share.toarray(), model)[0, :count]
    return result


RULES = {"nearest": nearest, "scale": scale}


def _first_stage(plan: Plan) -> np.ndarray:
    waiting = plan.problem.recourse
    return np.arange(plan.decisions.shape[1]) if waiting is None else np.flatnonzero(~waiting)


def _extended(
    f: Formulation, rows: sparse.sparray, limits: np.ndarray, equal: np.ndarray | bool
) -> Formulation:
    """One sample's feasible set with more rows in front, and their further variables, all ≥ 0."""
    more, old = rows.shape[1] - f.variables, f.matrix()
    return Formulation.from_matrix(
        sparse.vstack([rows, sparse.hstack([old, sparse.csr_array((old.shape[0], more))])], "csr"),
        np.r_[limits, f.rhs[0]],
        equal=np.r_[np.full(len(limits), equal), f.equal],
        lower=np.r_[f.lower[0], np.zeros(more)],
        upper=np.r_[f.upper[0], np.full(more, np.inf)],
        integer=np.r_[f.integer, np.zeros(more, bool)],
    ).with_arrays(cones=f.cones)


def _solve_where_feasible(oracle: Oracle, gains: np.ndarray, f: Formulation) -> np.ndarray:
    """The optima, with NaN for each infeasible sample."""
    with contextlib.suppress(InfeasibleError):
        return oracle.solve_formulation(gains, f)
    result = np.full_like(gains, np.nan)
    for sample in range(len(gains)):
        own = slice(sample, sample + 1)
        with renumbering([sample]), contextlib.suppress(InfeasibleError):
            result[own] = oracle.solve_formulation(gains[own], f.select(own))
    return result
