"""Mixed-integer programs, by branch and bound with iterative deepening.

A search looks only for decisions within some *reach* of the root's bound, and the reach grows until
there is one. A short reach fixes most variables by their reduced costs, and keeps the search out of
poor branches. Each try takes a few times the last one's work, so those that fail cost little.

Each sample starts from the slack basis with no history, so its search is always the same.
"""

import math
from typing import NamedTuple

import numpy as np

from pno_lightning.jit import inner_kernel, outer_kernel
from pno_lightning.oracles.backends.native import certificates
from pno_lightning.oracles.backends.native.cuts import add_cuts, drop_slack_cuts
from pno_lightning.oracles.backends.native.linear import PAUSE, Layout, optimize, read_point
from pno_lightning.oracles.backends.native.memory import YES, at, copy, fill
from pno_lightning.oracles.backends.native.model import (
    Batch,
    Model,
    claim,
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
from pno_lightning.oracles.backends.native.search import DRIFT, Search, close_all, forget, search_in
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

COST_RANGE = 1e7  # a cost this many times those in use would drown them in a pivot
ENTRY_RANGE = 2e7  # beside a larger big-M, an integer variable's fractions pass for rounding
CUT_ROUNDS = 6
STALLED = 0.01  # of the bound's rise so far: a round of cuts that adds less is the last
WORTH_CUTS = 1.2  # cuts slow each node, so they must raise the bound this much more than a search
FIRST_REACH = 8  # times the cost of the root's first branch
GROWTH = 6  # of the work, from one try to the next
MOST_TRIES = 16  # then the reach is unlimited, which alone can show that there is no decision
# A solver's lead is in its cuts. So a search that raises the bound by this share of what the cuts
# did is likely to beat it, and gets that many times its patience. One with a decision gets fewer.
SEARCH_SHARE, PATIENCE_FOR_SEARCH, PATIENCE_WITH_BEST = 0.4, 40, 5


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
    budget: int,
    stack: np.ndarray,
    effort: Effort,
) -> bool:
    """Solve the samples that no other thread claims. Returns whether that is done, or paused."""
    m = model_in(at(memory, 0), at(pattern, 0), layout[0], layout[1], layout[2])
    t, work = tableau_in(at(memory, layout[3]), layout[4], layout[5]), 0
    s, is_resolved = search_in(at(stack, 0), len(stack), m.span), False
    while work < PAUSE:
        sample = claim(batch)
        if sample < 0:
            return True
        moved = load(m, batch, sample, work == 0)
        if moved:
            is_resolved = _resolves_fractions(m)
        m.warm[0], m.value_unit[0] = 0, min(m.value_unit[0], 1.0)
        _magnify_costs(m)
        status = optimize(m, t, moved, YES, effort.patience)
        if status == OPTIMAL:
            status = _from_root(m, t, s, effort, budget) if is_resolved else DOUBTFUL
        m.warm[0], batch.status[sample] = 0, status
        work += store(m, batch, sample, t.work[0])
    return False


@inner_kernel
def _resolves_fractions(m: Model) -> bool:
    """Whether no integer variable's entry dwarfs the usual terms of its row."""
    least, most, resolved = m.activity, m.size, True
    small_value = m.value_unit[0] / 8
    fill(least, math.inf, m.rows)
    fill(most, 0.0, m.rows)
    for e in range(m.start[m.columns]):
        row, j, size = m.row_of[e], m.column_of[e], abs(m.entry[e])
        if size > 0 and m.lower[j] < m.upper[j]:
            least[row] = min(least[row], size if m.integer[j] else size * small_value)
            most[row] = max(most[row], size * m.integer[j])
    for row in range(m.rows):
        resolved &= most[row] <= ENTRY_RANGE * least[row]
    return resolved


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
def _from_root(m: Model, t: Tableau, s: Search, effort: Effort, budget: int) -> int:
    read_point(m, t)
    t.objective[0] = dot(m.cost, m.x, m.columns)
    polish(m)
    if not (certificates.is_feasible(m) and certificates.is_optimal(m, m.cost, m.cost)):
        return DOUBTFUL
    forget(m, s)
    status = _close_gap(m, t, s, effort, budget)
    if status in (DOUBTFUL, OVER_BUDGET):
        return status
    if s.best_cost[0] == math.inf:
        return INFEASIBLE
    copy(s.best, m.x, m.columns)
    polish(m)
    terms, each = certificates.cost_in_use(m, m.cost)
    sound = abs(dot(m.cost, m.x, m.columns) - s.best_cost[0]) <= DRIFT * (terms + 1e-3 * each)
    for j in range(m.columns):
        sound &= abs(m.cost[j]) <= COST_RANGE * min(each, 1.0)
    sound &= each >= 1e-3 or terms == 0  # or the tolerances were too coarse for it
    return OPTIMAL if sound and certificates.is_feasible(m) else DOUBTFUL


