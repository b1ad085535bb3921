"""Linear programs: each starts from the basis that the last one ended in.

The answer must owe nothing to that. So ties go to a fixed second objective, the vertex is worked
out afresh, and a sample on which rounding could tip either is solved again from the slack basis.
"""

import math

import numpy as np

from pno_lightning.jit import inner_kernel, outer_kernel
from pno_lightning.oracles.backends.native import certificates
from pno_lightning.oracles.backends.native.memory import NOWHERE, Floats, at, fill
from pno_lightning.oracles.backends.native.model import Batch, Model, claim, load, model_in, store
from pno_lightning.oracles.backends.native.simplex import (
    DOUBTFUL,
    INFEASIBLE,
    OPTIMAL,
    OVER_BUDGET,
    SMALLEST_PIVOT,
    UNBOUNDED,
    dual,
    primal,
    violated_row,
)
from pno_lightning.oracles.backends.native.tableau import (
    Tableau,
    evaluate,
    gather,
    pivot,
    price,
    tableau_in,
)
from pno_lightning.oracles.backends.native.vertex import MARGIN, TIGHT, polish

TOLERANCE = 1e-10  # in units of the usual bound
FAR = 1e6  # in the same units: a bound that would swamp the other values
TIE = 1e-10  # a scaled reduced cost below this is none
# Ways to start: primal from the last basis; dual from it, with bounds flipped; or from the slacks.
PRIMAL, FLIPPED, COLD = range(3)
PAUSE = 10**8  # the work after which a kernel returns, so that Python sees Ctrl-C

# Rows, columns, the model's span, and the tableau's offset, stride and span.
Layout = tuple[int, int, int, int, int, int]


@outer_kernel
def solve_linear(
    memory: np.ndarray, pattern: np.ndarray, layout: Layout, batch: Batch, budget: int
) -> bool:
    """Solve the samples that no other thread claims. Returns whether that is done, or paused."""
    m = model_in(at(memory, 0), at(pattern, 0), layout[0], layout[1], layout[2])
    t, work = tableau_in(at(memory, layout[3]), layout[4], layout[5]), 0
    while work < PAUSE:
        sample = claim(batch)
        if sample < 0:
            return True
        moved = load(m, batch, sample, work == 0)
        (start, steady), spent = _choose_start(m), 0
        if start == COLD or len(batch.basis):  # a degenerate vertex has several bases and duals
            m.warm[0] = 0
        # Warm, then with that basis factorised afresh; then both again from the slack basis.
        for attempt in range(0 if m.warm[0] else 2, 4):
            if attempt == 2:
                m.warm[0] = 0
            elif attempt % 2 and m.warm[0]:
                _factorize(m, t)
            status, clear = optimize(m, t, moved or attempt > 0, start == FLIPPED, budget), True
            if status == OPTIMAL:
                clear = _break_ties(m, t, budget)
                read_point(m, t)
                clear &= polish(m)
                if not (certificates.is_feasible(m) and certificates.is_optimal(m, m.cost, m.cost)):
                    status = DOUBTFUL
            spent += t.work[0] + m.span
            if (clear and status < DOUBTFUL) or (attempt == 2 and status != DOUBTFUL):
                break
        m.usual_work[start] += (spent - m.usual_work[start]) * (0.2 if steady else 1.0)
        m.warm[0] &= status < DOUBTFUL
        batch.status[sample] = status
        work += store(m, batch, sample, spent)
        for row in range(m.rows if len(batch.basis) else 0):
            batch.basis[sample, row] = t.variable[t.first_row + row]
    return False


@inner_kernel
def _choose_start(m: Model) -> tuple[int, bool]:
    """The way that took least work lately, and whether it is that: the others get rarer tries."""
    m.solved[0] += 1
    best = 0
    for start in range(3):
        if m.solved[0] - start in (4, 16, 64) or m.solved[0] % 512 == 256 + start:
            return start, False
        if 0 < m.usual_work[start] < m.usual_work[best]:
            best = start
    return best, True


