"""The oracle: a batch of objective coefficients in, a batch of optimal decisions out."""

import functools
import logging
import time
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pno_lightning.errors import (
    InputError,
    LicenceError,
    SolverError,
    renumbering,
    require_choice,
    require_positive,
)
from pno_lightning.oracles import solver
from pno_lightning.oracles.inputs import Constraints, as_batch, as_mask
from pno_lightning.oracles.threads import Spreader
from pno_lightning.problems.base import Problem
from pno_lightning.problems.projection import project, project_backward

Backend = Literal["auto", "native", "gurobi", "highs"]


class Oracle:
    """Solves batches of one problem exactly.

    Args:
        problem: What to solve.
        backend: `auto` takes the problem's own algorithm, else Gurobi, else HiGHS where Gurobi's
            licence is absent or too small. A back end asked for by name is never swapped.
        threads: The most threads to solve on; by default torch's number.
    """

    def __init__(self, problem: Problem, backend: Backend = "auto", threads: int | None = None):
        require_choice("backend", backend, get_args(Backend))
        require_positive(threads=threads)
        if not isinstance(problem, Problem):
            raise InputError(f"an oracle needs a Problem, such as Knapsack(...), not {problem!r}.")
        if backend == "native" and not problem.has_kernel:
            raise InputError(
                f"{type(problem).__name__} has no algorithm of its own. "
                "Use the 'auto', 'gurobi' or 'highs' back end."
            )
        self.problem, self.backend = problem, backend
        self.seconds = 0.0  # spent solving, in total
        self._native = backend in ("auto", "native") and problem.has_kernel
        self._spreader = Spreader(threads)
        self._fixed: dict[int, Constraints] = {}
        self._refused_by_gurobi: set[tuple[int, bool]] = set()

    def solve(self, values: Any, mask: Any = None, **parameters: Any) -> Tensor:
        """An optimal decision for each row of `values`, on its device and without gradient.

        Args:
            values: Objective coefficients, `[B, n]`.
            mask: `[B, n]`; a variable marked False is absent from its sample, and comes back 0.
            parameters: Any other parameter of the problem by name, batch first.
        """
        start = time.perf_counter()
        gains = self._gains(values).detach()
        mask = as_mask(mask, gains)
        decisions = None
        if self._native and not parameters:
            decisions = self.problem.solve_on_device(gains, mask)
        if decisions is None:
            solved = self._solve(_to_numpy(gains), None, self._constraints(gains, mask, parameters))
            decisions = _like(solved, gains)
        else:
            self._announce("native")
        self.seconds += time.perf_counter() - start
        return decisions

    def solve_regularized(
        self, values: Any, gamma: float, mask: Any = None, **parameters: Any
    ) -> Tensor:
        """`argmax v·x − γ‖x‖²` over the relaxation, differentiable in `values`.

        For a minimisation it is `argmin v·x + γ‖x‖²`. The other arguments are those of `solve`.
        """
        require_positive(**{"gamma (γ)": gamma})
        for name, value in {"gamma": gamma, **parameters}.items():
            if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
                raise InputError(f"no gradient flows to {name}, only to the objective: detach it.")
        gains = self._gains(values)
        constraints = self._constraints(gains, as_mask(mask, gains), parameters)
        return _Regularized.apply(gains, float(gamma), constraints, self)

    def utility(self, values: Tensor, decisions: Tensor) -> Tensor:
        """Each sample's objective, signed so that more is better in any problem."""
        total = (values * decisions).sum(dim=-1)
        return total if self.problem.sign > 0 else -total

    def is_feasible(self, decisions: Any, mask: Any = None, **parameters: Any) -> Tensor:
        """Whether each row of `decisions` meets its sample's constraints."""
        batch = as_batch("decisions", decisions, self.problem.size)
        formulation = self._constraints(batch, as_mask(mask, batch), parameters).formulation
        return torch.from_numpy(formulation.admits(_to_numpy(batch))).to(batch.device)

    def _gains(self, values: Any) -> Tensor:
        batch = as_batch(self.problem.objective, values, self.problem.size)
        return batch if self.problem.sign > 0 else -batch

    def _constraints(
        self, batch: Tensor, mask: Tensor | None, given: dict[str, Any]
    ) -> Constraints:
        if given or mask is not None:
            return Constraints.of(self.problem, batch.shape, mask, given)
        if batch.shape[1] not in self._fixed:
            self._fixed = {batch.shape[1]: Constraints.of(self.problem, batch.shape, None, {})}
        return self._fixed[batch.shape[1]]

    def _solve(
        self, gains: np.ndarray, gamma: float | None, constraints: Constraints
    ) -> np.ndarray:
        """The decisions, or with `gamma` the regularised optima."""
        if not len(gains):
            return gains.copy()
        job = self._solve_natively if self._native else self._solve_with_solver
        return self._spreader.run(
            (gains.shape[1], gamma is None),
            lambda part: job(gains[part], gamma, constraints.select(part)),
            len(gains),
        )

    def _solve_natively(
        self, gains: np.ndarray, gamma: float | None, constraints: Constraints
    ) -> np.ndarray:
        self._announce("native")
        if gamma is None:
            solved = self.problem.solve(gains, constraints.mask, constraints.parameters)
        else:
            solved = project(gains, gamma, constraints.formulation).points
        hard = np.flatnonzero(np.isnan(solved[:, 0]))
        if not len(hard):
            return solved
        if self.backend == "native":
            raise SolverError(
                int(hard[0]),
                "the native algorithm reached its limit: the sample is too hard for it, or "
                "infeasible. Use the 'auto', 'gurobi' or 'highs' back end.",
            )
        with renumbering(hard):
            solved[hard] = self._solve_with_solver(gains[hard], gamma, constraints.select(hard))
        return solved

    def _solve_with_solver(
        self, gains: np.ndarray, gamma: float | None, constraints: Constraints
    ) -> np.ndarray:
        def run(kind: type[solver.Model]) -> np.ndarray:
            if gamma is None:
                return solver.solve(kind, gains, constraints.formulation)
            return solver.solve_regularized(kind, gains, gamma, constraints.formulation)

        model = gains.shape[1], gamma is None
        if self.backend != "highs" and model not in self._refused_by_gurobi:
            from pno_lightning.oracles.gurobi import GurobiModel

            try:
                solved = run(GurobiModel)
                self._announce("gurobi")
                return solved
            except LicenceError:
                if self.backend == "gurobi":
                    raise
                self._refused_by_gurobi.add(model)
        from pno_lightning.oracles.highs import HighsModel

        self._announce("highs", ", since Gurobi's licence is absent, expired or too small")
        return run(HighsModel)

    def _announce(self, backend: str, reason: str = "") -> None:
        if self.backend == "auto":
            _say_once(type(self.problem).__name__, backend, reason)


