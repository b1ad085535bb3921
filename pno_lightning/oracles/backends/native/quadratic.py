"""Convex quadratic programs, by Dantzig's simplex method on the optimality conditions.

It starts at a vertex, with a second tableau that has a multiplier for each variable. Of each pair
one is basic. A variable whose multiplier shows a gain moves until the multiplier is 0. Where
another variable reaches a bound first, that one's multiplier moves on in its place.
"""

import math

import numpy as np

from pno_lightning.jit import inner_kernel, outer_kernel
from pno_lightning.oracles.backends.native import certificates
from pno_lightning.oracles.backends.native.linear import PAUSE, Layout, optimize, read_point
from pno_lightning.oracles.backends.native.memory import NOWHERE, YES, Floats, at, copy, fill
from pno_lightning.oracles.backends.native.model import (
    Batch,
    Model,
    claim,
    load,
    model_in,
    store,
    usual_size,
)
from pno_lightning.oracles.backends.native.simplex import (
    DOUBTFUL,
    DUAL_TOLERANCE,
    OPTIMAL,
    OVER_BUDGET,
    UNBOUNDED,
    advance,
)
from pno_lightning.oracles.backends.native.tableau import (
    Tableau,
    add_multiple,
    dot,
    tableau_in,
)
from pno_lightning.oracles.backends.native.vertex import polish


@outer_kernel
def solve_quadratic(
    memory: np.ndarray,
    pattern: np.ndarray,
    layout: Layout,
    batch: Batch,
    budget: int,
    quadratic: np.ndarray,
    second: tuple[int, int, int, int],
) -> bool:
    """Solve the samples that no other thread claims. Returns whether that is done, or paused.

    `second` has the second tableau's offset, stride and span, and the offset of room for the scaled
    `quadratic`, two vectors and a row of the first tableau for each variable.
    """
    m = model_in(at(memory, 0), at(pattern, 0), layout[0], layout[1], layout[2])
    t, work = tableau_in(at(memory, layout[3]), layout[4], layout[5]), 0
    pairs, n = tableau_in(at(memory, second[0]), second[1], second[2]), m.columns
    curvature = at(memory, second[3])
    gradient, sizes = at(curvature, n * n), at(curvature, n * n + m.span)
    while work < PAUSE:
        sample = claim(batch)
        if sample < 0:
            return True
        moved = load(m, batch, sample, work == 0)
        m.warm[0] = 0
        status = optimize(m, t, moved, YES, budget)
        if status in (OPTIMAL, UNBOUNDED):  # a feasible vertex, either way
            _scale_objective(m, at(quadratic, 0), curvature)
            read_point(m, t)
            _gradient(m, curvature, gradient, sizes)
            _pair_up(m, t, pairs, curvature, gradient)
            status = _descend(m, pairs, budget)
            _read_solution(m, pairs)
            polish(m)
            _gradient(m, curvature, gradient, sizes)
            if not certificates.is_feasible(m):
                status = DOUBTFUL
            elif status == UNBOUNDED:
                status = _prove_unbounded(m, pairs, curvature, gradient, sizes)
            elif not certificates.is_optimal(m, gradient, sizes):
                status = DOUBTFUL
            t.work[0] += pairs.work[0]
        m.warm[0], batch.status[sample] = 0, status
        work += store(m, batch, sample, t.work[0] + 4 * n * n)
    return False


@inner_kernel
def _scale_objective(m: Model, quadratic: Floats, curvature: Floats) -> None:
    """To a curvature of about 1, so that multipliers are of the same size as values."""
    n = m.columns
    for j in range(n):
        m.spare[j] = quadratic[j * n + j] * m.scale[j] * m.scale[j]
    unit = usual_size(m.spare, n, m.cost_unit[0])
    for j in range(n):
        m.cost[j] *= m.cost_unit[0] / unit
        factor = m.scale[j] / unit
        for k in range(n):
            curvature[j * n + k] = quadratic[j * n + k] * factor * m.scale[k]
    m.cost_unit[0] = unit


@inner_kernel
def _gradient(m: Model, curvature: Floats, gradient: Floats, sizes: Floats) -> None:
    n = m.columns
    fill(gradient, 0.0, m.span)
    for j in range(n):
        gradient[j], sizes[j] = m.cost[j], abs(m.cost[j])
    for j in range(n):
        x = m.x[j]
        for k in range(n if x != 0 else 0):
            gradient[k] += curvature[j * n + k] * x
            sizes[k] += abs(curvature[j * n + k] * x)


