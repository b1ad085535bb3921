"""The Gurobi back end."""

import os
import threading

import gurobipy as gp
import numpy as np
from gurobipy import GRB
from scipy import sparse

from pno_lightning.errors import LicenceError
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
    GRB.OPTIMAL: OPTIMAL,
    GRB.INFEASIBLE: INFEASIBLE,
    GRB.UNBOUNDED: UNBOUNDED,
    GRB.TIME_LIMIT: TIMED_OUT,
}
REMEDY = "Use the 'highs' or 'auto' back end, or set GRB_LICENSE_FILE to a full licence."

# With few rows, plain branching is usually several times faster, so it gets the first try.
FEW_ROWS = 10
PLAIN_SEARCH: dict[str, float] = {"Cuts": 0, "Heuristics": 0, "NodeLimit": 10_000}
FULL_SEARCH = {"Cuts": -1, "Heuristics": 0.05, "NodeLimit": GRB.INFINITY}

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


class GurobiModel(Model):
    name = "Gurobi"

    def __init__(self, formulation: Formulation, quadratic: bool) -> None:
        super().__init__(formulation, quadratic)
        f = formulation
        self.model = model = gp.Model(env=_environment())
        self.is_wide = not quadratic and f.variables > 250
        self._set(settings_for(self.is_mip, not quadratic and bool(f.equal.any())))
        if self.is_mip and len(f.equal) <= FEW_ROWS:
            self._set(PLAIN_SEARCH)
        types = np.where(f.integer & self.is_mip, GRB.INTEGER, GRB.CONTINUOUS)
        x = model.addMVar(f.variables, lb=f.lower[0], ub=f.upper[0], vtype=types)
        senses = np.where(f.equal, GRB.EQUAL, GRB.LESS_EQUAL)
        self.rows = model.addMConstr(self.matrix(), x, senses, f.rhs[0]).tolist()
        if quadratic:
            model.setMObjective(sparse.eye_array(f.variables, format="csr") / 2, None, 0.0)
        model.update()
        self.x = model.getVars()

    def _set(self, settings: dict[str, float]) -> None:
        for name, value in settings.items():
            self.model.setParam(name, value)

    def set_time_limit(self, seconds: float) -> None:
        self.model.setParam("TimeLimit", seconds)

    def set_coefficient(self, row: int, column: int, value: float) -> None:
        self.model.chgCoeff(self.rows[row], self.x[column], value)

    def set_rhs(self, rhs: np.ndarray) -> None:
        self.model.setAttr("RHS", self.rows, rhs.tolist())

    def set_bounds(self, lower: np.ndarray, upper: np.ndarray) -> None:
        self.model.setAttr("LB", lower.tolist())
        self.model.setAttr("UB", upper.tolist())

    def solve(self, costs: np.ndarray) -> str:
        model = self.model
        if self.is_wide:  # each way is the faster at some size
            model.setMObjective(None, costs, 0.0)  # type: ignore[call-overload]
        else:
            model.setAttr("Obj", costs.tolist())
        model.reset()  # or ties would go by history
        self._optimize()
        if (status := model.Status) == GRB.OPTIMAL:
            return OPTIMAL
        if status == GRB.INF_OR_UNBD:  # with no objective, only infeasibility remains
            model.setAttr("Obj", self.x, [0.0] * len(costs))
            self._optimize()
            if model.Status in (GRB.OPTIMAL, GRB.INF_OR_UNBD):
                return UNBOUNDED if model.Status == GRB.OPTIMAL else INFEASIBLE
        if model.Status == GRB.INTERRUPTED:  # Gurobi catches Ctrl-C itself
            raise KeyboardInterrupt
        return STATUSES.get(model.Status) or f"status {model.Status}"

    def _optimize(self) -> None:
        try:
            self.model.optimize()
            if self.is_mip and self.model.Status == GRB.NODE_LIMIT:
                self._search_fully()
        except gp.GurobiError as error:
            if error.errno != GRB.Error.SIZE_LIMIT_EXCEEDED:
                raise
            raise LicenceError(
                f"{len(self.x):,} variables and {len(self.rows):,} constraints are over the Gurobi "
                "licence's limit (the one inside gurobipy allows 2,000 of each, and 200 variables "
                f"with a quadratic term). {REMEDY}"
            ) from None

    def _search_fully(self) -> None:
        self._set(FULL_SEARCH)
        try:
            self.model.reset()
            self.model.optimize()
        finally:
            self._set(PLAIN_SEARCH)

    def point(self) -> np.ndarray:
        return np.array(self.model.getAttr("X"))

    def duals(self) -> np.ndarray:
        return np.array(self.model.getAttr("Pi"))

    def reduced_costs(self) -> np.ndarray:
        return np.array(self.model.getAttr("RC"))
