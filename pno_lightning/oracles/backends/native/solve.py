"""Which samples the native back end takes on, how hard it tries, and what it answers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pno_lightning.errors import InfeasibleError, InputError, SolverError, UnboundedError
from pno_lightning.oracles.backends.native.model import Batch
from pno_lightning.oracles.backends.native.simplex import (
    DOUBTFUL,
    INFEASIBLE,
    OPTIMAL,
    OVER_BUDGET,
    UNBOUNDED,
)
from pno_lightning.oracles.backends.native.workspace import Workspace, solve_batch
from pno_lightning.problems.formulation import Formulation

WORK_A_SECOND = 1e9  # what a slow machine does
FEW_ENTRIES = 4  # a column; the tableau of such a matrix usually stays sparse
FEW_ROWS = 10  # up to here a solver's cuts gain little, and it must search too
SEPARATION_ROUNDS = 200


@dataclass(frozen=True)
class Limits:
    """The cells of a tableau, and the work on a sample, in about processor cycles."""

    dense_cells: int
    sparse_cells: int
    integer_cells: int
    work: int
    gives_way: bool  # whether to leave a search early, where a solver would likely be faster

    def within(self, seconds: float) -> "Limits":
        return replace(self, work=int(min(self.work, seconds * WORK_A_SECOND)))

    def patience(self, f: Formulation) -> int:
        """The work that a search gets without progress: about a tenth of a solver's."""
        if not self.gives_way:
            return self.work
        if len(f.equal) <= FEW_ROWS:
            return 10**8
        return max(10**4 * (len(f.equal) + f.variables), 2 * 10**6)

    def allow(self, f: Formulation, whole: bool) -> bool:
        rows, columns = len(f.equal) + 1, f.variables
        if f.cones or (whole and f.quadratic is not None):
            return False
        if f.quadratic is not None:
            return (rows + columns) ** 2 <= self.sparse_cells // 4
        if whole:
            return rows * columns <= self.integer_cells
        thin = len(f.columns) <= FEW_ENTRIES * columns
        return rows * columns <= (self.sparse_cells if thin else self.dense_cells)


BESIDE_A_SOLVER = Limits(250_000, 1_000_000, 250_000, 10**9, gives_way=True)
ALONE = Limits(10**7, 10**7, 10**7, 3 * 10**9, gives_way=False)


class Vertices(NamedTuple):
    """A batch of LP optima, with what their sensitivities need."""

    points: np.ndarray  # [B, variables]
    duals: np.ndarray  # [B, rows]: the gain from one more unit of each right-hand side
    basis: np.ndarray  # [B, rows], ascending; `variables + i` stands for row i's slack


def maximize(gains: np.ndarray, f: Formulation, limits: Limits) -> np.ndarray | None:
    """Maximise each row's `gains·x − ½·xᵀQx`. NaN marks a sample that is left, and None all.

    Args:
        gains: `[B, variables]`, finite.
        f: The constraints, and Q.
        limits: How large a model to take on, and how hard to try.

    Example:
        >>> maximize(np.array([[3.0, 5, 1]]), Formulation.from_matrix([[2, 3, 1]], 4), ALONE)
        array([[0., 1., 1.]])
    """
    if not f.integer.any():
        return _answers(gains, f, False, limits)
    exact = f.integer_vertices & (f.quadratic is None and f.separate is None)
    if exact.all() or not exact.any():
        return _answers(gains, f, not exact[0], limits)
    points = np.full_like(gains, np.nan)
    status = np.full(len(gains), OVER_BUDGET)
    for whole in (False, True):  # a sample's neighbours must not pick its algorithm
        group = np.flatnonzero(exact != whole)
        if limits.allow(f, whole):
            points[group], status[group] = _attempt(gains[group], f.select(group), whole, limits)
    return _reported(points, status)


