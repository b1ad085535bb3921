"""Clarabel, which takes the HiGHS back end's quadratic and conic models."""

import clarabel
import numpy as np
from scipy import sparse

from pno_lightning.oracles.backends import interrupts
from pno_lightning.oracles.backends.model import (
    INFEASIBLE,
    NEARLY,
    OPTIMAL,
    TIMED_OUT,
    UNBOUNDED,
    Model,
)
from pno_lightning.problems.formulation import Formulation, Rows

STATUSES = {
    "Solved": OPTIMAL,
    "AlmostSolved": NEARLY,
    "InsufficientProgress": NEARLY,
    "PrimalInfeasible": INFEASIBLE,
    "AlmostPrimalInfeasible": INFEASIBLE,
    "DualInfeasible": UNBOUNDED,
    "AlmostDualInfeasible": UNBOUNDED,
    "MaxTime": TIMED_OUT,
}
TOLERANCES = 1e-10, 1e-8  # the second is for a model on which the first can't be reached


class ClarabelModel(Model):
    """It has no warm start to keep, so each solve is set up afresh from the loaded formulation."""

    name = "Clarabel"
    branches = False

    def __init__(self, formulation: Formulation) -> None:
        super().__init__(formulation)
        self.added: list[Rows] = []

    @property
    def is_interior(self) -> bool:
        return True

    def load(self, new: Formulation) -> None:
        self.formulation = new

    def add_rows(self, matrix: sparse.csr_array, rhs: np.ndarray) -> None:
        self.added.append((matrix, rhs))

    def drop_added_rows(self) -> None:
        self.added.clear()

    def solve(self, costs: np.ndarray, warm: bool = False) -> str:
        interrupts.check()
        f = self.formulation
        for rows in self.added:
            f = f.with_rows(*rows)
        constraints, nothing = _conic_form(f), sparse.csc_array((f.variables,) * 2)
        quadratic = nothing if f.quadratic is None else sparse.triu(f.quadratic, format="csc")
        for tolerance in TOLERANCES:
            status = self._run(tolerance, quadratic, costs, *constraints)
            if status in (OPTIMAL, INFEASIBLE, UNBOUNDED, TIMED_OUT):
                break
        if status == UNBOUNDED:  # it has found a ray, but there may be no point to start from
            found = self._run(TOLERANCES[-1], nothing, 0 * costs, *constraints)
            return found if found in (INFEASIBLE, TIMED_OUT) else UNBOUNDED
        return status

    def _run(self, tolerance: float, *problem: object) -> str:
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads, settings.time_limit = False, 1, self.seconds
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
        self.solution = clarabel.DefaultSolver(*problem, settings).solve()
        return STATUSES.get(str(self.solution.status), str(self.solution.status))

    def point(self) -> np.ndarray:
        return np.array(self.solution.x)


def _conic_form(f: Formulation) -> tuple[sparse.csc_array, np.ndarray, list[object]]:
    """`b − A x` in a product of cones: the equalities, the finite inequalities, then `f.cones`."""
    size, height, every = f.variables, len(f.equal), np.arange(f.variables)
    fixed = f.lower[0] == f.upper[0]
    limits = np.concatenate([f.rhs[0], f.upper[0], np.where(fixed, np.inf, -f.lower[0])])
    kinds = np.where(np.concatenate([f.equal, fixed, np.zeros(size, bool)]), 0, 1)
    kinds[np.isinf(limits)] = 3
    kinds[f.linear_rows : height] = 2
    order, counts = np.argsort(kinds, kind="stable"), np.bincount(kinds, minlength=4)
    rows = np.argsort(order)[np.concatenate([f.rows, height + every, height + size + every])]
    columns = np.concatenate([f.columns, every, every])
    entries = np.concatenate([f.coefficients[0], np.ones(size), -np.ones(size)])
    kept = rows < (total := counts[:3].sum())
    matrix = sparse.csc_array((entries[kept], (rows[kept], columns[kept])), shape=(total, size))
    cones = [clarabel.ZeroConeT(counts[0]), clarabel.NonnegativeConeT(counts[1])]
    return matrix, limits[order[:total]], [*cones, *map(clarabel.SecondOrderConeT, f.cones)]
