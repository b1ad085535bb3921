"""Your own problem, from a function that solves one instance, or from a PyEPO model."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from pno_lightning.errors import (
    InfeasibleError,
    InputError,
    InvalidSampleError,
    SolverError,
    require_choice,
    require_positive,
)
from pno_lightning.problems.base import Parameters, Problem, to_array
from pno_lightning.problems.linear import LinearProblem
from pno_lightning.spec import vouch_for


class FunctionProblem(Problem):
    """`solve(values, **parameters)` gives one sample's optimal decision, or None if there is none.

    It gets NumPy arrays, on one thread, and must be exact for negative values too.

    Args:
        solve: The function.
        sense: Whether it maximises or minimises `values·decision`.
        size: The number of values. Without it samples may differ in size, and the function gets
            only their real items.
        per_item: Its keywords that take a number for each item.
        per_sample: Its keywords that belong to a whole sample.
    """

    threadsafe = False

    def __init__(
        self,
        solve: Callable[..., Any],
        sense: Literal["max", "min"],
        size: int | None = None,
        per_item: Sequence[str] = (),
        per_sample: Sequence[str] = (),
    ) -> None:
        require_choice("sense", sense, ["max", "min"])
        require_positive(size=size)
        if not callable(solve):
            raise InputError(f"solve must be a function, not {solve!r}.")
        if isinstance(per_item, str) or isinstance(per_sample, str):
            raise InputError("per_item and per_sample are lists of names.")
        super().__init__(size, **dict.fromkeys([*per_item, *per_sample]))
        self.function, self.sense, self.per_item = solve, sense, tuple(per_item)
        self.may_omit_items = size is None
        vouch_for(solve)

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        if not (self.may_omit_items or mask.all()):
            raise InputError("a function with a fixed size can't be told of a mask.")
        decisions = np.zeros_like(gains)
        for sample, values in enumerate(self.sign * gains):
            real = mask[sample % len(mask)]
            own = {name: array[sample % len(array)].copy() for name, array in parameters.items()}
            own |= {name: own[name][..., real] for name in self.per_item}
            decisions[sample, real] = self._solve_one(sample, values[real], own)
        return decisions

    def _solve_one(self, sample: int, values: np.ndarray, own: dict[str, Any]) -> np.ndarray:
        try:
            result = self.function(values, **own)
        except Exception as error:
            raise SolverError(sample, f"its solving function raised {error!r}.") from error
        if result is None:
            raise InfeasibleError(sample)
        decision = to_array("the function's decision", result)
        if decision.shape != values.shape or not np.isfinite(decision).all():
            raise InvalidSampleError(
                sample,
                f"the function must return {len(values)} finite numbers, one for each value, "
                f"but gave {decision!r:.80}.",
            )
        return decision


def from_pyepo(model: Any) -> Problem:
    """A PyEPO `optModel` as a problem.

    A plain linear Gurobi model is copied, and then runs on our back ends. Any other is called.
    """
    from pyepo import EPO
    from pyepo.model.grb import optGrbModel
    from pyepo.model.opt import optModel

    from pno_lightning.problems.importers.gurobi import obstacles

    if not isinstance(model, optModel):
        raise InputError(f"expected a PyEPO optModel, not {model!r}.")
    plain = all(getattr(type(model), n) is getattr(optGrbModel, n) for n in ("setObj", "solve"))
    if plain and not obstacles(model._model):
        return LinearProblem.from_gurobi(model._model, model.x)
    sense: Literal["max", "min"] = "min" if model.modelSense == EPO.MINIMIZE else "max"
    return FunctionProblem(_PyEPOSolve(model), sense, model.num_cost)


class _PyEPOSolve:
    def __init__(self, model: Any) -> None:
        self.model = model
        if getattr(model, "c_pred_index", None) is not None:
            raise InputError(
                "this PyEPO model predicts only some of its costs. Use LinearProblem.from_gurobi "
                "on its solver's model, and name those variables."
            )

    def __call__(self, values: np.ndarray) -> Any:
        self.model.setObj(values)
        inner = getattr(self.model, "_model", None)
        is_gurobi = type(inner).__module__.startswith("gurobipy")
        if inner is not None and is_gurobi:
            inner.Params.MIPGap = 0
            inner.reset()  # or ties would go by history
        decision = self.model.solve()[0]
        if inner is not None and is_gurobi and inner.Status != 2:
            raise RuntimeError(f"Gurobi proved no optimum (status {inner.Status})")
        return decision
