"""The HiGHS back end."""

import highspy
import numpy as np
from highspy import HighsModelStatus, HighsStatus

from pno_lightning.errors import InputError
from pno_lightning.oracles.backends.solver import (
    INFEASIBLE,
    OPTIMAL,
    TIMED_OUT,
    TOLERANCE,
    UNBOUNDED,
    Model,
)
from pno_lightning.problems.formulation import Formulation

STATUSES = {
    HighsModelStatus.kOptimal: OPTIMAL,
    HighsModelStatus.kInfeasible: INFEASIBLE,
    HighsModelStatus.kUnbounded: UNBOUNDED,
    HighsModelStatus.kTimeLimit: TIMED_OUT,
}
OPTIONS = {
    "output_flag": False,
    "parallel": "off",
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": TOLERANCE,
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
    "mip_heuristic_run_feasibility_jump": False,  # costs milliseconds on the smallest model
}


class HighsModel(Model):
    name = "HiGHS"

    def __init__(self, formulation: Formulation, quadratic: bool) -> None:
        super().__init__(formulation, quadratic)
        f, size = formulation, formulation.variables
        self.highs = highs = highspy.Highs()
        self.columns = np.arange(size, dtype=np.int32)
        options = OPTIONS | {
            "presolve": "choose" if self.is_mip else "off",
            "qp_iteration_limit": 1000 + 20 * size,  # its active-set method can cycle
        }
        for name, value in options.items():
            _check(highs.setOptionValue(name, value), name)
        _check(highs.addVars(size, f.lower[0], f.upper[0]), "bounds")
        matrix = self.matrix()
        entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        floors = np.where(f.equal, f.rhs[0], -np.inf)
        _check(highs.addRows(len(floors), floors, f.rhs[0], *entries), "constraints")
        if self.is_mip:
            _check(highs.changeColsIntegrality(size, self.columns, f.integer), "integer variables")
        if quadratic:
            diagonal = np.arange(size + 1), self.columns, np.ones(size)
            layout = highspy.HessianFormat.kTriangular
            _check(highs.passHessian(size, size, layout, *diagonal), "quadratic term")

    def set_time_limit(self, seconds: float) -> None:
        _check(self.highs.setOptionValue("time_limit", float(seconds)), "time limit")

    def set_coefficient(self, row: int, column: int, value: float) -> None:
        _check(self.highs.changeCoeff(row, column, value), "coefficients")

    def set_rhs(self, rhs: np.ndarray) -> None:
        for row, (value, equal) in enumerate(zip(rhs, self.formulation.equal, strict=True)):
            _check(self.highs.changeRowBounds(row, value if equal else -np.inf, value), "rhs")

    def set_bounds(self, lower: np.ndarray, upper: np.ndarray) -> None:
        _check(self.highs.changeColsBounds(len(lower), self.columns, lower, upper), "bounds")

    def solve(self, costs: np.ndarray) -> str:
        status = self._run(costs)
        if status == HighsModelStatus.kUnboundedOrInfeasible:
            status = self._run(np.zeros_like(costs))
            if status != HighsModelStatus.kTimeLimit:
                return UNBOUNDED if status == HighsModelStatus.kOptimal else INFEASIBLE
        self.solution = self.highs.getSolution()
        return STATUSES.get(status) or self.highs.modelStatusToString(status)

    def _run(self, costs: np.ndarray) -> HighsModelStatus:
        _check(self.highs.changeColsCost(len(costs), self.columns, costs), "costs")
        self.highs.clearSolver()  # or ties would go by history
        if self.seconds < np.inf and not self.is_mip:  # only a MIP's clock starts afresh
            self.set_time_limit(self.highs.getRunTime() + self.seconds)
        self.highs.run()
        return self.highs.getModelStatus()

    def point(self) -> np.ndarray:
        return np.array(self.solution.col_value)

    def duals(self) -> np.ndarray:
        return np.array(self.solution.row_dual)

    def reduced_costs(self) -> np.ndarray:
        return np.array(self.solution.col_dual)


def _check(status: HighsStatus, what: str) -> None:
    """HiGHS returns its errors rather than raising them."""
    if status == HighsStatus.kError:
        raise InputError(f"HiGHS refused the {what}. Look for numbers beyond 1e15 in the problem.")
