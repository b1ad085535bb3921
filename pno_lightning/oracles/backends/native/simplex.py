"""The bounded primal and dual simplex methods, which minimise. Costs are scaled to about 1.

Both price by Devex weights, and use Harris's ratio test: of the candidates that are first within
the tolerance, the one with the largest pivot.
"""

import math

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.memory import Floats, at, bits
from pno_lightning.oracles.backends.native.tableau import Tableau, gather, move, pivot

OPTIMAL, INFEASIBLE, UNBOUNDED, DOUBTFUL, OVER_BUDGET, CUT_OFF = range(6)

DUAL_TOLERANCE = 1e-11
SMALLEST_PIVOT = 1e-9
ROUNDED = 100  # tolerances: a shortfall that nothing can mend is, up to here, only rounding
PLACE = 2**24 - 1  # a score's last bits hold its place, so that one maximum finds both


@inner_kernel
def blocking_row(t: Tableau, direction: float, count: int) -> tuple[int, float]:
    """The row that first stops the gathered column's variable, or -1, and after what distance."""
    reach, tolerance = math.inf, t.tolerance[0]
    for k in range(count):
        slot, rate = t.first_row + t.rows[k], direction * t.column[k]
        inverse = 1 / rate
        ratio = max(
            (t.high[slot] - t.value[slot]) * inverse, (t.low[slot] - t.value[slot]) * inverse
        )
        t.spare[k] = max(ratio, 0.0) if abs(rate) > SMALLEST_PIVOT else math.inf
        reach = min(reach, t.spare[k] + tolerance * abs(inverse))
    if reach == math.inf:
        return -1, reach
    best = 0
    for k in range(count):
        best = max(best, ((bits(abs(t.column[k])) | PLACE) - k) * (t.spare[k] <= reach))
    k = PLACE - (best & PLACE)
    return t.rows[k], t.spare[k]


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
        for j in range(t.width[0]):
            rate = sign * entries[j]
            helps = ((rate > 0) & (t.value[j] < t.high[j])) | ((rate < 0) & (t.value[j] > t.low[j]))
            inverse, usable = 1 / rate, helps & (abs(rate) > SMALLEST_PIVOT)
            ratio = abs(max(t.reduced[j] * inverse, 0.0))
            t.ratio[j] = ratio if usable else math.inf
            t.spare[j] = ratio + DUAL_TOLERANCE * abs(inverse) if usable else math.inf
        # A variable that reaches its other bound first is moved there, and the next one tried.
        count = 0
        while True:
            missing, column = sign * (target - t.value[slot]), _entering(t, entries)
            t.work[0] += t.width[0]
            if column < 0 and missing <= ROUNDED * t.tolerance[0]:
                break
            if column < 0:
                t.stuck[0] = row
                return INFEASIBLE if _out_of_reach(t, entries, sign, missing) else DOUBTFUL
            rate, count = sign * entries[column], gather(t, column)
            end = t.high[column] if rate > 0 else t.low[column]
            passes = rate * (end - t.value[column]) < missing - t.tolerance[0]
            if t.ratio[column] == 0:
                t.reduced[column] = 0.0
            move(t, column, end if passes else t.value[column] + missing / rate, count)
            if t.objective[0] >= cutoff:
                return CUT_OFF
            if not passes:
                break
            t.ratio[column] = t.spare[column] = math.inf
        t.value[slot] = target
        if column >= 0:
            pivot(t, row, column, count)
    return OVER_BUDGET


@inner_kernel
def _entering(t: Tableau, entries: Floats) -> int:
    """The column that enters or -1, given each one's `ratio`, and in `spare` its utmost."""
    reach, best = bits(math.inf), 0
    for j in range(t.width[0]):
        reach = min(reach, bits(t.spare[j]))
    for j in range(t.width[0] if reach < bits(math.inf) else 0):
        score = (bits(abs(entries[j])) | PLACE) - j
        best = max(best, score if bits(t.ratio[j]) <= reach else 0)
    return PLACE - (best & PLACE) if best else -1


@inner_kernel
def _out_of_reach(t: Tableau, entries: Floats, sign: float, missing: float) -> bool:
    """Whether neither rounding nor the entries too small to pivot on can explain a shortfall."""
    missing -= ROUNDED * t.tolerance[0]
    for j in range(t.width[0]):
        if entries[j] != 0:
            room = t.high[j] - t.value[j] if sign * entries[j] > 0 else t.value[j] - t.low[j]
            missing -= abs(entries[j]) * min(room, 1e16 * t.tolerance[0])
    return missing > 0
