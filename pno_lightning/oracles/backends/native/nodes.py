"""What branch and bound does at one node: shrink it, choose a branch, save and restore it."""

import math

import numpy as np

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.lines import LINE, clear_line, copy_line, has_nonzero
from pno_lightning.oracles.backends.native.memory import (
    NO,
    YES,
    Floats,
    at,
    bits,
    copy,
    from_bits,
    ints_at,
)
from pno_lightning.oracles.backends.native.model import Model
from pno_lightning.oracles.backends.native.tableau import Tableau, swap_slots

WHOLE = 1e-9  # a value this near a whole number is one
SAVE, RESTORE = YES, NO


@inner_kernel
def shrink(m: Model, t: Tableau, gap: float) -> None:
    """Drop the columns that are fixed, or whose next whole value would cost `gap` or more."""
    for j in range(t.width[0] - 1, -1, -1):
        if (t.low[j] == t.high[j]) | ((abs(t.reduced[j]) >= gap) & (m.integer[t.variable[j]] > 0)):
            last = t.width[0] = t.width[0] - 1
            swap_slots(t, j, last)
            for row in range(-1, t.height[0]):
                t.entries[row * t.stride + j] = t.entries[row * t.stride + last]
            t.work[0] += 2 * t.height[0]
    t.work[0] += 3 * t.width[0]


@inner_kernel
def propagate(m: Model, t: Tableau) -> bool:
    """Rule out the whole values for which a row has no room, whatever the other variables do.

    Returns whether that cut off the present point.
    """
    room, entries, cuts_off = m.activity, 0, False
    copy(at(m.upper, m.columns), room, m.rows)
    for k in range(m.columns + t.height[0]):
        slot = k if k < m.columns else k - m.columns + t.first_row
        v, is_dropped = t.variable[slot], t.width[0] <= k < m.columns
        low, high = (t.value[slot], t.value[slot]) if is_dropped else (t.low[slot], t.high[slot])
        if v < m.columns and (low != 0 or high != 0):
            entries += m.start[v + 1] - m.start[v]
            for e in range(m.start[v], m.start[v + 1]):
                if m.entry[e] != 0:
                    least = m.entry[e] * (low if m.entry[e] > 0 else high)
                    room[m.row_of[e]] -= least - 1e-9 * abs(least)  # rounding must rule out nothing
    for k in range(t.width[0] + t.height[0]):
        slot = k if k < t.width[0] else k - t.width[0] + t.first_row
        v, value, low, high = t.variable[slot], t.value[slot], t.low[slot], t.high[slot]
        if not m.integer[v]:
            continue
        for e in range(m.start[v], m.start[v + 1]):
            entry, left = m.entry[e], room[m.row_of[e]]
            if entry != 0 and abs(entry) * (high - low) > left:
                steps = max(np.floor(left / abs(entry) + 1e-6), 0.0)
                # A nonbasic variable must stay on its bound.
                if entry > 0 and (slot >= t.first_row or value == low):
                    t.high[slot] = max(min(t.high[slot], low + steps), t.low[slot])
                elif entry < 0 and (slot >= t.first_row or value == high):
                    t.low[slot] = min(max(t.low[slot], high - steps), t.high[slot])
        cuts_off |= t.high[slot] < min(high, value - 1e-6) or t.low[slot] > max(low, value + 1e-6)
    t.work[0] += 2 * m.span + 8 * entries
    return cuts_off


@inner_kernel
def choose_branch(
    m: Model, t: Tableau, history: Floats, gap: float
) -> tuple[int, float, float, bool]:
    """A fractional row or -1, the least that going down and up cost, and whether to go up first.

    The least costs are those of one dual pivot (Driebeck and Tomlin). The choice also weighs
    `history`: for each variable and direction, the summed cost per unit so far, and the count.
    """
    best, best_score, best_down, best_up, rising = -1, -1.0, 0.0, 0.0, True
    width, overall, listed = t.width[0], at(history, 4 * m.columns), False
    for row in range(t.height[0]):
        slot = t.first_row + row
        below = t.value[slot] - np.floor(t.value[slot])
        if not (m.integer[t.variable[slot]] > 0) & (below > WHOLE) & (below < 1 - WHOLE):
            continue
        if not listed:
            listed = True
            for j in range(width):
                t.spare[j] = abs(t.reduced[j]) * m.integer[t.variable[j]]
        entries, down_bits, up_bits = at(t.entries, row * t.stride), bits(math.inf), bits(math.inf)
        for j in range(width):
            rate, ratio = entries[j], abs(t.reduced[j] / entries[j])
            rises, falls = t.value[j] < t.high[j], t.value[j] > t.low[j]
            lowers = ((rate < 0) & rises) | ((rate > 0) & falls)
            raises = ((rate > 0) & rises) | ((rate < 0) & falls)
            down_bits = min(down_bits, bits(max(ratio * below, t.spare[j]) if lowers else math.inf))
            up_bits = min(
                up_bits, bits(max(ratio * (1 - below), t.spare[j]) if raises else math.inf)
            )
        t.work[0] += 50 + 2 * width
        down, up = from_bits(down_bits), from_bits(up_bits)
        if min(below, 1 - below) < 1e-6:  # it may be rounding, which must prove nothing
            down, up = 0.0, 0.0
        own = at(history, 4 * t.variable[slot])
        likely_down = max(down, below * (own[0] / own[1] if own[1] else overall[0] / overall[1]))
        likely_up = max(up, (1 - below) * (own[2] / own[3] if own[3] else overall[2] / overall[3]))
        score = (min(likely_down, gap) + 1e-9 * below) * (min(likely_up, gap) + 1e-9 * (1 - below))
        if max(down, up) >= gap:
            return row, down, up, down >= gap
        if score > best_score:
            best, best_score, best_down, best_up = row, score, down, up
            rising = likely_up <= likely_down
    return best, best_down, best_up, rising


@inner_kernel
def _transfer(here: Floats, there: Floats, count: int, saving: bool) -> Floats:
    source, target = (here, there) if saving else (there, here)
    for k in range(count):
        ints_at(target, 0)[k] = ints_at(source, 0)[k]
    return at(there, count)


@inner_kernel
def transfer(t: Tableau, saved: Floats, saving: bool) -> int:
    """Save what is left of the tableau, or restore it. Returns the room that it takes."""
    sizes = ints_at(saved, 0)
    if saving:
        sizes[0], sizes[1], saved[2] = t.height[0], t.width[0], t.objective[0]
    t.height[0], t.width[0], t.objective[0] = sizes[0], sizes[1], saved[2]
    height, width, place = sizes[0], sizes[1], at(saved, 8)
    for vector in range(4):  # the values, both bounds and the variables lie one after another
        place = _transfer(at(t.value, vector * t.span), place, width, saving)
        place = _transfer(at(t.value, vector * t.span + t.first_row), place, height, saving)
    # Of the entries, only the lines that aren't all zeros, each after where it starts.
    starts, used = ints_at(place, 0), 0
    for row in range(height + 1):
        for start in range(row * t.stride, row * t.stride + width, LINE):
            if saving:
                starts[used] = start
                copy_line(t.reduced, start, place, used + 1)
                used += (LINE + 1) * has_nonzero(t.reduced, start)
            else:
                clear_line(t.reduced, start)
    if saving:
        sizes[3] = used
    else:
        for k in range(0, sizes[3], LINE + 1):
            copy_line(place, k + 1, t.reduced, starts[k])
    t.work[0] += (height + 5) * (10 + width // 4) + sizes[3] // 4
    return 8 + 4 * (width + height) + sizes[3]
