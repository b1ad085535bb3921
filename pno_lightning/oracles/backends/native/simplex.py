"""The bounded primal and dual simplex methods, which minimise. Costs are scaled to about 1.

Both price by Devex weights, and use Harris's ratio test: of the candidates that are first within
the tolerance, the one with the largest pivot.
"""

import math

import numpy as np

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.memory import Floats, at, bits
from pno_lightning.oracles.backends.native.tableau import Tableau, gather, move, pivot

OPTIMAL, INFEASIBLE, UNBOUNDED, DOUBTFUL, OVER_BUDGET, CUT_OFF = range(6)

DUAL_TOLERANCE = 1e-11
SMALLEST_PIVOT = 1e-9
PLACE = 2**24 - 1  # a score's last bits hold its place, so that one maximum finds both


@inner_kernel
def blocking_row(t: Tableau, direction: float, count: int) -> tuple[int, float]:
    """The row that first stops the gathered column's variable, or -1, and after what distance."""
    reach = math.inf
    for k in range(count):
        slot, rate = t.first_row + t.rows[k], direction * t.column[k]
        room = t.high[slot] - t.value[slot] if rate > 0 else t.value[slot] - t.low[slot]
        t.spare[k] = max(room, 0.0)
        if abs(rate) > SMALLEST_PIVOT:
            reach = min(reach, (t.spare[k] + t.tolerance[0]) / abs(rate))
    row, distance, largest = -1, math.inf, SMALLEST_PIVOT
    for k in range(count if reach < math.inf else 0):
        size = abs(t.column[k])
        if (size > largest) & (t.spare[k] <= reach * size):
            row, distance, largest = t.rows[k], t.spare[k] / size, size
    return row, distance


@inner_kernel
def advance(t: Tableau, column: int, direction: float) -> int:
    """Move a nonbasic variable until a bound stops it.

    Returns UNBOUNDED if none does. Otherwise what reached its bound is now in that column.
    """
    count = gather(t, column)
    row, distance = blocking_row(t, direction, count)
    end = t.high[column] if direction > 0 else t.low[column]
    if abs(end - t.value[column]) <= distance:
        if abs(end) == math.inf:
            t.stuck[0] = column
            return UNBOUNDED
        move(t, column, end, count)
        return OPTIMAL
    move(t, column, t.value[column] + direction * distance, count)
    slot, rising = t.first_row + row, direction * t.entries[row * t.stride + column] > 0
    t.value[slot] = t.high[slot] if rising else t.low[slot]
    pivot(t, row, column, count)
    return OPTIMAL


@inner_kernel
def primal(t: Tableau, budget: int) -> int:
    """From a feasible basis to an optimal one."""
    while t.work[0] < budget:
        best = 0
        for j in range(t.width[0]):
            cost = t.reduced[j]
            rises = (cost < -DUAL_TOLERANCE) & (t.value[j] < t.high[j])
            falls = (cost > DUAL_TOLERANCE) & (t.value[j] > t.low[j])
            best = max(best, (bits(cost * cost / t.weight[j]) | PLACE) - j if rises | falls else 0)
        if best == 0:
            return OPTIMAL
        column = PLACE - (best & PLACE)
        if advance(t, column, 1.0 if t.reduced[column] < 0 else -1.0) == UNBOUNDED:
            return UNBOUNDED
    return OVER_BUDGET


@inner_kernel
def violated_row(t: Tableau) -> int:
    """The row that is furthest outside its bounds, or -1."""
    best, tolerance = 0, t.tolerance[0]
    for row in range(t.height[0]):
        slot = t.first_row + row
        excess = max(t.low[slot] - t.value[slot], t.value[slot] - t.high[slot])
        score = (bits(excess * excess / t.weight[slot]) | PLACE) - row
        best = max(best, score if excess > tolerance else 0)
    return PLACE - (best & PLACE) if best else -1


@inner_kernel
def dual(t: Tableau, cutoff: float, budget: int) -> int:
    """From reduced costs of the right signs to a feasible basis, or until it costs `cutoff`."""
    while t.work[0] < budget:
        row = violated_row(t)
        if row < 0:
            return OPTIMAL
        entries, slot = at(t.entries, row * t.stride), t.first_row + row
        sign = 1.0 if t.value[slot] < t.low[slot] else -1.0
        target = t.low[slot] if sign > 0 else t.high[slot]
        found = np.int64(0)  # a plain 0 would have its callees compiled twice
        for j in range(t.width[0]):
            rate = sign * entries[j]
            t.columns[found] = j
            found += ((rate > 0) & (t.value[j] < t.high[j])) | (
                (rate < 0) & (t.value[j] > t.low[j])
            )
        for k in range(found):
            j = t.columns[k]
            t.spare[k] = max(t.reduced[j] / (sign * entries[j]), 0.0)
        # A variable that reaches its other bound first is moved there, and the next one tried.
        while True:
            missing = sign * (target - t.value[slot])
            k = _entering(t, entries, found)
            t.work[0] += t.width[0] + 6 * found
            if k < 0:
                t.stuck[0] = row
                return INFEASIBLE if _out_of_reach(t, entries, found, missing) else DOUBTFUL
            column = t.columns[k]
            rate, count = sign * entries[column], gather(t, column)
            end = t.high[column] if rate > 0 else t.low[column]
            passes = rate * (end - t.value[column]) < missing - t.tolerance[0]
            if t.spare[k] == 0:
                t.reduced[column] = 0.0
            move(t, column, end if passes else t.value[column] + missing / rate, count)
            if t.objective[0] >= cutoff:
                return CUT_OFF
            if not passes:
                break
            found -= 1
            t.columns[k], t.spare[k] = t.columns[found], t.spare[found]
        t.value[slot] = target
        pivot(t, row, column, count)
    return OVER_BUDGET


@inner_kernel
def _entering(t: Tableau, entries: Floats, found: int) -> int:
    """Which of the listed columns enters, given their ratios in `spare`, or -1."""
    reach = math.inf
    for k in range(found):
        size = abs(entries[t.columns[k]])
        if (t.spare[k] < reach) & (size > SMALLEST_PIVOT):
            reach = min(reach, t.spare[k] + DUAL_TOLERANCE / size)
    best, largest = -1, SMALLEST_PIVOT
    for k in range(found):
        if t.spare[k] <= reach and abs(entries[t.columns[k]]) > largest:
            best, largest = k, abs(entries[t.columns[k]])
    return best


@inner_kernel
def _out_of_reach(t: Tableau, entries: Floats, found: int, missing: float) -> bool:
    """Whether neither rounding nor the entries too small to pivot on can explain a shortfall."""
    missing -= 100 * t.tolerance[0]
    for k in range(found):
        j = t.columns[k]
        missing -= abs(entries[j]) * min(t.high[j] - t.low[j], 1e16 * t.tolerance[0])
    return missing > 0
