"""Solving a batch that has been read: on threads, through the gate, and back into range."""

import time
from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from pno_lightning.errors import InfeasibleError, SolverError, UnboundedError
from pno_lightning.oracles.engine import Backend, Engine
from pno_lightning.oracles.inputs import Constraints
from pno_lightning.oracles.ranging import decide_each_in_range
from pno_lightning.oracles.threads import Spreader
from pno_lightning.problems import abilities
from pno_lightning.problems.base import Problem, defines
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.parameters import Parameters


class CheckedSolving:
    """The part of an oracle that works on arrays. The arguments are `Oracle`'s."""

    def __init__(
        self, problem: Problem, backend: Backend, threads: int | None, time_limit: float | None
    ) -> None:
        self.problem, self.backend, self._time_limit = problem, backend, time_limit
        self.seconds = 0.0  # spent solving, in total
        self._engine = Engine(problem, backend, time_limit)
        self._spreader = Spreader(threads if abilities.is_threadsafe(problem) else 1)
        self._tightens = problem if isinstance(problem, abilities.Tightens) else None

    def solve_formulation(self, gains: np.ndarray, formulation: Formulation) -> np.ndarray:
        """Maximise over a model that was derived from this problem, on the same back end."""
        everything = np.ones((1, formulation.variables), bool)
        constraints = Constraints(self._derived.problem, {}, everything, formulation)
        return self._checked(self._derived, np.ascontiguousarray(gains), constraints, ())

    def run_shared(
        self, kind: Hashable, job: Callable[[slice], np.ndarray], samples: int
    ) -> np.ndarray:
        """Run `job` on parts of a batch, on this oracle's threads and clock."""
        start = time.perf_counter()
        try:
            return self._spreader.run(kind, job, samples)
        finally:
            self.seconds += time.perf_counter() - start

    @cached_property
    def _derived(self) -> Engine:
        return Engine(Subproblem(), self.backend, self._time_limit)

    def _decisions(
        self,
        gains: np.ndarray,
        constraints: Constraints,
        priced: Parameters,
        predicted: tuple[str, ...],
    ) -> np.ndarray:
        try:
            return self._checked(self._engine, gains, constraints, predicted)
        except (InfeasibleError, UnboundedError) as error:
            constrains = any(self.problem.parameters[name].in_constraints for name in predicted)
            is_to_blame = constrains or (predicted and isinstance(error, UnboundedError))
            if not is_to_blame or not defines(self.problem, "formulation"):
                raise
        return self._in_range(gains, constraints, priced, predicted)

    def _checked(
        self,
        engine: Engine,
        gains: np.ndarray,
        constraints: Constraints,
        predicted: tuple[str, ...],
    ) -> np.ndarray:
        if not len(gains):
            return gains.copy()

        def job(part: slice) -> np.ndarray:
            own = constraints.select(part)
            decisions = engine.solve(gains[part], None, own)
            if self._tightens and engine is self._engine:
                given = gains[part], own.mask, own.parameters, bool(predicted)
                decisions = self._tightens.tighten(decisions, *given)
            if not (fitting := own.admit(decisions)).all():
                raise SolverError(
                    int(fitting.argmin()),
                    "the decision that was found breaks a constraint. Check that the problem's "
                    "solve(), fits() and formulation() agree, or rescale its numbers.",
                )
            return decisions

        return self.run_shared((gains.shape[1], engine is self._engine), job, len(gains))

    def _in_range(
        self,
        gains: np.ndarray,
        constraints: Constraints,
        priced: Parameters,
        predicted: tuple[str, ...],
        relax: bool = False,
    ) -> np.ndarray:
        def usual(gains: np.ndarray, sample: Constraints) -> np.ndarray:
            if relax:
                return self.solve_formulation(gains, sample.formulation.relaxed)
            return self._checked(self._engine, gains, sample, predicted)

        batch = gains, constraints, priced, predicted
        return decide_each_in_range(*batch, usual, self.solve_formulation, relax)


class Subproblem(Problem):
    """Stands for the models that are derived from a problem, which bring their own formulation."""

    title = "subproblems"

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        raise NotImplementedError
