"""The Gurobi back end."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import gurobipy as gp
import numpy as np
from gurobipy import GRB
from scipy import sparse

from pno_lightning.errors import LicenceError, SolverError
from pno_lightning.oracles.backends import interrupts
from pno_lightning.oracles.backends.model import (
    INFEASIBLE,
    NEARLY,
    OPTIMAL,
    TIMED_OUT,
    TOLERANCE,
    UNBOUNDED,
    SimplexModel,
    kept_models,
)
from pno_lightning.problems.formulation import Formulation

STATUSES = {
    GRB.OPTIMAL: OPTIMAL,
    GRB.INFEASIBLE: INFEASIBLE,
    GRB.UNBOUNDED: UNBOUNDED,
    GRB.TIME_LIMIT: TIMED_OUT,
    GRB.SUBOPTIMAL: NEARLY,
}
# A licence can run out, or its server go away, at any call.
LICENCE_ERRORS = {
    GRB.Error.NO_LICENSE,
    GRB.Error.NETWORK,
    GRB.Error.JOB_REJECTED,
    GRB.Error.CLOUD,
    GRB.Error.CSWORKER,
}
REMEDY = "Use the 'highs' or 'auto' back end, or set GRB_LICENSE_FILE to a full licence."

# Heuristics slow down the proof of a short search, and with few rows so do cuts. So the first try
# goes without.
FEW_ROWS = 10
FIRST_SEARCH: dict[str, float] = {"Heuristics": 0, "NodeLimit": 10_000}
FULL_SEARCH = {"Cuts": -1, "Heuristics": 0.05, "NodeLimit": GRB.INFINITY}
BOX = 1e6  # the reach of an integer variable that has no bound, in a second opinion
DISPUTABLE = GRB.OPTIMAL, GRB.INFEASIBLE
SET_UP = 2e-5  # an allowance for a cold start's set-up, in Gurobi's work units
CONIC = {"Method": -1, "BarQCPConvTol": 1e-9, "BarHomogeneous": 1}

_local = threading.local()


def _environment() -> gp.Env:
    """One a thread: an environment isn't thread-safe, and doesn't survive a fork."""
    if getattr(_local, "process", None) != os.getpid():
        try:
            # Set any later, OutputFlag can't silence the licence banner.
            _local.environment = gp.Env(params={"OutputFlag": 0})
        except gp.GurobiError as error:
            raise LicenceError(f"Gurobi has no usable licence ({error}). {REMEDY}") from None
        _local.process = os.getpid()
    return _local.environment


def settings_for(is_mip: bool, has_equalities: bool) -> dict[str, float]:
    settings = {"Threads": 1, "FeasibilityTol": TOLERANCE, "OptimalityTol": TOLERANCE}
    if is_mip:
        return settings | {"MIPGap": 0, "MIPGapAbs": 0, "IntFeasTol": TOLERANCE}
    # Measured: the primal simplex is the faster on networks, and the dual on packing problems.
    method = GRB.METHOD_PRIMAL if has_equalities else GRB.METHOD_DUAL
    return settings | {"Presolve": 0, "Method": method}


class GurobiModel(SimplexModel):
    name = "Gurobi"

    def __init__(self, formulation: Formulation) -> None:
        super().__init__(formulation)
        f = formulation
        self.model = model = gp.Model(env=_environment())
        self.is_wide = f.is_linear and f.variables > 250
        self.time_limit, self.quadratic = np.inf, np.empty(0)
        self.added: list[gp.Constr] = []
        self.best: np.ndarray | None = None  # of two opinions
        self._set(settings_for(self.is_mip, f.is_linear and bool(f.equal.any())))
        self.first_search = FIRST_SEARCH | {"Cuts": 0 if len(f.equal) <= FEW_ROWS else -1}
        if self.is_mip and f.is_linear:
            self._set(self.first_search)
        types = np.where(f.integer & self.is_mip, GRB.INTEGER, GRB.CONTINUOUS)
        self.x = model.addMVar(f.variables, lb=f.lower[0], ub=f.upper[0], vtype=types).tolist()
        is_conic = np.arange(len(f.equal)) >= f.linear_rows
        senses = np.where(f.equal | is_conic, GRB.EQUAL, GRB.LESS_EQUAL)
        self.rows = model.addMConstr(f.matrix(), self.x, senses, f.rhs[0]).tolist()
        if f.cones:
            self._add_cones()
        self.is_warm, self.cold_method = False, model.Params.Method
        model.update()

    def _add_cones(self) -> None:
        """Gurobi knows a cone only over plain variables, so each of its rows gets a slack."""
        self._set(CONIC)
        rows = iter(self.rows[self.formulation.linear_rows :])
        for size in self.formulation.cones:
            head, *tail = (
                self.model.addVar(-GRB.INFINITY if i else 0.0, column=gp.Column(1.0, next(rows)))
                for i in range(size)
            )
            if tail:
                self.model.addQConstr(gp.quicksum(s * s for s in tail) <= head * head)

    @classmethod
    @contextmanager
    def own_errors(cls) -> Iterator[None]:
        try:
            yield
        except gp.GurobiError as error:
            kept_models().clear()
            if error.errno not in LICENCE_ERRORS:
                raise SolverError(0, f"Gurobi failed on it or a later one ({error}).") from None
            _local.process = None
            raise LicenceError(f"Gurobi lost its licence ({error}). {REMEDY}") from None

    def _set(self, settings: dict[str, float]) -> None:
        for name, value in settings.items():
            self.model.setParam(name, value)

    def add_rows(self, matrix: sparse.csr_array, rhs: np.ndarray) -> None:
        self.added += self.model.addMConstr(matrix, self.x, GRB.LESS_EQUAL, rhs).tolist()

    def drop_added_rows(self) -> None:
        self.model.remove(self.added)
        self.model.update()
        self.added = []

    def set_coefficient(self, row: int, column: int, value: float) -> None:
        self.model.chgCoeff(self.rows[row], self.x[column], value)

    def set_rhs(self, rhs: np.ndarray) -> None:
        self.model.setAttr("RHS", self.rows, rhs.tolist())

    def set_bounds(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.model.setAttr("LB", self.x, lower.tolist())
        self.model.setAttr("UB", self.x, upper.tolist())

    def solve(self, costs: np.ndarray, warm: bool = False) -> str:
        model = self.model
        self._set_objective(costs)
        if self.seconds != self.time_limit:
            self.time_limit = self.seconds
            model.setParam("TimeLimit", self.seconds)
        if not warm:
            model.reset()
        if warm != self.is_warm:  # from an old basis, the dual simplex method does less work
            self.is_warm = warm
            model.setParam("Method", GRB.METHOD_DUAL if warm else self.cold_method)
        status, self.best = self._optimize(), None
        if status == GRB.INF_OR_UNBD or (status == GRB.UNBOUNDED and not warm):
            # A ray doesn't show that there is a point to start from.
            model.setObjective(0.0)
            self.quadratic = np.empty(0)
            found = self._optimize()
            status = {GRB.OPTIMAL: GRB.UNBOUNDED, GRB.INF_OR_UNBD: GRB.INFEASIBLE}.get(found, found)
        elif self.is_mip and self.formulation.has_open_integers and status in DISPUTABLE:
            status = self._second_opinion(status)
        if status == GRB.SUBOPTIMAL and (self.is_mip or not self.is_interior):
            return "suboptimal"
        return STATUSES.get(status) or f"status {status}"

    def _second_opinion(self, status: int) -> int:
        """Solve again within a box, and keep the better answer.

        Where integer variables have no bound, Gurobi 14 misses the optimum of a few small random
        models in a thousand, or calls them infeasible. It seldom errs on both forms.
        """
        model, f, cost, reach = self.model, self.formulation, np.inf, BOX
        if status == GRB.OPTIMAL:
            self.best, cost = self._found(), model.ObjVal - TOLERANCE * abs(model.ObjVal)
            reach += np.abs(self.best).max()
        box = np.where(f.integer, np.ceil(reach), np.inf)
        self.set_bounds(np.maximum(f.lower[0], -box), np.minimum(f.upper[0], box))
        try:
            model.reset()
            second = self._optimize()
            if second == GRB.OPTIMAL and model.ObjVal < cost:
                self.best, status = self._found(), second
        finally:
            self.set_bounds(f.lower[0], f.upper[0])
        return second if second == GRB.TIME_LIMIT else status

    def _set_objective(self, costs: np.ndarray) -> None:
        quadratic = self.formulation.quadratic
        if quadratic is not None:
            entries = np.concatenate([quadratic.data, quadratic.indices, quadratic.indptr])
            if not np.array_equal(entries, self.quadratic):
                self.model.setMObjective(quadratic / 2, None, 0.0, self.x, self.x)
                self.quadratic = entries
        if self.is_wide:  # each way is the faster at some size
            self.model.setMObjective(None, costs, 0.0)  # type: ignore[call-overload]
        elif self.formulation.cones:
            self.model.setAttr("Obj", self.x, costs.tolist())
        else:
            self.model.setAttr("Obj", costs.tolist())

    def _optimize(self) -> int:
        interrupts.check()
        thread = threading.get_ident()
        interrupts.running[thread] = self.model.terminate
        try:
            self.model.optimize()
            if self.is_mip and self.model.Status == GRB.NODE_LIMIT:
                self._search_fully()
        except gp.GurobiError as error:
            if error.errno != GRB.Error.SIZE_LIMIT_EXCEEDED:
                raise
            raise LicenceError(
                f"{self.model.NumVars:,} variables and {self.model.NumConstrs:,} constraints are "
                "over the Gurobi licence's limit (the one inside gurobipy allows 2,000 of each, "
                f"and 200 variables with a quadratic term). {REMEDY}"
            ) from None
        finally:
            del interrupts.running[thread]
        if (status := self.model.Status) == GRB.INTERRUPTED:  # Gurobi catches Ctrl-C itself
            raise KeyboardInterrupt
        return status

    def _search_fully(self) -> None:
        self._set(FULL_SEARCH)
        try:
            if not self.first_search["Cuts"]:  # they belong at the root
                self.model.reset()
            self.model.optimize()
        finally:
            self._set(self.first_search)

    def point(self) -> np.ndarray:
        return self._found() if self.best is None else self.best

    def _found(self) -> np.ndarray:
        return np.array(self.model.getAttr("X")[: len(self.x)])

    def work(self) -> float:
        return self.model.Work + SET_UP * (not self.is_warm)

    def duals(self) -> np.ndarray:
        return np.array(self.model.getAttr("Pi"))
