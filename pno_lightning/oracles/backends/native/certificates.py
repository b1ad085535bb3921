"""Proofs, from the model's own numbers, of what the simplex method claims.

Each test is relative to the terms that it sums, so none depends on a unit or trusts the tableau.
NaN fails them all.
"""

import math

from pno_lightning.jit import inner_kernel, summing_inner_kernel
from pno_lightning.oracles.backends.native.memory import Floats, at, fill
from pno_lightning.oracles.backends.native.model import Model

ROW_TOLERANCE = 1e-12
COST_TOLERANCE = 1e-9
ROUNDING = 2e-16


@inner_kernel
def _measure(m: Model) -> None:
    fill(m.activity, 0.0, m.rows)
    fill(m.size, 0.0, m.rows)
    for j in range(m.columns):
        if m.x[j] != 0:
            for e in range(m.start[j], m.start[j + 1]):
                m.activity[m.row_of[e]] += m.entry[e] * m.x[j]
                m.size[m.row_of[e]] += abs(m.entry[e] * m.x[j])


@inner_kernel
def _charge(m: Model) -> tuple[Floats, Floats]:
    """What the duals charge for each column, and the size of its terms."""
    totals, sizes = m.spare, at(m.spare, m.span)
    fill(m.spare, 0.0, 2 * m.span)
    for e in range(m.start[m.columns]):
        term = m.entry[e] * m.y[m.row_of[e]]
        totals[m.column_of[e]] += term
        sizes[m.column_of[e]] += abs(term)
    return totals, sizes


@inner_kernel
def is_feasible(m: Model) -> bool:
    """Whether `x` meets the bounds and the rows."""
    _measure(m)
    holds = True
    for j in range(m.columns):
        holds &= (m.lower[j] <= m.x[j]) & (m.x[j] <= m.upper[j]) & (abs(m.x[j]) < math.inf)
    for row in range(m.rows):
        slack, v = ROW_TOLERANCE * m.size[row], m.columns + row
        holds &= (m.lower[v] - slack <= m.activity[row]) & (m.activity[row] <= m.upper[v] + slack)
    return holds


@summing_inner_kernel
def cost_in_use(m: Model, sizes: Floats) -> tuple[float, float]:
    """The size of the objective's terms at `x`, and that size for each unit of `x`.

    A penalty that isn't paid counts for nothing here, so it can't hide the costs that are.
    """
    terms, amount = 0.0, 0.0
    for j in range(m.columns):
        terms += abs(sizes[j] * m.x[j])
        amount += abs(m.x[j]) * (sizes[j] != 0)
    if terms > 0:
        return terms, terms / amount
    least = 1.0
    for j in range(m.columns):
        least = min(least, abs(sizes[j]) if sizes[j] != 0 else 1.0)
    return 0.0, least


@inner_kernel
def is_optimal(m: Model, gradient: Floats, sizes: Floats) -> bool:
    """Whether the duals `y` prove `x` optimal, once `is_feasible` has passed it.

    `sizes` has the size of the terms in each entry of the objective's `gradient`.
    """
    for row in range(m.rows):
        tight = m.upper[m.columns + row] - m.activity[row] <= 100 * ROW_TOLERANCE * m.size[row]
        m.y[row] = m.y[row] if m.equal[row] | (tight & (m.y[row] < 0)) else 0.0
    terms, each = cost_in_use(m, sizes)
    tolerance, holds = min(COST_TOLERANCE * each, 1e-6), True
    charges, charge_sizes = _charge(m)
    for j in range(m.columns):
        reduced, size = gradient[j] - charges[j], charge_sizes[j] + abs(sizes[j])
        below, above = m.x[j] - m.lower[j], m.upper[j] - m.x[j]
        room = below if reduced > 0 else above
        error = abs(reduced) if room > 0 else -abs(reduced)
        holds &= (error + ROUNDING * size <= tolerance) | (m.lower[j] == m.upper[j])
        # A tiny cost still counts where its variable can go far.
        harmless = error * room <= 0.1 * COST_TOLERANCE * terms
        holds &= (error <= COST_TOLERANCE * size + 1e-5 * tolerance) | harmless
    return holds


@inner_kernel
def is_infeasible(m: Model) -> bool:
    """Whether the rows, weighted by `y`, ask for more than the bounds allow (Farkas's lemma)."""
    shortfall, terms = 0.0, 0.0
    for row in range(m.rows):
        if m.y[row] < 0 or m.equal[row]:
            shortfall += m.y[row] * m.upper[m.columns + row]
            terms += abs(m.y[row] * m.upper[m.columns + row])
        else:
            m.y[row] = 0.0
    charges, sizes = _charge(m)
    for j in range(m.columns):
        charge, size = charges[j], sizes[j]
        most = charge * (m.upper[j] if charge > 0 else m.lower[j])
        if abs(most) < math.inf or abs(charge) > ROW_TOLERANCE * size:
            shortfall -= most
            terms += abs(most)
    return shortfall > 1e-8 * terms


@inner_kernel
def is_ray(m: Model) -> bool:
    """Whether the cost falls without end in the direction `x`."""
    _measure(m)
    holds, slope, terms = True, 0.0, 0.0
    for j in range(m.columns):
        holds &= m.x[j] == 0 or (m.upper[j] if m.x[j] > 0 else -m.lower[j]) == math.inf
        slope += m.cost[j] * m.x[j]
        terms += abs(m.cost[j] * m.x[j])
    for row in range(m.rows):
        excess = abs(m.activity[row]) if m.equal[row] else m.activity[row]
        holds &= excess <= ROW_TOLERANCE * m.size[row] or m.upper[m.columns + row] == math.inf
    return holds and slope < -COST_TOLERANCE * terms