@inner_kernel
def _pair_up(m: Model, t: Tableau, pairs: Tableau, curvature: Floats, gradient: Floats) -> None:
    """The tableau `[[Zᵀ·curvature·Z, −Tᵀ], [T, 0]]`, where `x = Z·nonbasic` and T is `t`'s.

    Variable v's multiplier is number v + `size`.
    """
    n, size = m.columns, m.columns + m.rows
    pairs.height[0], pairs.width[0], pairs.work[0] = size, size, 0
    pairs.tolerance[0] = t.tolerance[0]
    fill(pairs.reduced, 0.0, (size + 1) * pairs.stride)
    product = at(gradient, 2 * m.span)  # curvature·Z
    fill(product, 0.0, n * t.stride)
    for v in range(n):
        own, target = at(curvature, v * n), at(product, v * t.stride)
        for j in range(n):
            target[j] = own[t.variable[j]] if t.variable[j] < n else 0.0
        for row in range(m.rows):
            basic = t.variable[t.first_row + row]
            if basic < n and own[basic] != 0:
                add_multiple(target, at(t.entries, row * t.stride), own[basic], n)
    for j in range(n):
        v, target = t.variable[j], at(pairs.entries, j * pairs.stride)
        slope = gradient[v]
        if v < n:
            copy(at(product, v * t.stride), target, n)
        for row in range(m.rows):
            basic, entry = t.variable[t.first_row + row], t.entries[row * t.stride + j]
            pairs.entries[(n + row) * pairs.stride + j], target[n + row] = entry, -entry
            if basic < n and entry != 0:
                add_multiple(target, at(product, basic * t.stride), entry, n)
                slope += entry * gradient[basic]
        _place(pairs, j, v, t.value[j], t.low[j], t.high[j])
        _place(pairs, pairs.first_row + j, v + size, slope, -math.inf, math.inf)
    for row in range(m.rows):
        slot = t.first_row + row
        v = t.variable[slot]
        _place(pairs, pairs.first_row + n + row, v, t.value[slot], t.low[slot], t.high[slot])
        _place(pairs, n + row, v + size, 0.0, -math.inf, math.inf)


@inner_kernel
def _place(t: Tableau, slot: int, variable: int, value: float, low: float, high: float) -> None:
    t.variable[slot], t.value[slot], t.low[slot], t.high[slot] = variable, value, low, high


@inner_kernel
def _descend(m: Model, t: Tableau, budget: int) -> int:
    size = m.columns + m.rows
    slot_of = m.spare
    while t.work[0] < budget:
        for j in range(size):
            slot_of[t.variable[j]], slot_of[t.variable[t.first_row + j]] = j, t.first_row + j
        column, best = NOWHERE, 0.0
        for j in range(size):
            if t.variable[j] < size:
                slot = int(slot_of[t.variable[j] + size])
                slope = t.value[slot]
                room = t.high[j] - t.value[j] if slope < 0 else t.value[j] - t.low[j]
                if room > 0 and abs(slope) > DUAL_TOLERANCE * m.value_unit[0]:
                    bend = t.entries[(slot - t.first_row) * t.stride + j]
                    gain = slope * slope / max(bend, 1e-3)
                    if gain > best:
                        column, best = j, gain
        if column < 0:
            return OPTIMAL
        driven = t.variable[column]
        slot = int(slot_of[driven + size])
        sign = 1.0 if t.value[slot] < 0 else -1.0
        t.low[slot], t.high[slot] = (-math.inf, 0.0) if sign > 0 else (0.0, math.inf)
        direction = sign
        while t.work[0] < budget:
            if advance(t, column, direction) == UNBOUNDED:
                t.objective[0] = direction
                return UNBOUNDED
            stopped = t.variable[column]
            if stopped == driven + size:
                t.low[column], t.high[column] = -math.inf, math.inf
                break
            if stopped == driven:
                t.low[slot], t.high[slot] = -math.inf, math.inf
                break
            for j in range(size):
                if t.variable[j] == stopped + size:
                    column = j
            rate = t.entries[(slot - t.first_row) * t.stride + column]
            direction = sign if rate > 0 else -sign
    return OVER_BUDGET


@inner_kernel
def _read_solution(m: Model, t: Tableau) -> None:
    size = m.columns + m.rows
    for k in range(2 * size):
        slot = k if k < size else k - size + t.first_row
        v = t.variable[slot]
        if v < m.columns:
            m.x[v] = t.value[slot]
        elif v >= size + m.columns:
            m.y[v - size - m.columns] = t.value[slot]


@inner_kernel
def _prove_unbounded(m: Model, t: Tableau, curvature: Floats, slope: Floats, sizes: Floats) -> int:
    """The cost must fall along a ray that has no curvature."""
    column, direction = t.stuck[0], t.objective[0]
    fill(t.value, 0.0, t.span)
    t.value[column] = direction
    for row in range(t.height[0]):
        t.value[t.first_row + row] = direction * t.entries[row * t.stride + column]
    _read_solution(m, t)
    _gradient(m, curvature, slope, sizes)
    flat = True
    for j in range(m.columns):
        flat &= abs(dot(at(curvature, j * m.columns), m.x, m.columns)) <= 1e-13 * sizes[j]
    return UNBOUNDED if flat and certificates.is_ray(m) else DOUBTFUL
