"""Gomory's mixed-integer cuts, read off the root's tableau."""

import math

import numpy as np

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.memory import at, copy
from pno_lightning.oracles.backends.native.model import Model
from pno_lightning.oracles.backends.native.tableau import Tableau, swap_slots

AWAY = 0.01  # a value nearer a whole number than this gives an unreliable cut
LARGEST_RANGE = 1e5  # of one cut's coefficients


@inner_kernel
def add_cuts(m: Model, t: Tableau, most_rows: int) -> int:
    """Add a row for each fractional variable, while there is room. Returns how many."""
    height = t.height[0]
    for row in range(height):
        slot, new = t.first_row + row, t.height[0]
        fraction = t.value[slot] - np.floor(t.value[slot])
        if not (m.integer[t.variable[slot]] and AWAY < fraction < 1 - AWAY and new < most_rows):
            continue
        source, cut = at(t.entries, row * t.stride), at(t.entries, new * t.stride)
        least, most = math.inf, 0.0
        for j in range(t.width[0]):
            side = 1.0 if t.value[j] == t.low[j] else -1.0
            rate = -side * source[j]
            if m.integer[t.variable[j]]:
                rate -= np.floor(rate + 1 - fraction)
            size = rate / fraction if rate > 0 else -rate / (1 - fraction)
            if abs(rate) < 1e-12 * abs(source[j]):
                size = 0.0
            cut[j] = side * size
            if size > 0:
                between = t.low[j] < t.value[j] < t.high[j]
                least, most = min(least, size), math.inf if between else max(most, size)
        t.work[0] += 10 * t.width[0]
        if 0 < most < min(LARGEST_RANGE * least, 1e4):
            for j in range(t.width[0]):
                cut[j] /= most
            slot = t.first_row + new
            t.value[slot], t.low[slot], t.high[slot] = 0.0, 1 / most, math.inf
            t.variable[slot], t.weight[slot] = m.columns + m.rows, 1.0
            t.height[0] += 1
    return t.height[0] - height


@inner_kernel
def drop_slack_cuts(m: Model, t: Tableau) -> None:
    for row in range(t.height[0] - 1, -1, -1):
        if t.variable[t.first_row + row] == m.columns + m.rows:
            last = t.height[0] = t.height[0] - 1
            swap_slots(t, t.first_row + row, t.first_row + last)
            copy(at(t.entries, last * t.stride), at(t.entries, row * t.stride), t.width[0])
