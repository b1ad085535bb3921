"""The back ends that an engine chooses among."""

import functools
from collections.abc import Callable

import numpy as np

from pno_lightning.errors import LicenceError
from pno_lightning.oracles.backends import native, solver
from pno_lightning.oracles.inputs import Constraints
from pno_lightning.oracles.regularized.projection import first_gammas, project
from pno_lightning.problems import Problem
from pno_lightning.problems.abilities import BreaksTies, GuessesDuals, SolvesRelaxation


class OwnAlgorithm:
    """What a problem knows of solving itself."""

    name = "native"

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._relaxing = problem if isinstance(problem, SolvesRelaxation) else None
        self._guessing = problem if isinstance(problem, GuessesDuals) else None

    def solve(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None:
        return self.problem.solve(gains, constraints.mask, constraints.parameters)

    def solve_relaxed(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None:
        if self._relaxing is None:
            return None
        return self._relaxing.solve_relaxed(gains, constraints.mask, constraints.parameters)

    def solve_regularized(
        self, gains: np.ndarray, constraints: Constraints, gamma: float
    ) -> np.ndarray | None:
        if self._guessing is None:
            return None
        gammas = first_gammas(gains, gamma)
        duals = self._guessing.guess_duals(gains, constraints.mask, gammas)
        if duals is None:
            return None
        return project(gains, gamma, constraints.formulation, duals, gammas).points


class Native:
    """The library's methods for any formulation, within `limits`."""

    name = "native"

    def __init__(self, problem: Problem, limits: native.Limits) -> None:
        self.limits, self._untied = limits, _tie_breaker(problem)

    def solve(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None:
        return native.maximize(self._untied(gains), constraints.formulation, self.limits)

    def solve_relaxed(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None:
        return native.maximize(gains, constraints.formulation.relaxed, self.limits)

    def solve_regularized(
        self, gains: np.ndarray, constraints: Constraints, gamma: float
    ) -> np.ndarray | None:
        f = constraints.formulation
        if f.cones:
            return None
        if f.quadratic is not None or (f.separate is not None and not f.integer.any()):
            return native.maximize(gains, f.regularized(gamma), self.limits)
        points = project(gains, gamma, f).points
        if np.isnan(points[:, 0]).any():  # this names the first that is infeasible, if any is
            native.maximize(np.zeros_like(gains), f.relaxed, self.limits)
        return points


class GeneralSolver:
    """Gurobi or HiGHS, imported on first use.

    Args:
        seconds: The time limit of each solve.
        optional: Whether to leave the models that its licence refuses, rather than raise.
    """

    def __init__(self, name: str, problem: Problem, seconds: float, optional: bool) -> None:
        self.name, self.seconds, self.optional = name, seconds, optional
        self._untied = _tie_breaker(problem)
        self._refused: set[tuple[object, int]] = set()

    def solve(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None:
        return self._run(solver.solve, self._untied(gains), constraints.formulation)

    def solve_relaxed(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None:
        return self._run(solver.solve, gains, constraints.formulation.relaxed)

    def solve_regularized(
        self, gains: np.ndarray, constraints: Constraints, gamma: float
    ) -> np.ndarray | None:
        return self._run(solver.solve_regularized, gains, gamma, constraints.formulation)

    def _run(
        self, solve: Callable[..., np.ndarray], gains: np.ndarray, *arguments: object
    ) -> np.ndarray | None:
        if (model := (solve, gains.shape[1])) in self._refused:
            return None
        try:
            return solve(SOLVERS[self.name](), gains, *arguments, self.seconds)
        except LicenceError:
            if not self.optional:
                raise
            self._refused.add(model)
            return None


def _gurobi() -> type[solver.Model]:
    from pno_lightning.oracles.backends.gurobi import GurobiModel

    return GurobiModel


def _highs() -> type[solver.Model]:
    from pno_lightning.oracles.backends.highs import HighsModel

    return HighsModel


SOLVERS = {"gurobi": _gurobi, "highs": _highs}


def _tie_breaker(problem: Problem) -> Callable[[np.ndarray], np.ndarray]:
    """Settled once, since asking whether it meets a protocol takes longer than a small solve."""
    return (
        functools.partial(np.add, problem.tie_break)
        if isinstance(problem, BreaksTies)
        else np.asarray
    )
