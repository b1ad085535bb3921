"""The cheapest schedule, where most tasks can run at about their cheapest time.

Cost depends only on when a task starts, so the search is over starts, and machines are just a proof
that those starts fit. That spares it the many equal ways of sharing tasks out among machines. It
looks only at schedules within an allowance of every task's cheapest start, and widens that.
"""

from typing import NamedTuple

import numpy as np

from pno_lightning.jit import inner_kernel, kernel

MOST_STEPS = 20_000  # for each task; by then branch and bound is faster
WIDENING = 2.0


class Shop(NamedTuple):
    durations: np.ndarray  # [tasks]
    usage: np.ndarray  # [tasks, resources]
    capacities: np.ndarray  # [machines, resources]


class Plan(NamedTuple):
    start: np.ndarray  # [tasks]
    machine: np.ndarray  # [tasks]
    trial: np.ndarray  # machines, while packing
    order: np.ndarray  # of packing
    steps: np.ndarray  # one number: those that are left


@inner_kernel
def _fits(shop: Shop, plan: Plan, placed: int, machine: int) -> bool:
    """Whether the next task in the order fits beside the `placed` ones before it."""
    task = plan.order[placed]
    begin, end = plan.start[task], plan.start[task] + shop.durations[task]
    plan.steps[0] -= 1
    for k in range(placed + 1):  # a machine's load rises only where a task starts
        slot = plan.start[plan.order[k]]
        if begin <= slot < end and (k == placed or plan.trial[plan.order[k]] == machine):
            for resource in range(shop.usage.shape[1]):
                load = shop.usage[task, resource]
                for j in range(placed):
                    other = plan.order[j]
                    runs = 0 <= slot - plan.start[other] < shop.durations[other]
                    load += shop.usage[other, resource] * (runs & (plan.trial[other] == machine))
                if load > shop.capacities[machine, resource]:
                    return False
    return True


@inner_kernel
def _has_room(shop: Shop, plan: Plan, newest: int) -> bool:
    """Whether the tasks up to `newest` fit on some machines, which `plan.machine` then names."""
    machines = len(shop.capacities)
    for task in range(newest + 1):
        plan.order[task], plan.trial[task] = task, plan.machine[task]
    for machine in range(machines):
        if _fits(shop, plan, newest, machine):
            plan.machine[newest] = machine
            return True
    # Pack afresh, from the most crowded slot of the newest task, where failure shows soonest.
    peak, most = 0, -1.0
    for slot in range(plan.start[newest], plan.start[newest] + shop.durations[newest]):
        load = 0.0
        for task in range(newest + 1):
            load += shop.usage[task, 0] * (0 <= slot - plan.start[task] < shop.durations[task])
        if load > most:
            peak, most = slot, load
    for task in range(newest + 1):
        place = task
        while place and _comes_before(shop, plan, peak, task, plan.order[place - 1]):
            plan.order[place] = plan.order[place - 1]
            place -= 1
        plan.order[place], plan.trial[task] = task, -1
    placed = 0
    while 0 <= placed <= newest and plan.steps[0] > 0:
        task = plan.order[placed]
        plan.trial[task] += 1
        if plan.trial[task] == machines:
            plan.trial[task], placed = -1, placed - 1
        elif _fits(shop, plan, placed, plan.trial[task]):
            placed += 1
    for task in range(newest + 1 if placed > newest else 0):
        plan.machine[task] = plan.trial[task]
    return placed > newest


@inner_kernel
def _comes_before(shop: Shop, plan: Plan, peak: int, one: int, other: int) -> bool:
    """The nearer to the peak first, and then the larger."""
    far = max(plan.start[one] - peak, peak + 1 - plan.start[one] - shop.durations[one], 0)
    rival = max(plan.start[other] - peak, peak + 1 - plan.start[other] - shop.durations[other], 0)
    return far < rival or (far == rival and shop.usage[one, 0] > shop.usage[other, 0])


@kernel
def cheapest_schedule(shop: Shop, excess: np.ndarray, starts: np.ndarray, best: np.ndarray) -> bool:
    """Fill `best` with each task's machine and start. False if the search is too long or fails.

    Args:
        shop: The tasks, those that are dearest to move first.
        excess: `[tasks, slots + 1]`: each start's cost above the cheapest, ascending to inf.
        starts: The slots of those starts.
        best: `[2, tasks]`.
    """
    tasks = len(excess)
    numbers = np.zeros((6, tasks), np.int64)
    plan = Plan(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4])
    option, spent, found, cutoff = numbers[5], np.zeros(tasks), False, 0.0
    plan.steps[0] = MOST_STEPS * tasks
    while not found and cutoff < np.inf:
        depth, beyond, option[0] = 0, np.inf, -1
        while depth >= 0:
            if plan.steps[0] <= 0:
                return False
            option[depth] += 1
            total = spent[depth] + excess[depth, option[depth]]
            if total > cutoff or (found and total == cutoff):
                beyond, depth = min(beyond, total), depth - 1
                continue
            plan.start[depth] = starts[depth, option[depth]]
            if not _has_room(shop, plan, depth):
                continue
            if depth + 1 < tasks:
                depth += 1
                option[depth], spent[depth] = -1, total
                continue
            cutoff, found = total, True
            for task in range(tasks):
                best[0, task], best[1, task] = plan.machine[task], plan.start[task]
        cutoff = max(WIDENING * cutoff, beyond)
    return found
