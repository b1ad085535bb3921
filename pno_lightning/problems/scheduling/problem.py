"""Running tasks on machines when electricity is cheap (CSPLib problem 59)."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError, require_positive
from pno_lightning.problems.arguments import each, entries_of
from pno_lightning.problems.parameters import Parameters, to_array
from pno_lightning.problems.parametric import ParametricProblem
from pno_lightning.problems.scheduling.search import Shop, cheapest_schedule

MOST_ENTRIES = 10**7


class Start(NamedTuple):
    task: int
    machine: int
    slot: int


class EnergyScheduling(ParametricProblem):
    """Give each task a machine and a start, at the least cost under the slots' `prices`.

    A task runs without a break inside its window, and a machine's tasks use at most its capacity
    in every slot. A decision has a 0 or 1 for each of `starts`, and `schedule` reads it.

    Args:
        durations: Each task's length in slots.
        power: What each task draws while it runs. A slot costs price × power × `slot_hours`.
        usage: What each task uses of a machine: a number, or one for each resource.
        capacities: What each machine has, in the same way.
        earliest: The first slot in which each task may run.
        latest: The slot by whose beginning each must have ended; by default the day's end.
        slots: How many slots, and so prices, there are.
        slot_hours: A slot's length.

    Example:
        >>> import pno_lightning as pno
        >>> problem = EnergyScheduling([2, 1], power=[1, 5], usage=1, capacities=[1], slots=3)
        >>> problem.schedule(pno.Oracle(problem).solve(prices=[[3, 2, 1]])[0])
        [Start(task=0, machine=0, slot=0), Start(task=1, machine=0, slot=2)]
    """

    def __init__(
        self,
        durations: list[int],
        power: float | list[float],
        usage: float | list[float] | list[list[float]],
        capacities: list[float] | list[list[float]],
        earliest: int | list[int] = 0,
        latest: int | list[int] | None = None,
        slots: int = 48,
        slot_hours: float = 0.5,
    ) -> None:
        require_positive(slots=slots, slot_hours=slot_hours, tasks=np.size(durations))
        tasks, self.slots = np.size(durations), slots
        times = {"durations": durations, "earliest": earliest, "latest": latest}
        self.durations, first, end = (
            _slot_numbers(name, slots if given is None else given, tasks, slots)
            for name, given in times.items()
        )
        self.power, self.capacities = (
            each("power", power, tasks),
            _amounts("capacities", capacities),
        )
        self.usage = _amounts("usage", usage if np.ndim(usage) else [usage] * tasks)
        machines, resources = self.capacities.shape
        if self.usage.shape != (tasks, resources):
            raise InputError(f"usage needs {resources} number(s) for each of the {tasks} tasks.")
        if machines * slots * resources * self.durations.sum() > MOST_ENTRIES:
            raise InputError(f"the model would have over {MOST_ENTRIES:,} entries. Use less.")
        clock = np.arange(slots)
        in_window = (clock >= first[:, None]) & (clock + self.durations[:, None] <= end[:, None])
        has_room: Any = (self.usage[:, None] <= self.capacities).all(axis=2)
        possible = has_room[:, :, None] & in_window[:, None]
        faults = {
            "has a duration of 0": self.durations == 0,
            "uses more than any machine's capacity": ~has_room.any(axis=1),
            "lasts longer than its window, from earliest to latest": ~in_window.any(axis=1),
        }
        for fault, found in faults.items():
            if found.any():
                raise InputError(f"task {found.argmax()} (counting from 0) {fault}.")
        self.starts = np.argwhere(possible)  # task, machine, slot
        task, machine, start = self.starts.T
        count, lengths = len(task), self.durations[task]
        choice = np.arange(count).repeat(lengths)  # for each slot in which a start runs
        slot = start[choice] + np.arange(len(choice)) - (lengths.cumsum() - lengths)[choice]
        place = machine[choice] * slots + slot, choice
        loads = [
            sparse.coo_array((used[task[choice]], place), (machines * slots, count))
            for used in self.usage.T
        ]
        once = sparse.coo_array((np.ones(count), (task, range(count))))
        energy = self.power[task[choice]] * slot_hours
        super().__init__(
            entries_of(sparse.vstack([once, *loads], "csr")),
            [1.0] * tasks + self.capacities.T.repeat(slots).tolist(),
            sense="min",
            relations=["="] * tasks + ["<="] * (resources * machines * slots),
            upper=1.0,
            integer=True,
            parameters={"prices": {"shape": [slots], "objective": [choice, slot, energy]}},
            variables={
                "start": {"places": range(count), "items": self.starts.astype(str).tolist()}
            },
        )

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        if not mask.all():
            return np.full_like(gains, np.nan)
        (task, machine, slot), tasks = self.starts.T, len(self.durations)
        costs = np.full((len(gains), tasks, self.slots + 1), np.inf)
        costs[:, task, slot] = -gains
        if (costs[:, task, slot] != -gains).any():  # no price favours a machine, but a caller may
            return np.full_like(gains, np.nan)
        places = np.zeros((len(self.capacities), self.slots, tasks), np.int64)
        places[machine, slot, task] = np.arange(len(task))
        order = np.argsort(-self.usage[:, 0], kind="stable")
        shop = Shop(self.durations[order], self.usage[order], self.capacities * (1 + 1e-13))
        costs = np.ascontiguousarray(costs[:, order])
        excess = np.sort(costs - costs.min(axis=2, keepdims=True))
        decisions, best = np.zeros_like(gains), np.zeros((2, tasks), np.int64)
        for decision, dearer, starts in zip(decisions, excess, costs.argsort(), strict=True):
            if cheapest_schedule(shop, dearer, starts, best):
                decision[places[*best, order]] = 1.0
            else:
                decision[:] = np.nan
        return decisions

    def schedule(self, decision: np.ndarray) -> list[Start]:
        """One decision as each task's machine and first slot."""
        chosen = each("the decision", decision, len(self.starts)) > 0.5
        return [Start(*start) for start in self.starts[chosen].tolist()]


def _slot_numbers(name: str, given: object, tasks: int, slots: int) -> np.ndarray:
    numbers = each(name, given, tasks)
    if not np.isin(numbers, range(slots + 1)).all():
        raise InputError(f"{name} must be whole numbers of slots, from 0 to {slots}.")
    return numbers.astype(np.int64)


def _amounts(name: str, given: object) -> np.ndarray:
    """`[tasks or machines, resources]`."""
    amounts = to_array(name, given)
    if amounts.ndim not in (1, 2) or not amounts.size or not (amounts >= 0).all():
        raise InputError(f"{name} must be a list of numbers, or of lists, none of them negative.")
    return amounts.reshape(len(amounts), -1)
