"""One sample of a formulation, scaled by powers of two, so exactly, to numbers near 1."""

import math
from typing import NamedTuple

import numpy as np

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.memory import (
    Floats,
    Ints,
    at,
    bits,
    copy,
    count_up,
    fill,
    from_bits,
    ints_at,
    padded,
)
from pno_lightning.problems.formulation import Formulation

INFINITE = 1e20  # a bound that solvers, too, take for none
VECTORS = 18
PACE = 7  # its place in the memory


class Batch(NamedTuple):
    """A call's arrays. The inputs have a row for each sample, or one for all."""

    gains: np.ndarray
    coefficients: np.ndarray
    rhs: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    points: np.ndarray
    status: np.ndarray
    duals: np.ndarray  # this and the next have no rows unless they are wanted
    basis: np.ndarray
    claimed: np.ndarray  # one number: how many samples threads have taken on
    leaves: int  # how many of the last samples this thread leaves to another


class Model(NamedTuple):
    rows: int
    columns: int
    # The matrix, by column.
    start: Ints
    row_of: Ints
    column_of: Ints
    source: Ints  # each entry's place in the formulation's coefficients
    equal: Ints
    integer: Ints
    entry: Floats
    unscaled: Floats
    # Single numbers.
    warm: Ints  # whether the tableau belongs to this matrix
    cost_unit: Floats  # what the gains were divided by
    value_unit: Floats  # the usual size of a bound
    solved: Ints  # how many samples so far
    usual_work: Floats  # three numbers: lately, for each way to start
    pace: Floats  # the work that a sample has lately taken, checks included
    # By variable: the columns, then the rows' activities.
    scale: Floats
    lower: Floats
    upper: Floats
    floor: Floats  # the bounds as the tableau has them: those that a row implies are further out
    ceiling: Floats
    cost: Floats
    tie_break: Floats
    x: Floats
    # By row.
    y: Floats
    activity: Floats
    size: Floats  # of the activity's terms
    spare: Floats  # six vectors
    span: int
    block: Floats  # room for a dense system of equations


def pattern_of(f: Formulation, integer: np.ndarray) -> np.ndarray:
    """The structure as `model_in` reads it."""
    start, source, row_of, _ = f.by_column
    continuous = np.zeros(len(f.equal) + 1)  # the rows' activities, and any cut's
    parts = start, row_of, f.columns[source], source, f.equal, integer, continuous
    return np.concatenate(parts).astype(np.int64)


def model_layout(f: Formulation) -> tuple[int, int]:
    """The span, and the numbers in all."""
    rows = len(f.equal)
    span = padded(rows + f.variables + 1)
    return span, padded(VECTORS * span + 2 * len(f.columns) + rows * (min(rows, f.variables) + 1))


@inner_kernel
def model_in(memory: Floats, pattern: Ints, rows: int, columns: int, span: int) -> Model:
    entries, row_of = pattern[columns], at(pattern, columns + 1)
    entry = at(memory, VECTORS * span)
    return Model(
        rows,
        columns,
        pattern,
        row_of,
        at(row_of, entries),
        at(row_of, 2 * entries),
        at(row_of, 3 * entries),
        at(row_of, 3 * entries + rows),
        entry,
        at(entry, entries),
        ints_at(memory, 0),
        at(memory, 1),
        at(memory, 2),
        ints_at(memory, 3),
        at(memory, 4),
        at(memory, PACE),
        at(memory, span),
        at(memory, 2 * span),
        at(memory, 3 * span),
        at(memory, 4 * span),
        at(memory, 5 * span),
        at(memory, 6 * span),
        at(memory, 7 * span),
        at(memory, 8 * span),
        at(memory, 9 * span),
        at(memory, 10 * span),
        at(memory, 11 * span),
        at(memory, 12 * span),
        span,
        at(entry, 2 * entries),
    )


@inner_kernel
def _row(array: np.ndarray, sample: int) -> Floats:
    return at(array, sample * array.shape[1] if len(array) > 1 else 0)


@inner_kernel
def _power_of_two(number: float) -> float:
    """The nearest one."""
    return from_bits(bits(number * math.sqrt(2)) >> 52 << 52)


