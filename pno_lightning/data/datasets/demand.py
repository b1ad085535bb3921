"""Real demand, which is predicted, planned for, and then met at a price."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from pno_lightning.data.base import ProblemData
from pno_lightning.data.datasets.demand_files import HOURS, PRODUCTS, load_pjm, load_yaz
from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError, require_not_negative, require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import ParametricProblem, Problem

TEST_SHARE = 0.2


class DailyDemand(ProblemData):
    """A sample is a day. The last fifth of the days is for testing.

    Args:
        val_share: The share of the other days, the latest of them, that chooses the epoch.
    """

    predicts = "demand"

    def __init__(self, val_share: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= val_share < 1:
            raise InputError(f"val_share must be at least 0 and below 1, not {val_share}.")
        self.val_share = val_share

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        return type(self).__name__, {"val_share": self.val_share}

    def time_order(self, split: str) -> torch.Tensor:
        return torch.arange(len(self.samples(split)))

    def in_time_order(
        self, problem: Problem, features: np.ndarray, demand: np.ndarray
    ) -> tuple[Task, dict[str, Samples]]:
        seen = round((1 - TEST_SHARE) * len(demand))
        trained = round((1 - self.val_share) * seen)
        days = {"train": slice(trained), "val": slice(trained, seen), "test": slice(seen, None)}
        if trained == seen:
            del days["val"]
        task = Task(problem, [features.shape[1]], pairing="shared", predicts=self.predicts)
        rows, labels = torch.tensor(features).float()[:, None], torch.tensor(demand)
        return task, {split: Samples(rows[own], labels[own]) for split, own in days.items()}


class YAZNewsvendor(DailyDemand):
    """Order a restaurant's seven main ingredients for a day, from its calendar and weather.

    The 765 days are those of the restaurant YAZ in Stuttgart, as the ddop package publishes them.
    Orders are whole units and share one store, and the parameter `demand` is predicted.

    Args:
        capacity: The most units that can be ordered in all.
        shortage_costs: The cost of each unit that is missing, for each product.
        surplus_costs: The cost of each unit that is left over.

    Example:
        >>> list(YAZNewsvendor(capacity=150).problem.variables)
        ['order', 'shortage', 'surplus']
    """

    def __init__(
        self,
        capacity: float = 170.0,
        shortage_costs: tuple[float, ...] = (9, 9, 9, 5, 5, 7, 11),
        surplus_costs: tuple[float, ...] = (2, 2, 2, 1, 1, 1.5, 3),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_positive(capacity=capacity)
        for name, costs in {"shortage": shortage_costs, "surplus": surplus_costs}.items():
            if np.shape(costs) != (len(PRODUCTS),) or not np.min(costs) > 0:
                raise InputError(f"{name}_costs needs a positive cost for each of {PRODUCTS}.")
        self.problem = _plan_and_meet(
            "order",
            PRODUCTS,
            np.ones((1, len(PRODUCTS))),
            capacity,
            [*shortage_costs, *surplus_costs],
            integer=np.repeat([True, False, False], len(PRODUCTS)).tolist(),
        )

    def load(self) -> tuple[Task, dict[str, Samples]]:
        return self.in_time_order(self.problem, *load_yaz())


class PJMGeneration(DailyDemand):
    """Schedule a day's hourly generation against the load, after Donti, Amos and Kolter (2017).

    An hour costs its shortage and surplus, plus half their square. The parameter `demand` is
    predicted from the day before's load, both days' temperatures and the calendar.

    Args:
        ramp: The most that the output can change from one hour to the next.
        shortage_cost: The cost of each unit by which an hour's output is below the load.
        surplus_cost: The cost of each unit by which it is above.

    Example:
        >>> PJMGeneration(ramp=0.2).problem.parameters["demand"].shape
        (24,)
    """

    def __init__(
        self,
        ramp: float = 0.4,
        shortage_cost: float = 50.0,
        surplus_cost: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_not_negative(ramp=ramp, shortage_cost=shortage_cost, surplus_cost=surplus_cost)
        rises = np.diff(np.eye(HOURS), axis=0)
        self.problem = _plan_and_meet(
            "output",
            list(map(str, range(HOURS))),
            np.vstack([rises, -rises]),
            ramp,
            [shortage_cost] * HOURS + [surplus_cost] * HOURS,
            quadratic=sparse.diags_array(np.repeat([0.0, 1.0, 1.0], HOURS)),
        )

    def load(self) -> tuple[Task, dict[str, Samples]]:
        return self.in_time_order(self.problem, *load_pjm())


def _plan_and_meet(
    plan: str, items: list[str], limits: np.ndarray, limit: float, costs: list[float], **more: Any
) -> ParametricProblem:
    """`plan + shortage − surplus = demand` and `limits · plan ≤ limit`, at the least cost."""
    count, cells = len(items), [[item] for item in items]
    each, places = np.eye(count), np.arange(3 * count).reshape(3, count).tolist()
    matrix = np.block([[each, each, -each], [limits, np.zeros((len(limits), 2 * count))]])
    demand = {"shape": [count], "items": cells, "rhs": [places[0], places[0], [1.0] * count]}
    return ParametricProblem(
        matrix.tolist(),
        [0.0] * count + [limit] * len(limits),
        sense="min",
        relations=["="] * count + ["<="] * len(limits),
        known=[0.0] * count + costs,
        parameters={"demand": demand | {"lower": 0.0}},
        variables={
            name: {"places": own, "items": cells}
            for name, own in zip([plan, "shortage", "surplus"], places, strict=True)
        },
        recourse=places[1] + places[2],
        **more,
    )
