"""The oracle: a batch of objective coefficients in, a batch of optimal decisions out."""

import functools
import time
from collections.abc import Callable
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pno_lightning.errors import (
    InputError,
    NotApplicableError,
    renumbering,
    require_choice,
    require_positive,
)
from pno_lightning.oracles.engine import Backend, Engine
from pno_lightning.oracles.inputs import Constraints, as_batch, as_mask
from pno_lightning.oracles.regularized.hull import nearest_point
from pno_lightning.oracles.regularized.projection import project_backward
from pno_lightning.oracles.threads import Spreader
from pno_lightning.problems.base import Parameters, Problem, to_array


class Oracle:
    """Solves batches of one problem exactly.

    Args:
        problem: What to solve.
        backend: `auto` takes the problem's own algorithm, else Gurobi, else HiGHS where Gurobi's
            licence is absent or too small. A back end asked for by name is never swapped.
        threads: The most threads to solve on; by default torch's number.
        time_limit: Seconds for each solve on Gurobi or HiGHS. One that reaches it is an error.
    """

    def __init__(
        self,
        problem: Problem,
        backend: Backend = "auto",
        threads: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        require_choice("backend", backend, get_args(Backend))
        require_positive(threads=threads, time_limit=time_limit)
        if not isinstance(problem, Problem):
            raise InputError(f"an oracle needs a Problem, such as Knapsack(...), not {problem!r}.")
        if problem.lacks:
            raise InputError(f"{type(problem).__name__} needs {problem.lacks}.")
        if not problem.has_formulation and (backend in ("gurobi", "highs") or time_limit):
            raise InputError(
                f"{type(problem).__name__} has no formulation() for a solver to take, or to limit "
                "in time. Leave backend and time_limit out."
            )
        if backend == "native" and not problem.has_kernel:
            raise InputError(
                f"{type(problem).__name__} has no algorithm of its own. "
                "Use the 'auto', 'gurobi' or 'highs' back end."
            )
        self.problem, self.backend = problem, backend
        self.seconds = 0.0  # spent solving, in total
        self._engine = Engine(problem, backend, time_limit)
        self._spreader = Spreader(threads if problem.threadsafe else 1)
        self._fixed: dict[int, Constraints] = {}

    def solve(self, values: Any = None, mask: Any = None, **parameters: Any) -> Tensor:
        """An optimal decision for each row of `values`, on its device and without gradient.

        Args:
            values: Objective coefficients, `[B, n]`; for a flow, the capacities.
            mask: `[B, n]`; a variable marked False is absent from its sample, and comes back 0.
            parameters: Any other parameter of the problem by name, batch first.
        """
        start = time.perf_counter()
        objective = self._objective(values, parameters).detach()
        gains, mask = self._gains(objective), as_mask(mask, objective)
        decisions = None
        if self._engine.native and not parameters and not gains.is_cpu:
            decisions = self.problem.solve_on_device(gains, mask)
        if decisions is None:
            constraints = self._constraints(objective, mask, parameters)
            decisions = _like(self._solve(_to_numpy(gains), None, constraints), objective)
        else:
            self._engine.announce("native")
        self.seconds += time.perf_counter() - start
        return decisions

    def solve_relaxed(self, values: Any, mask: Any = None, **parameters: Any) -> Tensor:
        """`solve`, where no variable needs to be a whole number."""
        self.require_objective("solve_relaxed")
        if not self.problem.has_formulation:
            raise NotApplicableError(f"{type(self.problem).__name__} has no formulation to relax.")
        others = dict(parameters)
        objective = self._objective(values, others).detach()
        constraints = self._constraints(objective, as_mask(mask, objective), others)
        if not len(objective) or constraints.formulation.integer_vertices.all():
            return self.solve(values, mask, **parameters)
        gains = _to_numpy(self._gains(objective))

        def job(part: slice) -> np.ndarray:
            return self._engine.solve_relaxed(gains[part], constraints.select(part))

        return _like(self.spread("relaxed", job, len(gains)), objective)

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
        self.require_objective("solve_regularized")
        objective = self._objective(values, parameters)
        gains, mask = self._gains(objective), as_mask(mask, objective)
        if self._engine.native and not parameters and gains.is_cuda:
            points = self.problem.regularize_on_device(gains, gamma, mask)
            if points is not None:
                return points
        constraints = self._constraints(objective, mask, parameters)
        if not self.problem.has_formulation:
            return self._regularize_over_hull(gains, gamma, constraints)
        return _Regularized.apply(gains, float(gamma), constraints, self).to(objective.dtype)

    def _regularize_over_hull(self, gains: Tensor, gamma: float, whole: Constraints) -> Tensor:
        start, points = time.perf_counter(), []
        for sample, row in enumerate(_to_numpy(gains)):
            with renumbering([sample]):
                own = whole.select(slice(sample, sample + 1))
                found = nearest_point(row, gamma, lambda g, c=own: self._solve(g[None], None, c)[0])  # type: ignore[misc]
            point, face = (_like(array, gains) for array in found)
            change = (gains[sample] - gains[sample].detach()) / (2 * gamma)
            points.append(point + face.T @ (face @ change))
        self.seconds += time.perf_counter() - start
        return torch.stack(points) if points else gains

    def utility(self, values: Tensor, decisions: Tensor) -> Tensor:
        """Each sample's objective less its constant, signed so that more is better."""
        total = (self.problem.coefficients(values) * decisions).sum(dim=-1)
        return total if self.problem.sign > 0 else -total

    def is_feasible(self, decisions: Any, mask: Any = None, **parameters: Any) -> Tensor:
        """Whether each row of `decisions` meets its sample's constraints."""
        batch = as_batch("decisions", decisions, self.variables)
        items = self.problem.item_decisions(batch)
        parameters.pop(self.problem.objective, None)
        constraints, chosen = (
            self._constraints(items, as_mask(mask, items), parameters),
            _to_numpy(batch),
        )
        if self.problem.has_formulation:
            fitting = constraints.formulation.admits(chosen)
        else:
            fitting = self.problem.fits(chosen, constraints.parameters)
        return torch.from_numpy(fitting).to(batch.device)

    @functools.cached_property
    def variables(self) -> int | None:
        """The width of a decision, where the problem fixes it."""
        size = self.problem.size
        return size and self.problem.coefficients(np.zeros((1, size))).shape[1]

    def parameters(self, mask: Any = None, **given: Any) -> tuple[Parameters, np.ndarray]:
        """Every parameter, checked, arranged and with a row for each sample, and the mask."""
        objective = self._objective(None, given)
        constraints = self._constraints(objective, as_mask(mask, objective), given)
        arrays = constraints.parameters | {self.problem.objective: _to_numpy(objective)}
        count = len(objective)
        return {
            k: v if len(v) == count else v.repeat(count, 0) for k, v in arrays.items()
        }, constraints.mask

    def solve_arranged(self, parameters: Parameters, mask: np.ndarray) -> np.ndarray:
        """`solve` on what `parameters` returned, or on finite arrays of that form, unchecked."""
        start = time.perf_counter()
        others = dict(parameters)
        gains = self.problem.sign * self.problem.coefficients(others.pop(self.problem.objective))
        decisions = self._solve(gains, None, Constraints(self.problem, others, mask))
        self.seconds += time.perf_counter() - start
        return decisions

    def spread(self, kind: str, job: Callable[[slice], np.ndarray], samples: int) -> np.ndarray:
        """Run other solving work on this oracle's threads and clock."""
        start = time.perf_counter()
        result = self._spreader.run(kind, job, samples)
        self.seconds += time.perf_counter() - start
        return result

    def require_objective(self, who: str) -> None:
        if self.problem.primary:
            raise InputError(
                f"{who} needs a predicted objective, but {type(self.problem).__name__} takes "
                f"{self.problem.primary}, which is a constraint. Use regret or ScoreFunction."
            )

    def _objective(self, positional: Any, parameters: dict[str, Any]) -> Tensor:
        """The objective's coefficients. Leaves just the constraints' in `parameters`."""
        problem, first = self.problem, self.problem.primary or self.problem.objective
        if positional is not None:
            if first in parameters:
                raise InputError(f"{first} is given twice, by position and by name.")
            parameters[first] = positional
        given = parameters.pop(problem.objective, None)
        if given is not None and problem.primary:
            raise InputError(f"{type(problem).__name__}'s {problem.objective} is fixed.")
        if given is not None:
            return as_batch(problem.objective, given, problem.size)
        if problem.fixed_objective is None or (problem.primary and first not in parameters):
            raise InputError(f"{type(problem).__name__} needs {first}, as `[B, n]`.")
        fixed = as_batch(problem.objective, problem.fixed_objective, problem.size)
        if problem.primary:  # it sets the result's device and precision
            model = as_batch(first, parameters[first], problem.size)
            return fixed.to(model).expand(len(model), -1)
        rows = [len(np.atleast_1d(to_array(name, value))) for name, value in parameters.items()]
        device = next((v.device for v in parameters.values() if isinstance(v, Tensor)), None)
        return fixed.to(device).expand(max(rows, default=1), -1)

    def _gains(self, objective: Tensor) -> Tensor:
        coefficients = self.problem.coefficients(objective)
        return coefficients if self.problem.sign > 0 else -coefficients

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
        return self._spreader.run(
            (gains.shape[1], gamma is None),
            lambda part: self._engine.solve(gains[part], gamma, constraints.select(part)),
            len(gains),
        )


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