@inner_kernel
def optimize(m: Model, t: Tableau, moved: bool, flipping: bool, budget: int) -> int:
    """Bring the tableau to the loaded sample's optimum, or prove that there is none."""
    t.work[0], t.objective[0] = 0, 0.0
    cold = not m.warm[0]
    if cold or moved:
        for j in range(m.columns):
            if m.lower[j] > m.upper[j]:
                m.warm[0] = 0
                return INFEASIBLE if m.lower[j] - m.upper[j] > 1e-8 * abs(m.lower[j]) else DOUBTFUL
        if cold:
            _start_from_slacks(m, t)
        _take_bounds(m, t)
    fill(t.weight, 1.0, t.span)
    price(t, m.cost)
    if cold or flipping or violated_row(t) >= 0:
        _make_dual_feasible(m, t)
        status = dual(t, math.inf, budget)
        if status != OPTIMAL:
            return status if status == OVER_BUDGET else _prove_infeasible(m, t)
        evaluate(t)
        fill(t.weight, 1.0, t.span)
        price(t, m.cost)
    status = primal(t, budget)
    if status == UNBOUNDED:
        return _prove_unbounded(m, t)
    _read_duals(m, t, t.reduced, 1.0)
    return status


@inner_kernel
def read_point(m: Model, t: Tableau) -> None:
    for j in range(m.columns):
        m.x[t.variable[j]] = t.value[j]
    for slot in range(t.first_row, t.first_row + t.height[0]):
        m.x[t.variable[slot]] = t.value[slot]


@inner_kernel
def _read_duals(m: Model, t: Tableau, row: Floats, sign: float) -> None:
    fill(m.y, 0.0, m.rows)
    for j in range(m.columns):
        if t.variable[j] >= m.columns:
            m.y[t.variable[j] - m.columns] = sign * row[j]


@inner_kernel
def _start_from_slacks(m: Model, t: Tableau) -> None:
    t.height[0], t.width[0], m.warm[0] = m.rows, m.columns, 1
    fill(t.reduced, 0.0, (m.rows + 1) * t.stride)
    t.work[0] += m.rows * t.stride // 4
    for e in range(m.start[m.columns]):
        t.entries[m.row_of[e] * t.stride + m.column_of[e]] += m.entry[e]
    for j in range(m.columns):
        t.variable[j], t.value[j], t.low[j] = j, 0.0, 0.0
    for row in range(m.rows):
        t.variable[t.first_row + row] = m.columns + row
    if m.tie_break[0] == 0:  # between 1 and 2, with no simple relation among them
        for v in range(m.columns + m.rows):
            m.tie_break[v] = 1 + 1000 * math.sqrt(v + math.pi) % 1


@inner_kernel
def _factorize(m: Model, t: Tableau) -> None:
    """Build the tableau of the present basis anew, which sheds the rounding of past pivots."""
    read_point(m, t)
    is_basic = m.spare
    fill(is_basic, 0.0, m.span)
    for row in range(m.rows):
        is_basic[t.variable[t.first_row + row]] = 1.0
    _start_from_slacks(m, t)
    for column in range(m.columns):
        if is_basic[column]:
            count, best, largest = gather(t, column), NOWHERE, SMALLEST_PIVOT
            for k in range(count):
                if abs(t.column[k]) > largest and not is_basic[t.variable[t.first_row + t.rows[k]]]:
                    best, largest = t.rows[k], abs(t.column[k])
            if best >= 0:
                pivot(t, best, column, count)
    for j in range(m.columns):
        t.value[j], t.low[j] = m.x[t.variable[j]], m.floor[t.variable[j]]
        if t.value[j] - t.low[j] <= TIGHT * m.value_unit[0]:
            t.value[j] = t.low[j]