class _Regularized(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, gains: Tensor, gamma: float, constraints: Constraints, oracle: Oracle
    ) -> Tensor:
        start = time.perf_counter()
        # The face is read from the float64 optimum, whatever precision the caller gets.
        ctx.points = oracle._solve(_to_numpy(gains), gamma, constraints)
        ctx.gamma, ctx.constraints, ctx.oracle = gamma, constraints, oracle
        oracle.seconds += time.perf_counter() - start
        return _like(ctx.points.copy(), gains)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        start = time.perf_counter()
        on_face = project_backward(ctx.points, _to_numpy(upstream), ctx.constraints.formulation)
        ctx.oracle.seconds += time.perf_counter() - start
        return _like(on_face / (2 * ctx.gamma), upstream), None, None, None


def _to_numpy(batch: Tensor) -> np.ndarray:
    return np.ascontiguousarray(batch.numpy(force=True), dtype=float)


def _like(array: np.ndarray, model: Tensor) -> Tensor:
    return torch.from_numpy(array).to(model.device, model.dtype)


@functools.cache
def _say_once(problem: str, backend: str, reason: str) -> None:
    logger = logging.getLogger("pno_lightning")
    if not logger.hasHandlers():  # like Lightning, speak up unless the program has set up logging
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logger.level or logging.INFO)
    logger.info("Solving %s with the %s back end%s.", problem, backend, reason)
