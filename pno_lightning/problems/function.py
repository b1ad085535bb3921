"""Your own problem, from a function that solves one instance."""

import copy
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
from pno_lightning.problems.base import Problem
from pno_lightning.problems.parameters import Parameter, Parameters, item_parameter, to_array
from pno_lightning.spec import vouch_for

PROBED_SAMPLES = 12
PROBING_SCALES = (256.0, 0.25)


class FunctionProblem(Problem):
    """A problem that a Python function of your own solves.

    `solve(values, **parameters)` returns one sample's optimal decision, or None if there is none.
    It gets NumPy arrays, on one thread, and must be exact for negative values too. Its objective
    must be `values·decision` and nothing more, since that is all that can be scored. Its first
    samples are solved again at other scales, which shows up a further term.

    Args:
        solve: The function.
        sense: Whether it maximises or minimises `values·decision`.
        size: The number of values. Without it samples may differ in size, and the function gets
            only their real items.
        per_item: Its keywords that take a number for each item.
        per_sample: Its keywords that belong to a whole sample.

    Example:
        >>> import pno_lightning as pno
        >>> cheapest = FunctionProblem(lambda costs: costs == costs.min(), sense="min")
        >>> pno.Oracle(cheapest).solve([[4, 1, 2]]).tolist()
        [[0.0, 1.0, 0.0]]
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
        self.size, self.function, self.sense = size, solve, sense
        self._per_item, self._probed = tuple(per_item), 0
        self._declare(
            {"values": item_parameter(size, in_constraints=False, may_omit=size is None)}
            | {name: item_parameter(size, may_omit=size is None) for name in per_item}
            | {name: Parameter() for name in per_sample}
        )
        vouch_for(solve)

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        if not (self.size is None or mask.all()):
            raise InputError("a function with a fixed size can't be told of a mask.")
        decisions = np.zeros_like(gains)
        for sample, values in enumerate(self.objective_function.sign * gains):
            real = mask[sample % len(mask)]
            own = {name: array[sample % len(array)] for name, array in parameters.items()}
            own |= {name: own[name][..., real] for name in self._per_item}
            decisions[sample, real] = self._solve_one(sample, values[real], own)
            if self._probed < PROBED_SAMPLES and values[real].any():
                self._require_linear(sample, values[real], own, decisions[sample, real])
                self._probed += 1
        return decisions

    def _require_linear(
        self, sample: int, values: np.ndarray, own: dict[str, Any], decision: np.ndarray
    ) -> None:
        """Scaling a linear objective changes no optimum, but shifts the balance with any other."""
        for scale in PROBING_SCALES:
            other = self._solve_one(sample, scale * values, own)
            if abs(values @ (other - decision)) > 1e-3 * np.abs(values) @ np.abs(
                [other, decision]
            ).max(axis=0):
                raise InvalidSampleError(
                    sample,
                    f"with the values times {scale:g}, the function's decision has another worth. "
                    "So its objective has a term beside values·decision, such as a variance or a "
                    "known cost, which couldn't be scored; or it is not exact. Write the whole "
                    "model for pno.from_cvxpy or pno.from_gurobi.",
                )

    def _solve_one(self, sample: int, values: np.ndarray, own: dict[str, Any]) -> np.ndarray:
        try:
            result = self.function(values.copy(), **copy.deepcopy(own))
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
