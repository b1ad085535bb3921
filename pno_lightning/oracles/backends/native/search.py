"""Depth-first branch and bound below one node, on the dual simplex method."""

from typing import NamedTuple

import numpy as np

from pno_lightning.jit import inner_kernel
from pno_lightning.oracles.backends.native.linear import read_point
from pno_lightning.oracles.backends.native.memory import Floats, at, fill, ints_at
from pno_lightning.oracles.backends.native.model import Model
from pno_lightning.oracles.backends.native.nodes import (
    RESTORE,
    SAVE,
    choose_branch,
    propagate,
    shrink,
    transfer,
)
from pno_lightning.oracles.backends.native.simplex import (
    CUT_OFF,
    DOUBTFUL,
    INFEASIBLE,
    OPTIMAL,
    OVER_BUDGET,
    dual,
)
from pno_lightning.oracles.backends.native.tableau import Tableau

GAP = 1e-11  # of the objective's terms: a node that can't gain more than this is closed
DRIFT = 1e-9  # of their terms: how far a node's sums may be from the model's own
HEADER = 8
# Propagation spends one credit a node, and earns some back where it cuts off the node's point.
FIRST_CREDIT, CREDIT_A_HIT, CREDIT_A_PAUSE = 4.0, 3.0, 0.05


class Search(NamedTuple):
    """What the searches of one sample share."""

    # Single numbers.
    cutoff: Floats  # a node that costs this much is closed
    best_cost: Floats
    step: Floats  # the least by which two decisions' costs can differ
    credit: Floats
    proven: Floats  # no decision costs less
    # By variable.
    best: Floats
    checksum: Floats  # a mix of all the rows, which every node's values must meet
    history: Floats  # as `choose_branch` reads it
    root: Floats  # the saved root, and after it the branches that are yet to be taken
    room: int


@inner_kernel
def search_in(memory: Floats, size: int, span: int) -> Search:
    return Search(
        memory,
        at(memory, 1),
        at(memory, 2),
        at(memory, 3),
        at(memory, 4),
        at(memory, 8),
        at(memory, 8 + span),
        at(memory, 8 + 2 * span),
        at(memory, 8 + 7 * span),
        size - 8 - 7 * span,
    )


@inner_kernel
def forget(m: Model, s: Search) -> None:
    """Begin the loaded sample."""
    s.cutoff[0], s.best_cost[0], s.credit[0] = np.inf, np.inf, FIRST_CREDIT
    s.step[0] = 1 / m.cost_unit[0]
    for j in range(m.columns):
        cost = m.cost[j] * m.cost_unit[0]
        if cost != 0 and not (m.integer[j] and cost == np.floor(cost)):
            s.step[0] = 0.0
    fill(s.history, 0.0, 4 * m.columns + 4)
    s.history[4 * m.columns + 1] = s.history[4 * m.columns + 3] = 1e-9
    fill(s.checksum, 0.0, m.span)
    for row in range(m.rows):
        s.checksum[m.columns + row] = -m.tie_break[row]
    for e in range(m.start[m.columns]):
        s.checksum[m.column_of[e]] += m.tie_break[m.row_of[e]] * m.entry[e]


@inner_kernel
def close_all(m: Model, t: Tableau, s: Search, free: int, budget: int, with_best: int) -> int:
    """Close every node below this one, which gives CUT_OFF, within `budget`.

    Once it has a decision, the budget is `with_best`. `s.root` is unused from `free` on.
    """
    top, slot, rising, learning, parent, distance = -1, -1, False, -1, 0.0, 0.0
    while True:
        if slot >= 0:
            value = t.value[slot]
            if rising:
                t.low[slot] = np.ceil(value)
            else:
                t.high[slot] = np.floor(value)
            distance = t.low[slot] - value if rising else value - t.high[slot]
            learning, parent = 4 * t.variable[slot] + 2 * rising, t.objective[0]
            if s.credit[0] <= 0:
                s.credit[0] += CREDIT_A_PAUSE
            elif rising:  # going down seldom takes up any room
                s.credit[0] += CREDIT_A_HIT * propagate(m, t) - 1
        fill(t.weight, 1.0, t.span)
        status = dual(t, s.cutoff[0], budget)
        if status in (DOUBTFUL, OVER_BUDGET):
            return status
        if learning >= 0 and status != INFEASIBLE and distance > 1e-3:
            rate = (min(t.objective[0], s.cutoff[0]) - parent) / distance
            for place in (learning, 4 * m.columns + learning % 4):
                s.history[place] += rate
                s.history[place + 1] += 1
        gap = s.cutoff[0] - t.objective[0]
        if status == OPTIMAL and gap > 0:
            shrink(m, t, gap)
            row, down, up, rising = choose_branch(m, t, s.history, gap)
            slot = t.first_row + row
            if row < 0:
                _keep(m, t, s)
                budget = with_best
            elif min(down, up) < gap:
                if max(down, up) < gap:
                    if free + 2 * (t.height[0] + 6) * t.span > s.room:
                        return OVER_BUDGET
                    frame = at(s.root, free)
                    frame[0], links = t.objective[0] + (down if rising else up), ints_at(frame, 1)
                    links[0], links[1], links[2] = top, slot, not rising
                    top, free = free, free + HEADER + transfer(t, at(frame, HEADER), SAVE)
                continue
        if not _agrees_with_model(m, t, s.checksum):
            return DOUBTFUL
        while True:
            if top < 0:
                return CUT_OFF
            frame = at(s.root, top)
            links = ints_at(frame, 1)
            free, top, slot, rising = top, links[0], links[1], links[2] > 0
            if frame[0] < s.cutoff[0]:
                transfer(t, at(frame, HEADER), RESTORE)
                break


@inner_kernel
def _keep(m: Model, t: Tableau, s: Search) -> None:
    """Note the node's whole point as the best decision so far."""
    read_point(m, t)
    terms = 0.0
    for j in range(m.columns):
        s.best[j] = np.rint(m.x[j]) if m.integer[j] else m.x[j]
        terms += abs(m.cost[j] * s.best[j])
    s.best_cost[0] = t.objective[0]
    s.cutoff[0] = s.best_cost[0] - max(min(GAP * terms, 1e-8), 0.999 * s.step[0] - DRIFT * terms)


@inner_kernel
def _agrees_with_model(m: Model, t: Tableau, checksum: Floats) -> bool:
    """Whether the node's values meet the original rows, and cost what its pivots added up to."""
    residual, size, cost, terms = 0.0, m.value_unit[0], 0.0, m.value_unit[0]
    for k in range(m.columns + t.height[0]):
        slot = k if k < m.columns else k - m.columns + t.first_row
        in_rows, in_cost = checksum[t.variable[slot]], m.cost[t.variable[slot]]
        residual += in_rows * t.value[slot]
        size += abs(in_rows * t.value[slot])
        cost += in_cost * t.value[slot]
        terms += abs(in_cost * t.value[slot])
    t.work[0] += 3 * m.span
    return abs(residual) <= DRIFT * size and abs(cost - t.objective[0]) <= DRIFT * terms
