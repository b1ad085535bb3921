"""The simplex tableau, and the steps that change it.

Each row's activity `a·x` is a variable too, so right-hand sides are bounds, and the tableau says
`basic = entries · nonbasic`. It is stored dense, but a step visits only the rows that it changes.
Vectors go by *slot*: first the columns, then from `first_row` the rows. A pivot swaps two slots.
"""

from typing import NamedTuple

from pno_lightning.jit import inner_kernel, summing_inner_kernel
from pno_lightning.oracles.backends.native.lines import LINE, add_line, has_nonzero, scale_line
from pno_lightning.oracles.backends.native.memory import Floats, Ints, at, ints_at, padded

VECTORS = 11


class Tableau(NamedTuple):
    entries: Floats
    reduced: Floats  # the reduced costs, which are row -1 of the entries
    stride: int
    first_row: int
    span: int  # the room in each vector
    # Single numbers.
    height: Ints
    width: Ints
    work: Ints  # done for this sample, in about processor cycles
    stuck: Ints  # the row that proved infeasibility, or the column of an endless ray
    objective: Floats
    tolerance: Floats  # by how much a value may pass its bound
    # By slot.
    value: Floats
    low: Floats
    high: Floats
    variable: Ints
    weight: Floats  # Devex estimates of the edges' squared lengths
    # The gathered column's nonzeros, and room for a row's.
    rows: Ints
    column: Floats
    columns: Ints
    spare: Floats
    ratio: Floats


def tableau_layout(rows: int, columns: int) -> tuple[int, int, int]:
    """The stride, the span, and the numbers in all."""
    stride = padded(columns)
    span = padded(stride + rows + 1)
    return stride, span, VECTORS * span + (rows + 1) * stride


@inner_kernel
def tableau_in(memory: Floats, stride: int, span: int) -> Tableau:
    reduced = at(memory, VECTORS * span)
    return Tableau(
        at(reduced, stride),
        reduced,
        stride,
        stride,
        span,
        ints_at(memory, 0),
        ints_at(memory, 1),
        ints_at(memory, 2),
        ints_at(memory, 3),
        at(memory, 4),
        at(memory, 5),
        at(memory, span),
        at(memory, 2 * span),
        at(memory, 3 * span),
        ints_at(memory, 4 * span),
        at(memory, 5 * span),
        ints_at(memory, 6 * span),
        at(memory, 7 * span),
        ints_at(memory, 8 * span),
        at(memory, 9 * span),
        at(memory, 10 * span),
    )


@inner_kernel
def add_multiple(target: Floats, source: Floats, factor: float, count: int) -> None:
    """On whole lines, so both need room up to the end of the last."""
    for start in range(0, count, LINE):
        add_line(target, source, start, factor)


@summing_inner_kernel
def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += left[j] * right[j]
    return total


@inner_kernel
def gather(t: Tableau, column: int) -> int:
    """List the column's nonzeros, for `move` and `pivot`, and count them."""
    count = 0
    for row in range(t.height[0]):
        entry = t.entries[row * t.stride + column]
        t.rows[count], t.column[count] = row, entry
        count += entry != 0
    t.work[0] += 60 + 3 * t.height[0] + t.width[0]
    return count


@inner_kernel
def move(t: Tableau, column: int, value: float, count: int) -> None:
    """Give the gathered column's variable that value. The basic variables follow."""
    step = value - t.value[column]
    t.value[column] = value
    t.objective[0] += step * t.reduced[column]
    for k in range(count):
        t.value[t.first_row + t.rows[k]] += step * t.column[k]


@inner_kernel
def swap_slots(t: Tableau, one: int, other: int) -> None:
    t.value[one], t.value[other] = t.value[other], t.value[one]
    t.low[one], t.low[other] = t.low[other], t.low[one]
    t.high[one], t.high[other] = t.high[other], t.high[one]
    t.variable[one], t.variable[other] = t.variable[other], t.variable[one]


@inner_kernel
def pivot(t: Tableau, row: int, column: int, count: int) -> None:
    """Exchange the row's variable for the gathered column's."""
    source, slot, width = at(t.entries, row * t.stride), t.first_row + row, t.width[0]
    inverse = 1 / source[column]
    source[column] = -1.0
    for j in range(width, (width + LINE - 1) & -LINE):
        source[j] = 0.0
    column_weight, row_weight = t.weight[column], t.weight[slot] * inverse * inverse
    t.weight[column], t.weight[slot] = 1.0, max(row_weight, 1.0)
    filled = 0
    for start in range(0, width, LINE):
        t.columns[filled] = start
        filled += has_nonzero(source, start)
    for place in range(filled):
        scale_line(source, t.weight, t.columns[place], -inverse, column_weight)
    t.rows[count], t.column[count] = -1, t.reduced[column]
    for k in range(count + 1):
        other, factor = t.rows[k], t.column[k]
        if other == row:
            continue
        target = at(t.entries, other * t.stride)
        for place in range(filled):
            add_line(target, source, t.columns[place], factor)
        target[column] = factor * inverse
        if other >= 0:
            other += t.first_row
            t.weight[other] = max(t.weight[other], factor * factor * row_weight)
    swap_slots(t, column, slot)
    t.work[0] += 100 + width // 2 + count * (15 + 3 * filled)


@inner_kernel
def price(t: Tableau, cost: Floats) -> None:
    """Work out the reduced costs afresh, from each variable's cost."""
    width = t.width[0]
    for j in range(width):
        t.reduced[j] = cost[t.variable[j]]
    for row in range(t.height[0]):
        factor = cost[t.variable[t.first_row + row]]
        if factor != 0:
            add_multiple(t.reduced, at(t.entries, row * t.stride), factor, width)


@inner_kernel
def evaluate(t: Tableau) -> None:
    """Work out the basic values afresh."""
    for row in range(t.height[0]):
        t.value[t.first_row + row] = dot(at(t.entries, row * t.stride), t.value, t.width[0])
    t.work[0] += t.height[0] * (10 + t.width[0] // 4)