def maximize_with_duals(gains: np.ndarray, f: Formulation, limits: Limits) -> Vertices:
    """A linear program's optima, with their duals and bases. The arguments are `maximize`'s.

    Example:
        >>> f = Formulation.from_matrix([[2, 3, 1]], 4, integer=False)
        >>> _, duals, basis = maximize_with_duals(np.array([[3.0, 5, 1]]), f, ALONE)
        >>> duals.tolist(), basis.tolist()
        ([[1.5]], [[0]])
    """
    if f.cones or f.quadratic is not None or f.separate is not None:
        raise InputError("only a linear program with all its rows listed has a basis.")
    if not limits.allow(f, whole=False):
        raise InputError(f"a basis is found up to {limits.dense_cells:,} rows × variables.")
    batch = solve_batch(gains, f.relaxed, False, limits.work, duals=True)
    _reported(batch.points, batch.status)
    if batch.status.any():
        raise SolverError(int(batch.status.argmax()), "no basis was proved optimal. Rescale it.")
    return Vertices(batch.points, batch.duals, np.sort(batch.basis, axis=1))


def _answers(gains: np.ndarray, f: Formulation, whole: bool, limits: Limits) -> np.ndarray | None:
    return _reported(*_attempt(gains, f, whole, limits)) if limits.allow(f, whole) else None


def _reported(points: np.ndarray, status: np.ndarray) -> np.ndarray:
    if np.count_nonzero(status):
        faulty = np.flatnonzero((status == INFEASIBLE) | (status == UNBOUNDED))
        if len(faulty):
            error = InfeasibleError if status[faulty[0]] == INFEASIBLE else UnboundedError
            raise error(int(faulty[0]))
        points[status != OPTIMAL] = np.nan
    return points


def _attempt(
    gains: np.ndarray, f: Formulation, whole: bool, limits: Limits
) -> tuple[np.ndarray, np.ndarray]:
    """The points, and each one's status."""
    if f.separate is None:
        batch = _checked(gains, f, whole, limits)
        return batch.points, batch.status
    points, status = np.empty_like(gains), np.empty(len(gains), np.int64)
    for sample in range(len(gains)):
        own = slice(sample, sample + 1)
        points[own], status[own] = _with_separation(gains[own], f.select(own), whole, limits)
    return points, status


def _checked(
    gains: np.ndarray,
    f: Formulation,
    whole: bool,
    limits: Limits,
    workspace: Workspace | None = None,
) -> Batch:
    how = whole, limits.work, limits.patience(f) if whole else 0
    batch = solve_batch(gains, f, *how, workspace=workspace)
    if np.count_nonzero(batch.status):
        batch.status[np.broadcast_to(f.contradictory, len(gains))] = INFEASIBLE
    if whole and len(endless := np.flatnonzero(batch.status == UNBOUNDED)):
        # That is only the relaxation, unless there is a whole point.
        found = solve_batch(0 * gains[endless], f.select(endless), *how, workspace=workspace).status
        batch.status[endless] = np.where(found == OPTIMAL, UNBOUNDED, found)
    if f.integer.any():  # whole terms must add up exactly, however large
        np.rint(batch.points, out=batch.points, where=f.integer)
        batch.status[(batch.status == OPTIMAL) & ~f.admits(batch.points)] = DOUBTFUL
    return batch


def _with_separation(
    gains: np.ndarray, f: Formulation, whole: bool, limits: Limits
) -> tuple[np.ndarray, int]:
    """Add the rows that the answer breaks: first the relaxation's, which are cheap to find."""
    separate, f, branching = f.separate, replace(f, separate=None), False
    assert separate is not None
    for _ in range(SEPARATION_ROUNDS):
        own = f if branching else f.relaxed
        batch = _checked(gains, own, branching, limits, Workspace(f, branching))
        if batch.status[0] != OPTIMAL:  # more rows might bound it
            return batch.points, INFEASIBLE if batch.status[0] == INFEASIBLE else OVER_BUDGET
        if (rows := separate(batch.points[0])) is not None:
            f = f.with_rows(*rows)
            if not limits.allow(f, whole):
                break
        elif branching or not whole or f.admits(batch.points)[0]:
            return batch.points, OPTIMAL
        else:
            branching = True
    return batch.points, OVER_BUDGET
