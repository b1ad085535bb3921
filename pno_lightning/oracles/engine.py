"""Which back end solves a batch, and what happens to the samples that it leaves."""

import functools
import logging
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from pno_lightning.errors import SolverError, renumbering
from pno_lightning.oracles.backends import BackEnd, native
from pno_lightning.oracles.backends.choices import SOLVERS, GeneralSolver, Native, OwnAlgorithm
from pno_lightning.oracles.inputs import Constraints
from pno_lightning.problems import Problem
from pno_lightning.problems.base import defines

# `solver` is `auto` without the native methods for any formulation.
Backend = Literal["auto", "native", "solver", "gurobi", "highs"]
Request = Callable[[BackEnd, np.ndarray, Constraints], np.ndarray | None]

REASONS = {"highs": ", since Gurobi's licence is absent, expired or too small"}


class Engine:
    """Maximises checked float64 gains, on the calling thread, by trying back ends in turn."""

    def __init__(self, problem: Problem, backend: Backend, time_limit: float | None) -> None:
        self.problem, self.backend, self.seconds = problem, backend, time_limit or math.inf
        self.chooses = backend in ("auto", "solver")
        self.native = backend not in SOLVERS and defines(problem, "solve")
        self.back_ends: list[BackEnd] = [OwnAlgorithm(problem)] if self.native else []
        if not defines(problem, "formulation"):
            return
        if backend in ("auto", "native"):
            limits = native.BESIDE_A_SOLVER if backend == "auto" else native.ALONE
            self.back_ends.append(Native(problem, limits.within(self.seconds)))
        self.back_ends += [
            GeneralSolver(name, problem, self.seconds, optional=self.chooses)
            for name in SOLVERS
            if self.chooses or backend == name
        ]

    def solve(self, gains: np.ndarray, gamma: float | None, constraints: Constraints) -> np.ndarray:
        """The decisions, or with `gamma` the regularised optima."""
        if gamma is None:
            return self._in_turn(lambda end, g, c: end.solve(g, c), gains, constraints)
        return self._in_turn(
            lambda end, g, c: end.solve_regularized(g, c, gamma), gains, constraints
        )

    def solve_relaxed(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray:
        return self._in_turn(lambda end, g, c: end.solve_relaxed(g, c), gains, constraints)

    def solve_with_duals(self, gains: np.ndarray, constraints: Constraints) -> native.Vertices:
        """The relaxation's optima, duals and bases, always from the native simplex method."""
        limits = native.ALONE.within(self.seconds)
        return native.maximize_with_duals(gains, constraints.formulation.relaxed, limits)

    def _in_turn(
        self, request: Request, gains: np.ndarray, constraints: Constraints, first: int = 0
    ) -> np.ndarray:
        for place in range(first, len(self.back_ends)):
            solved = request(self.back_ends[place], gains, constraints)
            if solved is None:
                continue
            self.announce(self.back_ends[place].name)
            if math.isnan(solved[:, 0].sum()):
                left = np.flatnonzero(np.isnan(solved[:, 0]))
                with renumbering(left):
                    rest = gains[left], constraints.select(left)
                    solved[left] = self._in_turn(request, *rest, place + 1)
            return solved
        timed = " or the time limit" if self.seconds < math.inf else ""
        raise SolverError(
            0,
            f"the native algorithm reached its limit{timed}: the sample is too large, too hard or "
            "too badly scaled for it, or has cones. Use the 'auto', 'gurobi' or 'highs' back end.",
        )

    def announce(self, backend: str) -> None:
        if self.chooses:
            kind = type(self.problem)
            _say_once(vars(kind).get("title", kind.__name__), backend)


@functools.cache
def _say_once(problem: str, backend: str) -> None:
    logger = logging.getLogger("pno_lightning")
    if not logger.hasHandlers():  # like Lightning, speak up unless the program has set up logging
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logger.level or logging.INFO)
    logger.info("Solving %s with the %s back end%s.", problem, backend, REASONS.get(backend, ""))