@inner_kernel
def _close_gap(m: Model, t: Tableau, s: Search, effort: Effort, budget: int) -> int:
    """A short plain search, and then one with cuts if they raise the bound by more than it did."""
    bound = s.proven[0] = t.objective[0]
    plain = min(int(effort.plain_search * t.work[0]), budget)
    if plain:
        status = _deepen(m, t, s, math.inf, plain, min(PATIENCE_WITH_BEST * plain, budget))
        if status != OVER_BUDGET:
            return status
        transfer(t, s.root, RESTORE)
    wanted = WORTH_CUTS * (s.proven[0] - bound)
    status = _add_cut_rounds(m, t, s.cutoff[0], wanted, effort)
    if status != OPTIMAL:
        return status
    lift = t.objective[0] - bound
    if plain and lift < wanted:
        transfer(t, s.root, RESTORE)
        lift = 0.0
    patience = min(effort.patience + 2 * t.work[0], budget)
    return _deepen(m, t, s, t.objective[0] + SEARCH_SHARE * lift, patience, budget)


@inner_kernel
def _deepen(m: Model, t: Tableau, s: Search, promising: float, patience: int, budget: int) -> int:
    """Search with a growing reach. Patience grows once `promising` is a proven bound."""
    bound, cutoff = t.objective[0], s.cutoff[0]
    shrink(m, t, cutoff - bound)
    used = transfer(t, s.root, SAVE)
    _, down, up, _ = choose_branch(m, t, s.history, math.inf)
    reach = FIRST_REACH * max(min(down, up), 1e-3, s.step[0])
    reach = max(reach, 1.3 * (s.proven[0] - bound))
    last_reach, last_work, tries = 0.0, 1, 0
    while True:
        tries, before = tries + 1, t.work[0]
        is_last = tries == MOST_TRIES or reach >= 0.6 * (cutoff - bound)
        aim = s.cutoff[0] = cutoff if is_last else bound + reach
        allowed = patience * (PATIENCE_FOR_SEARCH if s.proven[0] >= promising else 1)
        with_best = min(max(allowed, PATIENCE_WITH_BEST * patience), budget)
        status = close_all(m, t, s, used, min(allowed, budget), with_best)
        if is_last or s.cutoff[0] < aim:
            return status
        s.cutoff[0] = cutoff
        if status != CUT_OFF:
            return status
        # The work grows about exponentially with the reach, once the tree has some size.
        s.proven[0], work = aim, t.work[0] - before
        rate = math.log(max(work / last_work, 1.1)) / (reach - last_reach)
        step = max(math.log(GROWTH) / rate, 0.1 * reach) if work > 20 * used else math.inf
        last_reach, last_work = reach, work + 1
        reach += min(step, reach)
        transfer(t, s.root, RESTORE)


@inner_kernel
def _add_cut_rounds(m: Model, t: Tableau, cutoff: float, wanted: float, effort: Effort) -> int:
    """Stops early where the bound is not on course to rise by `wanted`."""
    first = t.objective[0]
    for turn in range(CUT_ROUNDS):
        before = t.objective[0]
        shrink(m, t, cutoff - before)
        if t.work[0] > 0.8 * effort.patience or not add_cuts(m, t, effort.most_rows):
            break
        fill(t.weight, 1.0, t.span)
        status = dual(t, cutoff, 2 * effort.patience)
        if status != OPTIMAL:
            return status
        drop_slack_cuts(m, t)
        lift = t.objective[0] - first
        if lift < wanted * (1 - 0.65 ** (turn + 1)) or t.objective[0] - before <= STALLED * lift:
            break
    return OPTIMAL
