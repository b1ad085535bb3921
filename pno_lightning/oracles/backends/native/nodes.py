"""What branch and bound does at one node: shrink it, choose a branch, save and restore it."""

import math

import numpy as np

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.memory import (
    NO,
    YES,
    Floats,
    at,
    bits,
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
    lines = (width + 7) & -8
    for row in range(-1, height):
        place = _transfer(at(t.entries, row * t.stride), place, lines, saving)
    for vector in range(4):  # the values, both bounds and the variables lie one after another
        place = _transfer(at(t.value, vector * t.span), place, width, saving)
        place = _transfer(at(t.value, vector * t.span + t.first_row), place, height, saving)
    t.work[0] += (height + 5) * (10 + lines // 2)
    return (8 + (height + 1) * lines + 4 * (width + height) + 7) & -8