@inner_kernel
def _take_bounds(m: Model, t: Tableau) -> None:
    """Nonbasic variables stay on their side. One with no bound within reach is nearest to 0."""
    t.tolerance[0], far = TOLERANCE * m.value_unit[0], FAR * m.value_unit[0]
    for j in range(m.columns):
        low, high = m.floor[t.variable[j]], m.ceiling[t.variable[j]]
        if abs(high) < far and (t.value[j] > t.low[j] or abs(low) >= far):
            t.value[j] = high
        elif abs(low) < far:
            t.value[j] = low
        else:
            t.value[j] = min(max(0.0, low), high)
        t.low[j], t.high[j] = low, high
    for slot in range(t.first_row, t.first_row + m.rows):
        t.low[slot], t.high[slot] = m.floor[t.variable[slot]], m.ceiling[t.variable[slot]]
    evaluate(t)


@inner_kernel
def _make_dual_feasible(m: Model, t: Tableau) -> None:
    """Send each variable to the bound that its cost favours, or else pretend another cost.

    All costs are also nudged apart, since ties stall the dual method.
    """
    flipped = False
    for j in range(m.columns):
        cost, nudge = t.reduced[j], 1e-7 * m.tie_break[t.variable[j]]
        favoured = t.low[j] if cost > 0 else t.high[j]
        if cost != 0 and favoured != t.value[j]:
            if abs(favoured) < FAR * m.value_unit[0]:
                t.value[j], flipped = favoured, True
            else:
                cost = 0.0
        side = 1.0 if t.value[j] == t.low[j] else -1.0 if t.value[j] == t.high[j] else 0.0
        t.reduced[j] = cost + side * nudge
    if flipped:
        evaluate(t)


@inner_kernel
def _break_ties(m: Model, t: Tableau, budget: int) -> bool:
    """Among the optima, go to the one nearest the bounds. Returns whether that one is clear."""
    tied, clear = False, True
    for j in range(m.columns):
        size, movable = abs(t.reduced[j]), t.low[j] < t.high[j]
        tied |= movable & (size <= TIE)
        clear &= (size < TIE / MARGIN) | (size > TIE * MARGIN) | (not movable)
    if not tied:
        return clear
    for j in range(m.columns):
        if abs(t.reduced[j]) > TIE:
            t.low[j] = t.high[j] = t.value[j]
    far = FAR * m.value_unit[0]
    for v in range(m.columns + m.rows):
        side = 1.0 if m.lower[v] > -far else -1.0 if m.upper[v] < far else 0.0
        m.spare[v] = side * m.tie_break[v] * (1.0 if v < m.columns else 1e-3)
    price(t, m.spare)
    clear &= primal(t, budget) == OPTIMAL
    for j in range(m.columns):
        clear &= (abs(t.reduced[j]) > TIE * MARGIN) | (t.low[j] == t.high[j])
        t.low[j], t.high[j] = m.floor[t.variable[j]], m.ceiling[t.variable[j]]
    return clear


@inner_kernel
def _prove_infeasible(m: Model, t: Tableau) -> int:
    slot = t.first_row + t.stuck[0]
    sign = 1.0 if t.value[slot] < t.low[slot] else -1.0
    _read_duals(m, t, at(t.entries, t.stuck[0] * t.stride), -sign)
    if t.variable[slot] >= m.columns:
        m.y[t.variable[slot] - m.columns] = sign
    return INFEASIBLE if certificates.is_infeasible(m) else DOUBTFUL


@inner_kernel
def _prove_unbounded(m: Model, t: Tableau) -> int:
    read_point(m, t)
    for j in range(m.columns):
        m.x[j] = min(max(m.x[j], m.lower[j]), m.upper[j])
    polish(m)
    if not certificates.is_feasible(m):
        return DOUBTFUL
    column = t.stuck[0]
    direction = 1.0 if t.reduced[column] < 0 else -1.0
    fill(m.x, 0.0, m.columns)
    m.x[t.variable[column]] = direction
    for row in range(m.rows):
        m.x[t.variable[t.first_row + row]] = direction * t.entries[row * t.stride + column]
    return UNBOUNDED if certificates.is_ray(m) else DOUBTFUL
