"""Mixed-integer programs, by depth-first branch and bound on the dual simplex method.

Each sample starts from the slack basis with no history, so its search is always the same. A short
plain search comes first. If that doesn't finish, a second starts from a root with cuts, and keeps
the best decision and the branching history of the first.
"""

import math
from typing import NamedTuple

import numpy as np

from pno_lightning.jit import inner_kernel, outer_kernel
from pno_lightning.oracles.backends.native import certificates
from pno_lightning.oracles.backends.native.cuts import add_cuts, drop_slack_cuts
from pno_lightning.oracles.backends.native.linear import PAUSE, Layout, optimize, read_point
from pno_lightning.oracles.backends.native.memory import YES, Floats, at, copy, fill, ints_at
from pno_lightning.oracles.backends.native.model import (
    Batch,
    Model,
    load,
    model_in,
    store,
    usual_size,
)
from pno_lightning.oracles.backends.native.nodes import (
    RESTORE,
    SAVE,
    choose_branch,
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
from pno_lightning.oracles.backends.native.tableau import Tableau, dot, tableau_in
from pno_lightning.oracles.backends.native.vertex import polish

GAP = 1e-11  # of the objective's terms: a node that can't gain more than this is closed
DRIFT = 1e-9  # of their terms: how far a node's sums may be from the model's own
COST_RANGE = 1e7  # a cost this many times those in use would drown them in a pivot
CUT_ROUNDS = 20
STALLED = 0.01  # of the bound's rise so far: a round of cuts that adds less is the last
PERSISTENCE = 5  # a search that is nearly through gets this many times its patience on top
HEADER = 8

# The search's own memory starts with these numbers, and then has seven vectors and the stack.
CUTOFF, BEST, STEP = range(3)


class Effort(NamedTuple):
    """How hard to try on a sample."""

    patience: int  # the work after which a search must show progress
    plain_search: float  # the work before any cuts, in multiples of the root's
    most_rows: int  # with the cuts


@outer_kernel
def solve_integer(
    memory: np.ndarray,
    pattern: np.ndarray,
    layout: Layout,
    batch: Batch,
    first: int,
    budget: int,
    stack: np.ndarray,
    effort: Effort,
) -> int:
    """Solve from sample `first` on. Returns the sample to go on from."""
    m = model_in(at(memory, 0), at(pattern, 0), layout[0], layout[1], layout[2])
    t, work = tableau_in(at(memory, layout[3]), layout[4], layout[5]), 0
    for sample in range(first, len(batch.points)):
        moved = load(m, batch, sample, sample == first)
        m.warm[0], m.value_unit[0] = 0, min(m.value_unit[0], 1.0)
        _magnify_costs(m)
        status = optimize(m, t, moved, YES, effort.patience)
        if status == OPTIMAL:
            status = _from_root(m, t, at(stack, 0), len(stack), effort, budget)
        m.warm[0], batch.status[sample] = 0, status
        store(m, batch, sample)
        work += t.work[0] + m.span
        if work > PAUSE:
            return sample + 1
    return len(batch.points)


@inner_kernel
def _magnify_costs(m: Model) -> None:
    """Suit the tolerances to the smaller costs: the larger may be penalties that go unpaid."""
    for j in range(m.columns):
        m.spare[j] = m.cost[j] if abs(m.cost[j]) <= 1 else 0.0
    unit = max(usual_size(m.spare, m.columns, 1.0), 2.0**-10)
    m.cost_unit[0] *= unit
    for j in range(m.columns):
        m.cost[j] /= unit


@inner_kernel
def _from_root(m: Model, t: Tableau, own: Floats, room: int, effort: Effort, budget: int) -> int:
    best, checksum, history = at(own, 8), at(own, 8 + m.span), at(own, 8 + 2 * m.span)
    root = at(own, 8 + 7 * m.span)
    read_point(m, t)
    t.objective[0] = dot(m.cost, m.x, m.columns)
    polish(m)
    if not (certificates.is_feasible(m) and certificates.is_optimal(m, m.cost, m.cost)):
        return DOUBTFUL
    own[CUTOFF], own[BEST], own[STEP] = math.inf, math.inf, _objective_step(m)
    fill(history, 0.0, 4 * m.columns + 4)
    history[4 * m.columns + 1] = history[4 * m.columns + 3] = 1e-9
    # A mix of all the rows, which every node's values must meet.
    fill(checksum, 0.0, m.span)
    for row in range(m.rows):
        checksum[m.columns + row] = -m.tie_break[row]
    for e in range(m.start[m.columns]):
        checksum[m.column_of[e]] += m.tie_break[m.row_of[e]] * m.entry[e]
    shrink(m, t, math.inf)
    used = transfer(t, root, SAVE)
    frames, room = at(root, used), room - 8 - 7 * m.span - used
    plain = min(int(effort.plain_search * t.work[0]), budget)
    status = _search(m, t, own, frames, room, effort.patience, plain)
    if status == OVER_BUDGET:
        transfer(t, root, RESTORE)
        status = _tighten_root(m, t, own[CUTOFF], effort.most_rows, effort.patience)
        if status == OPTIMAL:
            status = _search(m, t, own, frames, room, effort.patience, budget)
    if status in (DOUBTFUL, OVER_BUDGET):
        return status
    if own[BEST] == math.inf:
        return INFEASIBLE
    copy(best, m.x, m.columns)
    polish(m)
    terms, each = certificates.cost_in_use(m, m.cost)
    sound = abs(dot(m.cost, m.x, m.columns) - own[BEST]) <= DRIFT * (terms + 1e-3 * each)
    for j in range(m.columns):
        sound &= abs(m.cost[j]) <= COST_RANGE * min(each, 1.0)
    sound &= each >= 1e-3 or terms == 0  # or the tolerances were too coarse for it
    return OPTIMAL if sound and certificates.is_feasible(m) else DOUBTFUL


@inner_kernel
def _objective_step(m: Model) -> float:
    """The scaled size of 1, if every decision is worth a whole number; else 0."""
    for j in range(m.columns):
        cost = m.cost[j] * m.cost_unit[0]
        if cost != 0 and not (m.integer[j] and cost == np.floor(cost)):
            return 0.0
    return 1 / m.cost_unit[0]


@inner_kernel
def _tighten_root(m: Model, t: Tableau, cutoff: float, most_rows: int, budget: int) -> int:
    first = t.objective[0]
    for _ in range(CUT_ROUNDS):
        if t.work[0] > 0.8 * budget:
            break
        before = t.objective[0]
        shrink(m, t, cutoff - before)
        if not add_cuts(m, t, most_rows):
            break
        fill(t.weight, 1.0, t.span)
        status = dual(t, cutoff, budget)
        if status != OPTIMAL:
            return status
        drop_slack_cuts(m, t)
        if t.objective[0] - before <= STALLED * (min(cutoff, 2 * t.objective[0] - first) - first):
            break
    return OPTIMAL


@inner_kernel
def _search(
    m: Model, t: Tableau, own: Floats, frames: Floats, room: int, patience: int, budget: int
) -> int:
    """Close every node below this one. `frames` holds the branches that are yet to be taken."""
    history = at(own, 8 + 2 * m.span)
    top, free, share, closed = -1, 0, 1.0, 0.0  # a node's share of the tree halves at each branch
    slot, rising, learning, parent, distance = -1, False, -1, 0.0, 0.0
    while True:
        if slot >= 0:
            value = t.value[slot]
            if rising:
                t.low[slot] = np.ceil(value)
            else:
                t.high[slot] = np.floor(value)
            distance = t.low[slot] - value if rising else value - t.high[slot]
            learning, parent = 4 * t.variable[slot] + 2 * rising, t.objective[0]
        fill(t.weight, 1.0, t.span)
        allowed = int(patience * (1 + PERSISTENCE * closed))
        status = dual(t, own[CUTOFF], min(allowed, budget))
        if status in (DOUBTFUL, OVER_BUDGET):
            return status
        if learning >= 0 and status != INFEASIBLE and distance > 1e-3:
            rate = (min(t.objective[0], own[CUTOFF]) - parent) / distance
            for place in (learning, 4 * m.columns + learning % 4):
                history[place] += rate
                history[place + 1] += 1
        gap = own[CUTOFF] - t.objective[0]
        if status == OPTIMAL and gap > 0:
            shrink(m, t, gap)
            row, down, up, rising = choose_branch(m, t, history, gap)
            slot = t.first_row + row
            if row < 0:
                _keep(m, t, own)
            elif min(down, up) < gap:
                if max(down, up) < gap:
                    if free + (t.height[0] + 6) * t.span > room:
                        return OVER_BUDGET
                    frame, share = at(frames, free), share / 2
                    frame[0], frame[1] = t.objective[0] + (down if rising else up), share
                    links = ints_at(frame, 2)
                    links[0], links[1], links[2] = top, slot, not rising
                    top, free = free, free + HEADER + transfer(t, at(frame, HEADER), SAVE)
                continue
        if not _agrees_with_model(m, t, at(own, 8 + m.span)):
            return DOUBTFUL
        while True:
            closed += share
            if top < 0:
                return CUT_OFF
            frame = at(frames, top)
            links = ints_at(frame, 2)
            free, top, slot, rising, share = top, links[0], links[1], links[2] > 0, frame[1]
            if frame[0] < own[CUTOFF]:
                transfer(t, at(frame, HEADER), RESTORE)
                break


@inner_kernel
def _keep(m: Model, t: Tableau, own: Floats) -> None:
    """Note the node's whole point as the best decision so far."""
    read_point(m, t)
    terms = 0.0
    for j in range(m.columns):
        own[8 + j] = np.rint(m.x[j]) if m.integer[j] else m.x[j]
        terms += abs(m.cost[j] * own[8 + j])
    own[BEST] = t.objective[0]
    own[CUTOFF] = own[BEST] - max(min(GAP * terms, 1e-8), 0.999 * own[STEP] - DRIFT * terms)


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
