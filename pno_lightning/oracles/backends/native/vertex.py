"""Working a vertex out again from the model's own numbers.

The tableau's values carry the rounding of every pivot so far. Here they only say which bounds and
rows are tight, so the result is the same to the last bit from any basis of that vertex.
"""

import numpy as np

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.memory import ZERO, Floats, Ints, at, fill, ints_at
from pno_lightning.oracles.backends.native.model import Model

TIGHT = 1e-9  # in units of the usual bound
MARGIN = 30.0  # a distance within this factor of tight could be taken either way


@inner_kernel
def polish(m: Model) -> bool:
    """Solve the tight rows for the variables off their bounds. Returns whether which are is clear.

    A variable that those rows don't determine keeps its value.
    """
    rest, unknown = m.spare, ints_at(m.spare, m.span)
    count, entry_sum = ints_at(m.spare, 2 * m.span), ints_at(m.spare, 3 * m.span)
    queue, listed = ints_at(m.spare, 4 * m.span), ints_at(m.spare, 5 * m.span)
    near, clear = TIGHT * m.value_unit[0], True
    for row in range(m.rows):
        rest[row], m.activity[row], count[row], entry_sum[row] = m.upper[m.columns + row], 0.0, 0, 0
    for j in range(m.columns):
        x = m.x[j]
        bound = m.lower[j] if x - m.lower[j] < m.upper[j] - x else m.upper[j]
        bound = 0.0 if abs(x) < abs(x - bound) else bound
        if m.integer[j]:
            bound = np.rint(x)
        distance = abs(x - bound)
        clear &= (distance < near / MARGIN) | (distance > near * MARGIN)
        unknown[j] = distance > near
        m.x[j] = x if unknown[j] else bound
    used = 0
    for j in range(m.columns):
        listed[used] = j
        used += m.x[j] != 0
    for k in range(used):
        j = listed[k]
        x, open_ = m.x[j], unknown[j]
        for e in range(m.start[j], m.start[j + 1]):
            row, term = m.row_of[e], m.entry[e] * x
            counts = open_ & (m.entry[e] != 0)
            m.activity[row] += term
            rest[row] -= term * (1 - open_)
            count[row] += counts
            entry_sum[row] += e * counts
    waiting = 0
    for row in range(m.rows):
        slack = 0.0 if m.equal[row] else m.upper[m.columns + row] - m.activity[row]
        clear &= (slack < near / MARGIN) | (slack > near * MARGIN)
        count[row] = count[row] if slack <= near else 0
        queue[waiting] = row
        waiting += count[row] == 1
    # Most rows of a sparse model have one unknown left at some point.
    while waiting:
        waiting -= 1
        if count[queue[waiting]] != 1:
            continue
        last = entry_sum[queue[waiting]]
        j = m.column_of[last]
        m.x[j], unknown[j] = rest[queue[waiting]] / m.entry[last], 0
        for e in range(m.start[j], m.start[j + 1]):
            if m.entry[e] != 0:
                row = m.row_of[e]
                rest[row] -= m.entry[e] * m.x[j]
                count[row] -= 1
                entry_sum[row] -= e
                queue[waiting] = row
                waiting += count[row] == 1
    left = ZERO
    for k in range(used):
        listed[left] = listed[k]
        left += unknown[listed[k]]
    if left:
        _eliminate(m, listed, min(left, m.rows), left, count, rest, queue)
    for j in range(m.columns):
        m.x[j] = min(max(m.x[j], m.lower[j]), m.upper[j])
    return clear


@inner_kernel
def _eliminate(
    m: Model, listed: Ints, width: int, left: int, place: Ints, rest: Floats, solves: Ints
) -> None:
    """Gaussian elimination for the first `width` listed unknowns, in the rows that have any."""
    height, stride = 0, width + 1
    for row in range(m.rows):
        height += place[row] > 0
        place[row] = height - 1 if place[row] > 0 else -1
    fill(m.block, 0.0, height * stride)
    for k in range(left):
        j = listed[k]
        for e in range(m.start[j], m.start[j + 1]):
            if k >= width:
                rest[m.row_of[e]] -= m.entry[e] * m.x[j]
            elif place[m.row_of[e]] >= 0:
                m.block[place[m.row_of[e]] * stride + k] += m.entry[e]
    for row in range(m.rows):
        if place[row] >= 0:
            m.block[place[row] * stride + width] = rest[row]
    for row in range(height):
        place[row] = row
    rank = 0
    for k in range(width):
        best, largest = -1, 1e-9
        for i in range(rank, height):
            if abs(m.block[place[i] * stride + k]) > largest:
                best, largest = i, abs(m.block[place[i] * stride + k])
        solves[k] = place[best] if best >= 0 else -1
        if best < 0:
            continue
        place[rank], place[best] = place[best], place[rank]
        source = at(m.block, place[rank] * stride + k)
        rank += 1
        for i in range(rank, height):
            target = at(m.block, place[i] * stride + k)
            if target[0] != 0:
                factor = target[0] / source[0]
                for j in range(stride - k):
                    target[j] -= factor * source[j]
    for k in range(width - 1, -1, -1):
        if solves[k] >= 0:
            source = at(m.block, solves[k] * stride)
            total = source[width]
            for later in range(k + 1, width):
                total -= source[later] * m.x[listed[later]]
            m.x[listed[k]] = total / source[k]
