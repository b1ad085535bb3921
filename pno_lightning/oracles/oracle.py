"""The oracle: a batch of parameters in, a batch of optimal decisions out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import (
    InputError,
    NotApplicableError,
    UnboundedError,
    require_choice,
    require_positive,
)
from pno_lightning.oracles.checked import CheckedSolving
from pno_lightning.oracles.engine import Backend
from pno_lightning.oracles.inputs import (
    Constraints,
    Named,
    Reader,
    as_batch,
    as_flat_batch,
    as_mask,
    like,
    merged,
    to_numpy,
)
from pno_lightning.oracles.smoothing import gamma_and_units, regularized
from pno_lightning.oracles.utility import Utility
from pno_lightning.problems import abilities
from pno_lightning.problems.base import Problem, defines, positional_name
from pno_lightning.problems.parameters import Parameters, to_array


class Oracle(CheckedSolving):
    """Solves batches of one problem exactly, and checks every decision against it.

    Args:
        problem: What to solve.
        backend: `auto` takes the problem's own algorithm, else our native methods for a small
            model, else Gurobi, else HiGHS where Gurobi's licence is absent or too small. `solver`
            leaves out the second of those. `native`, `gurobi` and `highs` are never swapped.
        threads: The most threads to solve on; by default torch's number.
        time_limit: Seconds for each solve. One that reaches it is an error.
        predicts: The parameters that a model predicts. A positional argument then holds their
            predictions, side by side, and `solve` treats it as `decide` does.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = Oracle(pno.Knapsack(weights=[1, 1, 1]))
        >>> oracle.solve([[3, 2, 1], [1, 5, 9]], capacity=[1, 2]).tolist()
        [[1.0, 0.0, 0.0], [0.0, 1.0, 1.0]]
    """

    def __init__(
        self,
        problem: Problem,
        backend: Backend = "auto",
        threads: int | None = None,
        time_limit: float | None = None,
        predicts: Sequence[str] = (),
    ) -> None:
        require_choice("backend", backend, get_args(Backend))
        require_positive(threads=threads, time_limit=time_limit)
        if not isinstance(problem, Problem):
            raise InputError(f"an oracle needs a Problem, such as Knapsack(...), not {problem!r}.")
        kind = type(problem).__name__
        if missing := abilities.awaited(problem):
            raise InputError(f"{kind} needs {missing}.")
        if not defines(problem, "formulation") and (backend in ("gurobi", "highs") or time_limit):
            raise InputError(
                f"{kind} has no formulation() for a solver to take, or to limit in time. "
                "Leave backend and time_limit out."
            )
        for name in predicts:
            require_choice(f"{kind} parameter", name, problem.parameters)
        super().__init__(problem, backend, threads, time_limit)
        self.predicts, self.reader = tuple(predicts), Reader(problem)
        self._positional: dict[tuple[str, ...], tuple[str, ...]] = {}
        on_device = isinstance(problem, abilities.StaysOnDevice) and backend not in (
            "gurobi",
            "highs",
        )
        self._on_device: Any = problem if on_device else None

    def solve(self, values: Any = None, /, mask: Any = None, **parameters: Any) -> Tensor:
        """An optimal decision for each sample, on the values' device and without gradient.

        An infeasible or unbounded sample is an error that names it.

        Args:
            values: The one parameter that is neither fixed nor given by name, batch first.
            mask: `[B, n]`; an item marked False is absent from its sample, and comes back 0.
            parameters: Any other parameter of the problem by name, batch first.
        """
        named, known = self._split(values, mask, parameters)
        return self.decide(named, known) if named and self.predicts else self.optimum(named, known)

    def optimum(self, true: Named, known: Named) -> Tensor:
        """`solve`, with the parameters in two mappings."""
        return self._answer(true, known, ())

    def decide(self, predicted: Named, known: Named) -> Tensor:
        """The decisions for predictions, which never stop a run.

        A prediction is first clipped to its parameter's range. If it then makes the model
        infeasible, the constraints that it sets are loosened by the least total that helps. If it
        makes the model unbounded, the objective is moved by the least total that bounds it.
        """
        return self._answer(self.clipped(predicted), known, tuple(predicted))

    def solve_relaxed(self, values: Any = None, /, mask: Any = None, **parameters: Any) -> Tensor:
        """`solve`, where no variable needs to be a whole number."""
        named, known = self._split(values, mask, parameters)
        return self.relaxed(named, known, bool(self.predicts))

    def relaxed(self, values: Named, known: Named, predicted: bool) -> Tensor:
        """`optimum`, or for `predicted` values `decide`, on the relaxation."""
        if not defines(self.problem, "formulation"):
            raise NotApplicableError(f"{type(self.problem).__name__} has no formulation to relax.")
        values = self.clipped(values) if predicted else values
        gains, constraints, priced, model = self.reader.read({**values, **known})
        f = constraints.formulation
        is_exact = f.integer_vertices.all() and f.is_linear and f.separate is None
        if not len(gains) or is_exact or not f.integer.any():
            return self.decide(values, known) if predicted else self.optimum(values, known)

        def job(part: slice) -> np.ndarray:
            return self._engine.solve_relaxed(gains[part], constraints.select(part))

        try:
            return like(self.run_shared("relaxed", job, len(gains)), model)
        except UnboundedError:
            if not predicted:
                raise
        return like(self._in_range(gains, constraints, priced, tuple(values), relax=True), model)

    def solve_regularized(
        self, values: Any, gamma: Any, mask: Any = None, **parameters: Any
    ) -> Tensor:
        """The optimum over the relaxation under the penalty γ‖x‖², differentiable in `values`.

        For a linear objective that is `argmax v·x − γ‖x‖²`, or `argmin v·x + γ‖x‖²`. Where
        variables differ in size, `gamma` may have a number for each. The other arguments are those
        of `solve`.
        """
        named, known = self._split(values, mask, parameters)
        for name, value in [("gamma", gamma), *known.items()]:
            if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
                raise InputError(f"no gradient flows to {name}, only to the objective: detach it.")
        gamma, units = gamma_and_units(gamma)
        utility = Utility(self.reader, tuple(named), known)
        on_device = self._device_gains(named, known)
        if on_device and on_device[0].is_cuda and units is None:
            points = self._on_device.regularize_on_device(on_device[0], gamma, on_device[1])
            if points is not None:
                return points
        batch = utility.batch("values", values)
        constraints = self.reader.read({**self.clipped(named), **known}).constraints

        def solve(gains: np.ndarray, gamma: float | None, own: Constraints) -> np.ndarray:
            def job(part: slice) -> np.ndarray:
                return self._engine.solve(gains[part], gamma, own.select(part))

            return self.run_shared((gains.shape[1], gamma is None, "smooth"), job, len(gains))

        points = regularized(utility.gains(batch), gamma, units, constraints, solve)
        return points.to(batch.dtype).to(batch.device)

    def utility(self, values: Tensor, decisions: Tensor, /, **known: Any) -> Tensor:
        """Each sample's whole objective less its constant, signed so that more is better.

        `known` gives the problem's other parameters, where the objective depends on them.
        """
        known = merged(known)
        return Utility(self.reader, self.positional(known), known)(values, decisions)

    def advantage(self, values: Tensor, one: Tensor, other: Tensor, /, **known: Any) -> Tensor:
        """The `utility` of one decision less that of another."""
        known = merged(known)
        return Utility(self.reader, self.positional(known), known).advantage(values, one, other)

    def is_feasible(self, decisions: Any, /, mask: Any = None, **parameters: Any) -> Tensor:
        """Whether each row of `decisions` meets its sample's constraints."""
        batch = as_batch("decisions", decisions, self.variables)
        given = {"mask": mask} | merged(parameters)
        for name, own in self.problem.parameters.items():
            if not own.in_constraints:
                given[name] = np.zeros((len(batch), own.size or batch.shape[1]))
        fitting = self.reader.read(given).constraints.admit(to_numpy(batch))
        return torch.from_numpy(fitting).to(batch.device)

    @cached_property
    def variables(self) -> int | None:
        """The width of a decision, where the problem fixes it."""
        linear = self.problem.objective_function.coefficients
        return self.problem.size if isinstance(linear, str) else len(linear.base)

    def positional(self, known: Named) -> tuple[str, ...]:
        """The parameters that a positional argument holds, beside the `known` ones."""
        if self.predicts and known.keys().isdisjoint(self.predicts):
            return self.predicts
        if (given := tuple(known)) not in self._positional:
            if (name := positional_name(self.problem, given)) in known:
                raise InputError(f"{name} is given twice, by position and by name.")
            self._positional[given] = (name,)
        return self._positional[given]

    def named(self, names: tuple[str, ...], values: Any) -> dict[str, Any]:
        """A positional argument, `[B, n]`, cut into those parameters."""
        if len(names) == 1:
            return {names[0]: values}
        sizes = [self.problem.parameters[name].size or self.problem.size or 0 for name in names]
        parts = as_batch(" and ".join(names), values, sum(sizes)).split(sizes, dim=1)
        return dict(zip(names, parts, strict=True))

    def clipped(self, predicted: Named) -> dict[str, Any]:
        """The predictions, each within the range that its parameter declares."""
        inside = dict(predicted)
        for name, values in predicted.items():
            own = self.problem.parameters.get(name)
            if own is not None and (own.lower > -np.inf or own.upper < np.inf):
                values = values if isinstance(values, Tensor) else to_array(name, values)
                inside[name] = values.clip(own.lower, own.upper)
        return inside

    def decide_arranged(
        self, parameters: Parameters, mask: np.ndarray, predicted: tuple[str, ...]
    ) -> np.ndarray:
        """`decide` on finite, clipped arrays in the form that the reader gives, unchecked."""
        declared = self.problem.parameters
        priced = {name: v for name, v in parameters.items() if not declared[name].in_constraints}
        others = {name: v for name, v in parameters.items() if name not in priced}
        gains, samples = self.reader.objective.gains(parameters), len(parameters[predicted[0]])
        gains = np.ascontiguousarray(gains if len(gains) == samples else gains.repeat(samples, 0))
        return self._decisions(gains, Constraints(self.problem, others, mask), priced, predicted)

    def _split(self, values: Any, mask: Any, parameters: dict[str, Any]) -> tuple[Named, Named]:
        known = merged(parameters)
        if values is None and "values" not in self.problem.parameters:
            values = known.pop("values", None)
        if mask is not None:
            known["mask"] = mask
        return {} if values is None else self.named(self.positional(known), values), known

    def _device_gains(self, values: Named, known: Named) -> tuple[Tensor, Tensor | None] | None:
        """The gains and the mask, where the problem can solve them without leaving their device."""
        name = self.problem.objective
        own = values.get(name) if self._on_device and len(values) == 1 else None
        if not isinstance(own, Tensor) or own.is_cpu or known.keys() - {"mask"}:
            return None
        batch = as_flat_batch(name, own, self.problem.parameters[name].shape)
        return self.reader.objective.sign * batch, as_mask(known.get("mask"), batch)

    def _answer(self, values: Named, known: Named, predicted: tuple[str, ...]) -> Tensor:
        if on_device := self._device_gains(values, known):
            decisions = self._on_device.solve_on_device(on_device[0].detach(), on_device[1])
            if decisions is not None:
                return decisions
        gains, constraints, priced, model = self.reader.read({**values, **known})
        return like(self._decisions(gains, constraints, priced, predicted), model)
