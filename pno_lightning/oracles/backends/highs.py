"""The HiGHS back end."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import highspy
import numpy as np
from highspy import HighsModelStatus, HighsStatus
from scipy import sparse

from pno_lightning.errors import InputError
from pno_lightning.oracles.backends import interrupts
from pno_lightning.oracles.backends.model import (
    INFEASIBLE,
    OPTIMAL,
    TIMED_OUT,
    TOLERANCE,
    UNBOUNDED,
    Model,
    SimplexModel,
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
# With few rows, restarts and these heuristics cost more than they find.
FEW_ROWS = 100
PLAIN_SEARCH = {
    "mip_allow_restart": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
LONG_FROM = 20_000  # entries of a linear program that may take long enough to be interrupted

_local = threading.local()


class HighsModel(SimplexModel):
    name = "HiGHS"

    def __init__(self, formulation: Formulation) -> None:
        super().__init__(formulation)
        f, size = formulation, formulation.variables
        self.highs = highs = highspy.Highs()
        self.columns, self.has_time_limit = np.arange(size, dtype=np.int32), False
        self.may_run_long = self.is_mip or len(f.columns) >= LONG_FROM
        # An LP comes scaled, and HiGHS would keep the scale factors of an earlier sample's matrix.
        options = OPTIONS | (
            {} if self.is_mip else {"presolve": "off", "simplex_scale_strategy": 0}
        )
        for name, value in (options | (PLAIN_SEARCH if len(f.equal) <= FEW_ROWS else {})).items():
            _check(highs.setOptionValue(name, value), name)
        _check(highs.addVars(size, f.lower[0], f.upper[0]), "bounds")
        self._add(f.matrix(), np.where(f.equal, f.rhs[0], -np.inf), f.rhs[0])
        if self.is_mip:
            _check(highs.changeColsIntegrality(size, self.columns, f.integer), "integer variables")
        if self.may_run_long:
            (highs.cbMipInterrupt if self.is_mip else highs.cbSimplexInterrupt).subscribe(_poll)

    @classmethod
    def kind_for(cls, formulation: Formulation) -> type[Model]:
        if formulation.is_linear:
            return cls
        from pno_lightning.oracles.backends.clarabel import ClarabelModel

        return ClarabelModel

    def _add(self, matrix: sparse.csr_array, floors: np.ndarray, ceilings: np.ndarray) -> None:
        entries = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        _check(self.highs.addRows(len(floors), floors, ceilings, *entries), "constraints")

    def add_rows(self, matrix: sparse.csr_array, rhs: np.ndarray) -> None:
        self._add(matrix, np.full(len(rhs), -np.inf), rhs)

    def drop_added_rows(self) -> None:
        added = np.arange(len(self.formulation.equal), self.highs.getNumRow(), dtype=np.int32)
        _check(self.highs.deleteRows(len(added), added), "removal of rows")

    def set_coefficient(self, row: int, column: int, value: float) -> None:
        _check(self.highs.changeCoeff(row, column, value), "coefficients")

    def set_rhs(self, rhs: np.ndarray) -> None:
        for row, (value, equal) in enumerate(zip(rhs, self.formulation.equal, strict=True)):
            _check(self.highs.changeRowBounds(row, value if equal else -np.inf, value), "rhs")

    def set_bounds(self, lower: np.ndarray, upper: np.ndarray) -> None:
        _check(self.highs.changeColsBounds(len(lower), self.columns, lower, upper), "bounds")

    def solve(self, costs: np.ndarray, warm: bool = False) -> str:
        status, self.is_warm = self._run(costs, warm), warm
        if status == HighsModelStatus.kUnboundedOrInfeasible:
            status = self._run(np.zeros_like(costs), False)
            if status == HighsModelStatus.kOptimal:
                return UNBOUNDED
        self.solution = self.highs.getSolution()
        return STATUSES.get(status) or self.highs.modelStatusToString(status)

    def _run(self, costs: np.ndarray, warm: bool) -> HighsModelStatus:
        interrupts.check()
        highs = self.highs
        _check(highs.changeColsCost(len(costs), self.columns, costs), "costs")
        if not warm:
            highs.clearSolver()
        if self.has_time_limit or self.seconds < np.inf:
            self.has_time_limit = self.seconds < np.inf
            spent = 0.0 if self.is_mip else highs.getRunTime()  # only a MIP's clock starts afresh
            _check(highs.setOptionValue("time_limit", spent + self.seconds), "time limit")
        if self.may_run_long and threading.current_thread() is threading.main_thread():
            self._run_aside()
        else:
            highs.run()
        interrupts.check()
        return highs.getModelStatus()

    def _run_aside(self) -> None:
        """On another thread, since this one hears Ctrl-C only while it is outside HiGHS."""
        if getattr(_local, "process", None) != os.getpid():  # a fork inherits no thread
            _local.process, _local.helper = os.getpid(), ThreadPoolExecutor(1, "pno-highs")
        job = _local.helper.submit(self.highs.run)
        try:
            while not wait([job], timeout=0.1).done:  # an endless wait may not hear it either
                pass
            job.result()
        except BaseException:
            interrupts.stop([job])
            raise

    def point(self) -> np.ndarray:
        return np.array(self.solution.col_value)

    def work(self) -> float:
        pivots = self.highs.getInfoValue("simplex_iteration_count")[1]
        return 3 * pivots if self.is_warm else pivots + 10  # from an old basis, pivots are denser

    def duals(self) -> np.ndarray:
        return np.array(self.solution.row_dual)


def _poll(event: highspy.HighsCallbackEvent) -> None:
    event.interrupt(interrupts.requested.is_set())


def _check(status: HighsStatus, what: str) -> None:
    """HiGHS returns its errors rather than raising them."""
    if status == HighsStatus.kError:
        raise InputError(
            f"HiGHS refused the {what}. "
            "Bring the model's numbers closer in scale: some are 1e15 times others."
        )