@inner_kernel
def usual_size(numbers: Floats, count: int, otherwise: float) -> float:
    """About the geometric mean of the sizes that are finite and not 0, as a power of two."""
    total, found = 0, 0
    for k in range(count):
        exponent = bits(numbers[k]) >> 52 & 2047
        counts = (exponent > 0) & (exponent < 2047)
        total += exponent * counts
        found += counts
    return from_bits(total // found << 52) if found else otherwise


@inner_kernel
def claim(batch: Batch) -> int:
    """The next sample that no thread has taken on, or -1."""
    if batch.claimed[0] + batch.leaves >= len(batch.points):
        return -1
    sample = count_up(at(batch.claimed, 0))
    return sample if sample < len(batch.points) else -1


@inner_kernel
def load(m: Model, batch: Batch, sample: int, first: bool) -> bool:
    """Take on a sample. Returns whether its feasible set may differ from the last one's."""
    moved = first
    if first or len(batch.coefficients) > 1:
        coefficients, changed = _row(batch.coefficients, sample), m.scale[0] == 0
        for e in range(m.start[m.columns]):
            changed |= m.unscaled[e] != coefficients[m.source[e]]
            m.unscaled[e] = coefficients[m.source[e]]
        if changed:
            _scale(m)
            m.warm[0], moved = 0, True
    if moved or max(len(batch.rhs), len(batch.lower), len(batch.upper)) > 1:
        _load_bounds(
            m, _row(batch.rhs, sample), _row(batch.lower, sample), _row(batch.upper, sample)
        )
        moved = True
    gains = _row(batch.gains, sample)
    for j in range(m.columns):
        m.cost[j] = -gains[j] * m.scale[j] if m.lower[j] < m.upper[j] else 0.0
    m.cost_unit[0] = usual_size(m.cost, m.columns, 1.0)
    inverse = 1 / m.cost_unit[0]
    for j in range(m.columns):
        m.cost[j] *= inverse
    return moved


@inner_kernel
def _scale(m: Model) -> None:
    """Balance each row's and column's extremes about 1. Integer variables keep their unit."""
    row_scale, least, most = at(m.scale, m.columns), m.activity, m.size
    fill(m.scale, 1.0, m.columns)
    for _ in range(4):
        fill(least, math.inf, m.rows)
        fill(most, 0.0, m.rows)
        for e in range(m.start[m.columns]):
            size, row = abs(m.unscaled[e]) * m.scale[m.column_of[e]], m.row_of[e]
            if size > 0:
                least[row], most[row] = min(least[row], size), max(most[row], size)
        for row in range(m.rows):
            row_scale[row] = _power_of_two(math.sqrt(least[row] * most[row])) if most[row] else 1.0
        for j in range(m.columns):
            smallest, largest = math.inf, 0.0
            for e in range(m.start[j], m.start[j + 1]):
                size = abs(m.unscaled[e]) / row_scale[m.row_of[e]]
                if size > 0:
                    smallest, largest = min(smallest, size), max(largest, size)
            if largest > 0 and not m.integer[j]:
                m.scale[j] = 1 / _power_of_two(math.sqrt(smallest * largest))
    for e in range(m.start[m.columns]):
        m.entry[e] = m.unscaled[e] * m.scale[m.column_of[e]] / row_scale[m.row_of[e]]


@inner_kernel
def _load_bounds(m: Model, rhs: Floats, lower: Floats, upper: Floats) -> None:
    for j in range(m.columns):
        low = lower[j] / m.scale[j] if lower[j] > -INFINITE else -math.inf
        high = upper[j] / m.scale[j] if upper[j] < INFINITE else math.inf
        m.lower[j] = np.ceil(low - 1e-12) if m.integer[j] else low
        m.upper[j] = np.floor(high + 1e-12) if m.integer[j] else high
    for row in range(m.rows):
        v = m.columns + row
        m.upper[v] = rhs[row] / m.scale[v] if rhs[row] < INFINITE or m.equal[row] else math.inf
        m.lower[v] = m.upper[v] if m.equal[row] else -math.inf
    # The least, since a huge limit often stands for none.
    unit = usual_size(at(m.upper, m.columns), m.rows, math.inf)
    unit = min(unit, usual_size(m.upper, m.columns, unit))
    unit = unit if unit < math.inf else usual_size(m.lower, m.columns, 1.0)
    m.value_unit[0] = unit
    _widen_implied_bounds(m)


@inner_kernel
def _widen_implied_bounds(m: Model) -> None:
    """For a variable that only names a sum, such as a total flow, whose terms keep it in bounds.

    It then stays basic. Reaching its bound would only cost pivots, and tie its terms together.
    """
    copy(m.lower, m.floor, m.span)
    copy(m.upper, m.ceiling, m.span)
    named, least, most = ints_at(m.spare, 0), m.activity, m.size
    for row in range(m.rows):
        named[row], least[row], most[row] = -1, 0.0, 0.0
    for e in range(m.start[m.columns]):
        row, j, entry = m.row_of[e], m.column_of[e], m.entry[e]
        if not m.equal[row] or entry == 0:
            continue
        if named[row] < 0 and m.start[j + 1] - m.start[j] == 1 and not m.integer[j]:
            named[row] = e
        else:
            least[row] += min(entry * m.lower[j], entry * m.upper[j])
            most[row] += max(entry * m.lower[j], entry * m.upper[j])
    for row in range(m.rows):
        if named[row] >= 0:
            j, entry, rhs = m.column_of[named[row]], m.entry[named[row]], m.upper[m.columns + row]
            one, other = (rhs - least[row]) / entry, (rhs - most[row]) / entry
            m.floor[j] -= m.value_unit[0] * (min(one, other) >= m.lower[j])
            m.ceiling[j] += m.value_unit[0] * (max(one, other) <= m.upper[j])


@inner_kernel
def store(m: Model, batch: Batch, sample: int, work: int) -> int:
    """Write the answer, in the formulation's units. Returns `work` plus that of the checks."""
    work += 12 * (m.span + m.start[m.columns])
    m.pace[0] += (work - m.pace[0]) / 8
    point = at(batch.points, sample * m.columns)
    for j in range(m.columns):
        point[j] = m.x[j] * m.scale[j] + 0.0
    for row in range(m.rows if len(batch.duals) else 0):
        batch.duals[sample, row] = 0.0 - m.y[row] * m.cost_unit[0] / m.scale[m.columns + row]
    return work
