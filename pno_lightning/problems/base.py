"""What every optimisation problem has in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
from torch import Tensor

from pno_lightning.errors import InputError
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.objective import Objective
from pno_lightning.problems.parameters import (
    Parameter,
    Parameters,
    Variable,
    fixed_value,
    item_parameter,
    open_names,
)
from pno_lightning.spec import Configurable, Immutable, vouch_for

Array = TypeVar("Array", np.ndarray, Tensor)

RESERVED = ("mask", "known")  # the oracle's and the losses' own keywords


class Problem(Immutable):
    """An optimisation problem with named parameters.

    A parameter is fixed in the constructor, or given to the oracle by name for each sample. Most
    problems need no subclass: see `from_cvxpy`, `from_gurobi` and `LinearProblem`. A subclass
    defines `formulation`, and may add an exact algorithm of its own as `solve`. For a constraint's
    parameter to be predicted, it also defines `correct`.

    Args:
        size: The number of objective coefficients, or None where the values' width decides.
        parameters: Each parameter's fixed value, None if it is given later, or a `Parameter`.

    Example:
        >>> import pno_lightning as pno
        >>> class AtMost(Problem):
        ...     def __init__(self, items: int, count: int | None = None):
        ...         super().__init__(size=items, count=count)
        ...
        ...     def formulation(self, size, parameters):
        ...         limit = parameters["count"][:, None]
        ...         return pno.Formulation.from_matrix(np.ones((1, size)), limit)
        >>> pno.Oracle(AtMost(3)).solve([[1, 3, 2]], count=2).tolist()
        [[0.0, 1.0, 1.0]]
    """

    sense: Literal["max", "min"] = "max"
    objective = "values"  # the parameter of the objective's coefficients; empty if there is none
    recourse: np.ndarray | None = None  # marks the variables that are chosen after the truth

    def __init__(self, size: int | None = None, **parameters: Any) -> None:
        self.size = size
        self._declare(parameters)

    def _declare(self, parameters: dict[str, Any]) -> None:
        if name := self.objective:
            own = parameters.pop(name, None)
            if not isinstance(own, Parameter):
                own = item_parameter(self.size, name, own, in_constraints=False, may_omit=True)
            parameters = {name: own} | parameters
        self.parameters: dict[str, Parameter] = {}
        for name, given in parameters.items():
            if name in RESERVED:
                raise InputError(f"a parameter can't be called {name!r}, which the oracle uses.")
            is_declared = isinstance(given, Parameter)
            self.parameters[name] = (
                given if is_declared else Parameter(value=fixed_value(name, given))
            )

    @cached_property
    def objective_function(self) -> Objective:
        """The whole objective, which every loss and score uses."""
        return Objective(1 if self.sense == "max" else -1, self.objective)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The named parts of a decision. There are none where its width varies."""
        if not self.size:
            return {}
        own = self.parameters[self.objective or positional_name(self)]
        return {"decision": Variable(np.arange(self.size), own.items)}

    def by_name(self, decisions: Array) -> dict[str, Array]:
        """Each variable's part of `[B, n]` decisions, as `[B, *its shape]`."""
        if not self.variables:
            return {"decision": decisions}
        return _parts(self.variables, decisions)

    def item_decisions(self, decisions: Array) -> Array:
        """The variables that the objective's values belong to, one for each value."""
        return decisions

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        """Check the constraints' parameters, and return them as the other methods take them."""
        return parameters

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        """The feasible set over `size` variables, for each sample's parameters."""
        raise NotImplementedError(f"{type(self).__name__} must define formulation().")

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Maximise each row of `gains` exactly. A row of NaN leaves that sample to a solver."""
        raise NotImplementedError

    def fits(self, decisions: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Whether each decision passes a check of your own, in addition to the formulation's."""
        return np.ones(len(decisions), bool)

    def correct(self, plan: "Plan") -> np.ndarray:
        """Feasible decisions in place of the plan's, all of which are infeasible."""
        raise NotImplementedError

    def penalize(self, plan: "Plan", corrected: np.ndarray) -> np.ndarray:
        """What each of those corrections costs, `[B]`."""
        return np.zeros(len(corrected))


def _parts(variables: dict[str, Variable], decisions: Any) -> dict[str, Any]:
    return {
        name: decisions[..., own.places.ravel().tolist()].reshape(
            (*decisions.shape[:-1], *own.places.shape)
        )
        for name, own in variables.items()
    }


