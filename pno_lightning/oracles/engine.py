"""Which back end solves a batch, and what happens to the samples that it can't."""

import functools
import logging
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from pno_lightning.errors import LicenceError, SolverError, renumbering
from pno_lightning.oracles.backends import solver
from pno_lightning.oracles.inputs import Constraints
from pno_lightning.oracles.regularized.projection import first_gammas, project
from pno_lightning.problems import Problem

Backend = Literal["auto", "native", "gurobi", "highs"]

NEARLY_LINEAR = 1e-9  # a γ, beside gains of at most 1, at which the optimum is the LP's


class Engine:
    """Maximises checked float64 gains, on the calling thread."""

    def __init__(self, problem: Problem, backend: Backend, time_limit: float | None) -> None:
        self.problem, self.backend, self.seconds = problem, backend, time_limit or math.inf
        self.native = backend in ("auto", "native") and problem.has_kernel
        self._refused_by_gurobi: set[tuple[int, bool]] = set()

    def solve(self, gains: np.ndarray, gamma: float | None, constraints: Constraints) -> np.ndarray:
        """The decisions, or with `gamma` the regularised optima."""

        def general(kind: type[solver.Model], gains: np.ndarray, own: Constraints) -> np.ndarray:
            if gamma is not None:
                return solver.solve_regularized(kind, gains, gamma, own.formulation, self.seconds)
            unique = gains if self.problem.tie_break is None else gains + self.problem.tie_break
            return solver.solve(kind, unique, own.formulation, self.seconds)

        if not self.native:
            solved = None
        elif gamma is None:
            solved = self.problem.solve(gains, constraints.mask, constraints.parameters)
        else:
            gammas = first_gammas(gains, gamma)
            duals = self.problem.guess_duals(gains, constraints.mask, gammas)
            solved = project(gains, gamma, constraints.formulation, duals, gammas).points
        return self._completed(solved, gains, constraints, general, gamma is None)

    def solve_relaxed(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray:
        def general(kind: type[solver.Model], gains: np.ndarray, own: Constraints) -> np.ndarray:
            return solver.solve(kind, gains, own.formulation.relaxed, self.seconds)

        solved = None
        if self.native:
            solved = self.problem.solve_relaxed(gains, constraints.mask, constraints.parameters)
        if self.native and solved is None:
            real = gains * constraints.mask
            unit = real / np.maximum(np.abs(real).max(axis=1, keepdims=True), 1e-300)
            solved = project(unit, NEARLY_LINEAR, constraints.formulation).points
        return self._completed(solved, gains, constraints, general, True)

    def _completed(
        self,
        solved: np.ndarray | None,
        gains: np.ndarray,
        constraints: Constraints,
        general: Callable[[type[solver.Model], np.ndarray, Constraints], np.ndarray],
        linear: bool,
    ) -> np.ndarray:
        """The native answers, with a general solver's in place of those that are NaN or absent."""
        model = gains.shape[1], linear
        if solved is None:
            return self._on_a_solver(lambda kind: general(kind, gains, constraints), model)
        self.announce("native")
        if not math.isnan(solved[:, 0].sum()):
            return solved
        hard = np.flatnonzero(np.isnan(solved[:, 0]))
        if self.backend == "native" or not self.problem.has_formulation:
            raise SolverError(
                int(hard[0]),
                "the native algorithm reached its limit: the sample is too hard for it, or "
                "infeasible. Use the 'auto', 'gurobi' or 'highs' back end.",
            )
        with renumbering(hard):
            rest = gains[hard], constraints.select(hard)
            solved[hard] = self._on_a_solver(lambda kind: general(kind, *rest), model)
        return solved

    def _on_a_solver(
        self, run: Callable[[type[solver.Model]], np.ndarray], model: tuple[int, bool]
    ) -> np.ndarray:
        if self.backend != "highs" and model not in self._refused_by_gurobi:
            from pno_lightning.oracles.backends.gurobi import GurobiModel

            try:
                solved = run(GurobiModel)
                self.announce("gurobi")
                return solved
            except LicenceError:
                if self.backend == "gurobi":
                    raise
                self._refused_by_gurobi.add(model)
        from pno_lightning.oracles.backends.highs import HighsModel

        self.announce("highs", ", since Gurobi's licence is absent, expired or too small")
        return run(HighsModel)

    def announce(self, backend: str, reason: str = "") -> None:
        if self.backend == "auto":
            _say_once(type(self.problem).__name__, backend, reason)


@functools.cache
def _say_once(problem: str, backend: str, reason: str) -> None:
    logger = logging.getLogger("pno_lightning")
    if not logger.hasHandlers():  # like Lightning, speak up unless the program has set up logging
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logger.level or logging.INFO)
    logger.info("Solving %s with the %s back end%s.", problem, backend, reason)
