"""The 0-1 knapsack, with one or several rows of weights."""

import functools
import math
from typing import Any, Literal, get_args

import numpy as np
from torch import Tensor

from pno_lightning.errors import (
    InfeasibleError,
    InputError,
    renumbering,
    require_choice,
    require_not_negative,
)
from pno_lightning.problems.base import Correction, Penalty, Plan, Problem, adopt_repair
from pno_lightning.problems.formulation import Formulation, as_limits, take
from pno_lightning.problems.knapsack import kernels, top_k
from pno_lightning.problems.knapsack.search import branch_and_bound
from pno_lightning.problems.parameters import (
    Parameter,
    Parameters,
    fixed_value,
    item_parameter,
    to_array,
)

Removal = Literal["lowest_ratio", "lowest_value", "heaviest", "remove_all"]


class Knapsack(Problem):
    """Choose items of greatest total value whose weights fit the capacity.

    Args:
        weights: One number for any count of equal items, `[items]`, or `[rows, items]`.
        capacity: One number, or one a row of weights.
        values: Fixed values, where only the constraint varies.
        correction: An overfull knapsack gives up all its items (`remove_all`), or one at a time:
            by `lowest_value`, `lowest_ratio` of value to true weight, or `heaviest` first.
        penalty_share: The penalty, as a share of each removed value.
        penalty_fee: The penalty for each removed item.
        penalty: Your own penalty.

    Example:
        >>> import pno_lightning as pno
        >>> pno.Oracle(Knapsack(weights=[4, 3, 3], capacity=6)).solve([[5, 3, 3]]).tolist()
        [[0.0, 1.0, 1.0]]
    """

    def __init__(
        self,
        weights: float | list[float] | list[list[float]] = 1.0,
        capacity: float | list[float] | None = None,
        values: list[float] | None = None,
        correction: Removal | Correction = "lowest_ratio",
        penalty_share: float = 0.0,
        penalty_fee: float = 0.0,
        penalty: Penalty | None = None,
    ) -> None:
        given = to_array("weights", weights)
        if given.ndim > 2 or given.size == 0:
            raise InputError(
                f"weights has shape {list(given.shape)}; expected one number, "
                "[items] or [rows, items]."
            )
        size = given.shape[-1] if given.ndim else None
        fixed: dict[str, Any] = {
            "weights": fixed_value("weights", weights),
            "capacity": fixed_value("capacity", capacity),
        }
        super().__init__(
            size,
            values=values,
            weights=item_parameter(size, "weights", weights, may_omit=True),
            capacity=Parameter(value=fixed["capacity"], lower=0.0),
        )
        if isinstance(correction, str):
            require_choice("correction", correction, get_args(Removal))
        require_not_negative(penalty_share=penalty_share, penalty_fee=penalty_fee)
        if penalty and (penalty_share or penalty_fee):
            raise InputError("give your own penalty, or penalty_share and penalty_fee, not both.")
        adopt_repair(self, correction, penalty)
        self.correction, self.penalty_share, self.penalty_fee = (
            correction,
            penalty_share,
            penalty_fee,
        )
        self._room: float | None = None  # how many items fit, where all weigh the same
        if capacity is not None:
            room = self.arrange(size or 1, fixed)["capacity"]
            if room.size == 1 and given.min() == given.max() > 0:
                self._room = float(room.item() / given.max())

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        weights, capacity = parameters["weights"], parameters["capacity"]
        if weights.shape == (1,):
            weights = np.repeat(weights[:, None], size, axis=1)
        if weights.ndim not in (2, 3) or weights.shape[-1] != size:
            raise InputError(
                f"weights has shape {list(weights.shape)}; expected [B, {size}] "
                f"or [B, rows, {size}]."
            )
        weights = np.array(weights.reshape(len(weights), -1, size), order="C")
        rows = weights.shape[1]
        if capacity.shape[1:] not in ((), (1,), (rows,)):
            raise InputError(
                f"capacity has {capacity[0].size} numbers a sample, but weights has {rows} row(s). "
                "Give one capacity, or one a row."
            )
        capacity = capacity.reshape(len(capacity), -1) + np.zeros(rows)
        too_small = (capacity < np.minimum(weights, 0).sum(axis=2)).any(axis=1)
        if too_small.any():
            sample = int(too_small.argmax())
            raise InfeasibleError(
                sample,
                f"infeasible: nothing fits its capacity {capacity[sample % len(capacity)]}, "
                "not even the empty knapsack. A capacity must be 0 or more.",
            )
        return {"weights": weights, "capacity": capacity}

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        weights, capacity = parameters["weights"], parameters["capacity"]
        first = weights[:, 0, 0]
        counts_items = (weights == first[:, None, None]).all(axis=(1, 2)) & (first > 0)
        picks = capacity.min(axis=1) / np.where(counts_items, first, 1)
        exact = counts_items & (picks == np.floor(picks))
        return _pattern(*weights.shape[1:]).with_arrays(
            coefficients=weights.reshape(len(weights), weights.shape[1] * size),
            rhs=as_limits(capacity),
            integer_vertices=exact,
        )

    def solve_on_device(self, gains: Tensor, mask: Tensor | None) -> Tensor | None:
        if self._room is None:
            return None
        picks = math.floor(min(self._room * (1 + kernels.ROUNDING), gains.shape[1]))
        return top_k.best_items(gains if mask is None else gains * mask, picks)

    def regularize_on_device(
        self, gains: Tensor, gamma: float, mask: Tensor | None
    ) -> Tensor | None:
        if self._room is None:
            return None
        return top_k.regularized(gains if mask is None else gains * mask, gamma, self._room)

    def solve_relaxed(
        self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        weights = parameters["weights"]
        if weights.shape[1] > 1 or weights.min() <= 0:
            return None
        return kernels.fill_by_ratio(gains, mask, weights, parameters["capacity"])

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        weights, capacity = parameters["weights"], parameters["capacity"]
        picks = kernels.shared_count(weights, capacity)
        if picks >= 0:
            return kernels.take_best(gains, mask, picks)
        decisions = np.full_like(gains, np.nan)
        if weights.shape[1] == 1:
            kernels.solve_by_table(gains, mask, weights, capacity, decisions)
        rest = np.flatnonzero(np.isnan(decisions[:, 0]))
        if len(rest):
            left = {name: take(array, rest) for name, array in parameters.items()}
            with renumbering(rest):
                decisions[rest] = branch_and_bound(gains[rest], take(mask, rest), left)
        return decisions

    def correct(self, plan: Plan) -> np.ndarray:
        if self.correction == "remove_all":
            return np.zeros_like(plan.decisions)
        values, weights = plan.true["values"], plan.true["weights"]
        total = weights.sum(axis=1)
        if self.correction == "lowest_ratio":  # removing an item without weight frees nothing
            rank = np.divide(values, total, out=np.full_like(values, np.inf), where=total > 0)
        else:
            rank = values if self.correction == "lowest_value" else -total
        return kernels.remove_until_fitting(plan.decisions, rank, weights, plan.true["capacity"])

    def penalize(self, plan: Plan, corrected: np.ndarray) -> np.ndarray:
        each = self.penalty_share * plan.true["values"].clip(min=0) + self.penalty_fee
        return (each * (plan.decisions > corrected)).sum(axis=1)


@functools.lru_cache(maxsize=64)
def _pattern(rows: int, size: int) -> Formulation:
    return Formulation.from_matrix(np.ones((rows, size)), 0.0)
