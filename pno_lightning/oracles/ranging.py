"""Deciding on a prediction under which the model is infeasible or unbounded.

Both rules make the least change that lets the model be solved, and use nothing but the prediction,
so they hold in training, in scoring and in use alike.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pno_lightning.errors import InfeasibleError, SolverError, UnboundedError, renumbering
from pno_lightning.oracles.inputs import Constraints
from pno_lightning.problems.formulation import Formulation, take
from pno_lightning.problems.parameters import Parameters

CONE_ROOM = 1.001

Solve = Callable[[np.ndarray, Formulation], np.ndarray]


class Movable(NamedTuple):
    """The parts of one sample's model that the predicted parameters set."""

    rows: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    gains: np.ndarray


def decide_each_in_range(
    gains: np.ndarray,
    constraints: Constraints,
    priced: Parameters,
    predicted: tuple[str, ...],
    usual: Callable[[np.ndarray, Constraints], np.ndarray],
    solve: Solve,
    relax: bool,
) -> np.ndarray:
    """A sample at a time: the `usual` way where it works, so that the batch changes no decision."""
    decisions = np.empty_like(gains)
    for sample in range(len(gains)):
        own = slice(sample, sample + 1)
        alone = constraints.select(own)
        with renumbering([sample]):
            with contextlib.suppress(InfeasibleError, UnboundedError):
                decisions[own] = usual(gains[own], alone)
                continue
            movable = movable_parts(alone, {n: take(v, own) for n, v in priced.items()}, predicted)
            model = alone.formulation.relaxed if relax else alone.formulation
            decisions[own] = decide_in_range(gains[own], model, movable, solve)
    return decisions


def movable_parts(sample: Constraints, priced: Parameters, predicted: tuple[str, ...]) -> Movable:
    """Found by moving the predictions, so that it works for any subclass's formulation."""
    given, objective = sample.parameters | priced, sample.problem.objective_function
    steps = np.random.default_rng(0)  # uneven, so that none cancel in a row
    moved = given | {
        name: given[name] + (1 + np.abs(given[name])) * steps.uniform(1, 2, given[name].shape)
        for name in predicted
    }
    others = {name: moved[name] for name in sample.parameters}
    one, other = sample.formulation, Constraints(sample.problem, others, sample.mask).formulation
    rows = one.rhs[0] != other.rhs[0]
    rows[one.rows[one.coefficients[0] != other.coefficients[0]]] = True
    gains = objective.gains(moved)[0] != objective.gains(given)[0]
    return Movable(rows, one.lower[0] != other.lower[0], one.upper[0] != other.upper[0], gains)


def decide_in_range(
    gains: np.ndarray, f: Formulation, movable: Movable, solve: Solve
) -> np.ndarray:
    """One sample's decision, `[1, n]`. It meets all constraints but the predicted ones."""
    fallback = None
    try:
        return solve(gains, f)
    except InfeasibleError:
        f, fallback = _loosened(f, movable, solve)
    except UnboundedError:
        pass
    # Through a predicted constraint, even a fixed objective can become unbounded.
    is_constraint = movable.rows.any() or movable.lower.any() or movable.upper.any()
    for trial in _bounded_gains(gains, f, movable.gains | is_constraint, solve):
        try:
            return solve(trial, f)
        except UnboundedError:
            continue
        except (InfeasibleError, SolverError) as error:
            # The loosened model may have just this one point, which rounding then hides.
            if fallback is None or "time limit" in error.cause:
                raise
            return fallback
    return solve(0 * gains, f)


