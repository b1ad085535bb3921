"""Buying and selling electricity with a battery."""

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError, require_not_negative, require_positive
from pno_lightning.problems.arguments import entries_of
from pno_lightning.problems.parametric import ParametricProblem

MOST_PERIODS = 100_000


class Battery(ParametricProblem):
    """Buy and sell energy with a battery, for the most profit at each period's `prices`.

    It maximises `prices·(discharge − charge)`, less any penalties. Amounts are energy a period. The
    `state` after a period is the one before it, plus `efficiency` times `charge`, less `discharge`.
    The defaults are the battery of Donti, Amos and Kolter (2017), without its penalties.

    Args:
        periods: How many prices there are.
        capacity: The most that the battery holds.
        max_charge: The most that it buys in a period.
        max_discharge: The most that it sells.
        efficiency: The share of what is bought that is stored.
        start: The share of the capacity that is stored at first. A sample may give its own, as a
            table does with `known={"start": column}`.
        end: The least share that must be left at the end.
        state_penalty: The price of the squared distance of each state from half full.
        flow_penalty: The price of the square of each charge and discharge.
        one_way: Forbid charging and discharging in the same period, which otherwise pays at a
            negative price. This takes a 0/1 variable for each period, and so solves more slowly.

    Example:
        >>> import pno_lightning as pno
        >>> problem = Battery(2, max_discharge=1, efficiency=1, start=0)
        >>> problem.by_name(pno.Oracle(problem).solve(prices=[[1, 3]]))["state"].tolist()
        [[0.5, 0.0]]
    """

    def __init__(
        self,
        periods: int = 24,
        capacity: float = 1.0,
        max_charge: float = 0.5,
        max_discharge: float = 0.2,
        efficiency: float = 0.9,
        start: float = 0.5,
        end: float = 0.0,
        state_penalty: float = 0.0,
        flow_penalty: float = 0.0,
        one_way: bool = False,
    ) -> None:
        require_positive(periods=periods, capacity=capacity, efficiency=efficiency)
        require_positive(max_charge=max_charge, max_discharge=max_discharge)
        require_not_negative(state_penalty=state_penalty, flow_penalty=flow_penalty)
        for name, share in {"efficiency": efficiency, "start": start, "end": end}.items():
            if not 0 <= share <= 1:
                raise InputError(f"{name} is a share, from 0 to 1, and can't be {share}.")
        if periods > MOST_PERIODS:
            raise InputError(f"periods can be {MOST_PERIODS:,} at most, not {periods:,}.")
        if (end - start) * capacity > periods * max_charge * efficiency:
            raise InputError(f"the battery can't charge from start to end in {periods} periods.")
        same, before = sparse.eye_array(periods), sparse.eye_array(periods, k=-1)
        rows = [[-efficiency * same, same, same - before]]
        names, limits = ["charge", "discharge", "state"], [max_charge, max_discharge, capacity]
        relations, rhs = ["="], [0.0]
        if one_way:
            rows = [
                [*rows[0], None],
                [same, None, None, -max_charge * same],
                [None, same, None, max_discharge * same],
            ]
            names, limits = [*names, "is_charging"], [*limits, 1.0]
            relations, rhs = ["=", "<=", "<="], [0.0, 0.0, max_discharge]

        def for_each_variable(**numbers: float) -> np.ndarray:
            return np.repeat([numbers.get(name, 0.0) for name in names], periods)

        places = np.arange(len(names) * periods).reshape(-1, periods).tolist()
        charge, discharge, state = places[:3]
        lower = for_each_variable()
        lower[state[-1]] = end * capacity
        squares = for_each_variable(
            charge=flow_penalty, discharge=flow_penalty, state=state_penalty
        )
        prices = [charge + discharge, charge + charge, [-1.0] * periods + [1.0] * periods]
        stored = {
            "shape": [],
            "value": start,
            "lower": 0,
            "upper": 1,
            "rhs": [[0], [0], [capacity]],
        }
        super().__init__(
            entries_of(sparse.block_array(rows, format="csr")),
            np.repeat(rhs, periods).tolist(),
            sense="max",
            relations=np.repeat(relations, periods).tolist(),
            lower=lower.tolist(),
            upper=np.repeat(limits, periods).tolist(),
            integer=(for_each_variable(is_charging=1) > 0).tolist(),
            known=for_each_variable(state=state_penalty * capacity).tolist(),
            constant=-state_penalty * periods * capacity**2 / 4,
            quadratic=entries_of(sparse.diags_array(-2.0 * squares, format="csr")),
            parameters={"prices": {"shape": [periods], "objective": prices}, "start": stored},
            variables={name: {"places": own} for name, own in zip(names, places, strict=True)},
        )