@dataclass(frozen=True)
class Plan:
    """Decisions that were made on a prediction, beside the truth that they must meet.

    A `Correction` and a `Penalty` get the plans that turned out to be infeasible. `predicted` and
    `true` hold every parameter by name, the objective's too, as float64 arrays with `B` rows.

    Args:
        problem: The problem that was solved.
        decisions: The plans, a row for each sample.
        predicted: The parameters that they were made for.
        true: The parameters as they turned out.

    Example:
        >>> import pno_lightning as pno
        >>> true = {"values": np.array([[3.0, 2.0]])}
        >>> plan = Plan(pno.Knapsack([1, 1], 1), np.array([[0.0, 1.0]]), true, true)
        >>> plan.worth(plan.decisions).tolist()
        [2.0]
    """

    problem: Problem
    decisions: np.ndarray
    predicted: Parameters
    true: Parameters

    def select(self, samples: np.ndarray) -> "Plan":
        predicted, true = (
            {k: v[samples] for k, v in p.items()} for p in (self.predicted, self.true)
        )
        return Plan(self.problem, self.decisions[samples], predicted, true)

    def worth(self, decisions: np.ndarray) -> np.ndarray:
        """The true objective of those decisions less its constant, signed so more is better."""
        return self.problem.objective_function.worth(self.true, decisions)


class Correction(Configurable):
    """Your own rule for making an infeasible plan feasible.

    Subclass it, and define `__call__`, which takes a `Plan` and returns the corrected decisions. A
    plain function serves too, but a checkpoint can't rebuild one.

    Example:
        >>> import pno_lightning as pno
        >>> class GiveUp(Correction):
        ...     def __call__(self, plan):
        ...         return 0 * plan.decisions
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=2, values=[1, 2], correction=GiveUp()))
        >>> pno.regret({"weights": [[1, 1]]}, {"weights": [[2, 2]]}, oracle).tolist()
        [2.0]
    """

    def __call__(self, plan: Plan) -> np.ndarray:
        raise NotImplementedError


class Penalty(Configurable):
    """Your own rule for what it costs to correct a plan.

    Subclass it, and define `__call__`, which takes a `Plan` and its corrected decisions, and
    returns a cost for each sample. A plain function serves too, but a checkpoint can't rebuild one.

    Example:
        >>> import pno_lightning as pno
        >>> class CallOut(Penalty):
        ...     def __call__(self, plan, corrected):
        ...         return np.full(len(corrected), 5.0)
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=2, values=[1, 2], penalty=CallOut()))
        >>> pno.regret({"weights": [[1, 1]]}, {"weights": [[2, 2]]}, oracle).tolist()
        [5.0]
    """

    def __call__(self, plan: Plan, corrected: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def adopt_repair(problem: Problem, correction: Any, penalty: Any) -> None:
    """Put a user's correction and penalty, if any, in place of the problem's own methods."""
    own: dict[str, Callable[..., np.ndarray]] = {}
    if not (correction is None or isinstance(correction, str)):
        own["correct"] = correction
    if penalty is not None:
        own["penalize"] = penalty
    for method, given in own.items():
        if not callable(given):
            name = "correction" if method == "correct" else "penalty"
            raise InputError(f"{name} must be a function or a {name.title()}, not {given!r}.")
        vouch_for(given)
    vars(problem).update(own)


def defines(problem: Problem, method: str) -> bool:
    """Whether the problem's class, or its user, has replaced that method of `Problem`."""
    return method in vars(problem) or getattr(type(problem), method) is not getattr(Problem, method)


def positional_name(problem: Problem, given: Iterable[str] = ()) -> str:
    """What a positional argument means: the one parameter that is neither fixed nor given.

    Where that doesn't single one out, it means the objective's.
    """
    given = set(given)
    candidates = open_names(problem.parameters, given)
    if len(candidates) == 1:
        return candidates[0]
    if problem.objective:
        return problem.objective
    candidates = candidates or [name for name in problem.parameters if name not in given]
    if len(candidates) != 1:
        raise InputError(
            f"it isn't clear which parameter is meant, among {', '.join(candidates) or 'none'}. "
            "Give all but one of them by name, or name the predicted ones."
        )
    return candidates[0]