def _loosened(f: Formulation, movable: Movable, solve: Solve) -> tuple[Formulation, np.ndarray]:
    """With the predicted limits given up by the least total, and a decision that then fits."""
    count, matrix, unit = f.variables, f.matrix(), sparse.eye_array(f.variables, format="csr")
    low, high = (np.flatnonzero(side) for side in (movable.lower, movable.upper))
    loose, linear = movable.rows.copy(), len(f.equal) - sum(f.cones)
    for start, size in zip(linear + np.cumsum([0, *f.cones]), f.cones, strict=False):
        loose[start : start + size] = loose[start : start + size].any() & (np.arange(size) == 0)
    # The predicted bounds become the first rows. An equality gets a slack each way.
    first = len(low) + len(high)
    up, down = np.flatnonzero(np.r_[np.ones(first), loose]), first + np.flatnonzero(loose & f.equal)
    rows = sparse.vstack([-unit[low], unit[high], matrix], "csr")
    sizes = abs(rows).max(axis=1).toarray().ravel()
    sizes[sizes == 0] = 1
    slacks = np.r_[up, down]
    giving = sparse.csr_array(
        (np.r_[-sizes[up], sizes[down]], (slacks, np.arange(len(slacks)))),
        (len(sizes), len(slacks)),
    )
    elastic = Formulation.from_matrix(
        sparse.hstack([rows, giving], "csr"),
        np.r_[-f.lower[0, low], f.upper[0, high], f.rhs[0]],
        equal=np.r_[np.zeros(first, bool), f.equal],
        lower=np.r_[np.where(movable.lower, -np.inf, f.lower[0]), np.zeros(len(slacks))],
        upper=np.r_[np.where(movable.upper, np.inf, f.upper[0]), np.full(len(slacks), np.inf)],
        integer=np.r_[f.integer, np.zeros(len(slacks), bool)],
    ).with_arrays(cones=f.cones)
    found = solve(np.r_[np.zeros(count), -np.ones(len(slacks))][None], elastic)
    point, given = found[:, :count], -(giving @ found[0, count:])[first:]
    lower = np.where(movable.lower, np.minimum(f.lower, point), f.lower)
    upper = np.where(movable.upper, np.maximum(f.upper, point), f.upper)
    # Exactly what the point uses, as whole terms allow no rounding. A cone gets a little more,
    # since a solver needs room inside it.
    is_linear = np.arange(len(given)) < linear
    rhs = np.where(is_linear & (given != 0), matrix @ point[0], f.rhs[0] + given * CONE_ROOM)
    return f.with_arrays(rhs=rhs[None], lower=lower, upper=upper), point


def _bounded_gains(
    gains: np.ndarray, f: Formulation, movable: np.ndarray, solve: Solve
) -> Iterator[np.ndarray]:
    """The gains, then the nearest ones under which the model is bounded.

    Those are the gains that some prices of the rows can match: the dual must be feasible.
    """
    yield gains
    matrix = f.matrix()[np.isfinite(f.rhs[0])]
    either_sign = f.equal | (np.arange(len(f.equal)) >= len(f.equal) - sum(f.cones))
    either_sign = either_sign[np.isfinite(f.rhs[0])]
    if f.quadratic is not None:
        matrix = sparse.vstack([matrix, f.quadratic], "csr")
        either_sign = np.r_[either_sign, np.ones(f.variables, bool)]
    has_lower, has_upper = np.isfinite(f.lower[0]), np.isfinite(f.upper[0])
    unit = sparse.eye_array(f.variables, format="csc")[:, np.flatnonzero(movable)]
    signs = sparse.diags_array(np.where(has_lower, -1.0, 1.0), format="csr")
    open_ended, moves = ~(has_lower & has_upper), unit.shape[1]
    rows = (signs @ sparse.hstack([matrix.T, unit, -unit], "csr"))[open_ended]
    # A cone's prices lie in that same cone.
    conic, finite = sum(f.cones), int(np.isfinite(f.rhs[0]).sum())
    in_cones = -sparse.eye_array(rows.shape[1], format="csr")[finite - conic : finite]
    dual = Formulation.from_matrix(
        sparse.vstack([rows, in_cones], "csr"),
        np.r_[(signs @ gains[0])[open_ended], np.zeros(conic)],
        equal=np.r_[~(has_lower | has_upper)[open_ended], np.zeros(conic, bool)],
        lower=np.r_[np.where(either_sign, -np.inf, 0), np.zeros(2 * moves)],
        upper=np.inf,
        integer=False,
    ).with_arrays(cones=f.cones)
    try:
        found = solve(np.r_[np.zeros(matrix.shape[0]), -np.ones(2 * moves)][None], dual)
    except InfeasibleError:  # it is unbounded whatever is predicted
        raise UnboundedError(0) from None
    down, up = np.split(found[0, matrix.shape[0] :], 2)
    # A little beyond the edge, the endless direction loses rather than ties. Near a cone's edge
    # the optimum runs off towards infinity, so there the step is longer.
    for overshoot in (1.1,) if f.cones else (1 + 1e-6, 1):
        yield gains - overshoot * (unit @ (down - up))
