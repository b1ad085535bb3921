"""Near-optimal prices for the regularised solve, by Mehrotra's interior-point method.

Newton's method on the dual needs many steps when a large model is nearly linear. This needs about
fifteen whatever γ is, though each is dearer. It minimises `curvature·‖x‖²/2 − gains·x`.

Each lower bound, upper bound and row, in that order, has a gap and a price. Both are positive, but
for an absent limit (price 0) and an equality (no gap, and a price of either sign). A step solves
for the rows' prices, or in a tall model for the variables, with the transposed matrix.
"""

import numpy as np

from pno_lightning.jit import kernel, summing_kernel
from pno_lightning.oracles.regularized.gram import Gram, factorize, substitute
from pno_lightning.problems.gate import System

ITERATIONS = 60
ACCURACY = 1e-7  # of the mean gap times price, relative to the curvature
TO_BOUNDARY = 0.995
FIRMNESS = 1e8  # an equality's weight, where a step solves for the variables


@kernel
def find_prices(
    system: System,
    side: System,
    is_tall: bool,
    gram: Gram,
    gains: np.ndarray,
    curvature: float,
    out: np.ndarray,
) -> None:
    """Set `out` to the rows' prices, for gains of at most 1. They are a start, and unchecked.

    `gram` belongs to `side`, which is `system`, or its transpose if it `is_tall`.
    """
    _, _, _, rhs, equal, lower, upper = system
    size, height = len(gains), len(rhs)
    total = 2 * size + height
    x, weights, slope, move = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    gaps, prices, paired = np.ones(total), np.zeros(total), np.zeros(total)
    gap_steps, price_steps, aims = np.zeros(total), np.zeros(total), np.zeros(total)
    excess, softness, firmness = np.empty(height), np.zeros(height), np.zeros(height)
    stiffness = np.empty(size)
    rows: np.ndarray = np.flatnonzero(rhs < np.inf)
    for j in range(size):
        margin = min((upper[j] - lower[j]) / 2, 1.0)
        x[j] = min(max(0.0, lower[j] + margin), upper[j] - margin)
        for k, gap in ((j, x[j] - lower[j]), (size + j, upper[j] - x[j])):
            if 0 < gap < np.inf:
                gaps[k], prices[k], paired[k] = gap, 1 / gap, 1.0
    _times(system, x, excess)
    for row in rows:
        k = 2 * size + row
        if not equal[row]:
            gaps[k] = np.maximum(abs(rhs[row] - excess[row]), 1.0)
            prices[k], paired[k] = 1 / gaps[k], 1.0
    row_prices, pairs = prices[2 * size :], max(_dot(paired, paired, paired), 1)
    members = np.flatnonzero(lower < upper) if is_tall else rows
    unmet = 1.0  # the share of the starting point's infeasibility that is left
    for _ in range(ITERATIONS):
        mean = _dot(gaps, prices, paired) / pairs
        if not (mean > ACCURACY * min(curvature, 1.0) or unmet > 1e-9):
            break
        for j in range(size):
            barrier = prices[j] / gaps[j] + prices[size + j] / gaps[size + j]
            weights[j] = (lower[j] < upper[j]) / (curvature + barrier)
            stiffness[j] = curvature + barrier
            slope[j] = gains[j] - curvature * x[j] + prices[j] - prices[size + j]
        _subtract_transposed(system, row_prices, slope)
        _times(system, x, excess)
        for row in rows:
            k = 2 * size + row
            excess[row] += paired[k] * gaps[k] - rhs[row]
            softness[row] = gaps[k] / prices[k] if paired[k] else 0.0
            firmness[row] = prices[k] / gaps[k] if paired[k] else FIRMNESS
        inner, diagonal = (firmness, stiffness) if is_tall else (weights, softness)
        factorize(side, gram, members, inner, diagonal, 1e-15, 1e-14)
        centre, length = 0.0, 0.0
        for corrector in range(2):
            for k in range(total):
                second_order = corrector * gap_steps[k] * price_steps[k]
                aims[k] = paired[k] * (centre - gaps[k] * prices[k] - second_order)
            state = gaps, prices, paired, aims, weights, firmness, slope, excess
            length = _step(
                system, is_tall, gram, rows, members, state, move, gap_steps, price_steps
            )
            cross = _dot(gaps, price_steps, paired) + _dot(gap_steps, prices, paired)
            change = length * cross + length**2 * _dot(gap_steps, price_steps, paired)
            centre = (mean + change / pairs) ** 3 / (mean**2 + 1e-300)
        if not length > 1e-8:
            break
        for j in range(size):
            x[j] += length * move[j]
        for k in range(total):
            gaps[k] += length * gap_steps[k]
            prices[k] += length * price_steps[k]
        unmet *= 1 - length
    out[:] = 0.0
    for row in rows:
        if equal[row] or row_prices[row] >= curvature * gaps[2 * size + row]:
            out[row] = row_prices[row]


@kernel
def _step(
    system: System,
    is_tall: bool,
    gram: Gram,
    rows: np.ndarray,
    members: np.ndarray,
    state: tuple[np.ndarray, ...],
    move: np.ndarray,
    gap_steps: np.ndarray,
    price_steps: np.ndarray,
) -> float:
    """Newton's step towards a change of `aims` in each gap times price, and how far it may go."""
    gaps, prices, paired, aims, weights, firmness, slope, excess = state
    size = len(move)
    pull, wanted, row_steps = np.empty(size), np.empty(len(members)), price_steps[2 * size :]
    misses = np.zeros(len(excess))
    for j in range(size):
        pull[j] = slope[j] + aims[j] / gaps[j] - aims[size + j] / gaps[size + j]
        move[j] = 0.0 if is_tall else weights[j] * pull[j]
    for row in rows:
        k = 2 * size + row
        misses[row] = excess[row] + (aims[k] / prices[k] if paired[k] else 0.0)
    if is_tall:
        for row in range(len(misses)):
            row_steps[row] = firmness[row] * misses[row]
        _subtract_transposed(system, row_steps, pull)
        _solve(gram, members, pull, wanted, move)
        _times(system, move, row_steps)
        for row in range(len(misses)):
            row_steps[row] = firmness[row] * (row_steps[row] + misses[row])
    else:
        _times(system, move, row_steps)
        for row in range(len(misses)):
            misses[row] += row_steps[row]
        _solve(gram, members, misses, wanted, row_steps)
        _subtract_transposed(system, row_steps, pull)
        for j in range(size):
            move[j] = weights[j] * pull[j]
    for k in range(2 * size, len(gaps)):
        gap_steps[k] = (aims[k] - gaps[k] * price_steps[k]) / prices[k] if paired[k] else 0.0
    for j in range(size):
        gap_steps[j], gap_steps[size + j] = paired[j] * move[j], -paired[size + j] * move[j]
    for k in range(2 * size):
        price_steps[k] = (aims[k] - prices[k] * gap_steps[k]) / gaps[k]
    fall = TO_BOUNDARY
    for k in range(len(gaps)):
        if paired[k]:
            fall = max(fall, -gap_steps[k] / gaps[k], -price_steps[k] / prices[k])
    return TO_BOUNDARY / fall


@kernel
def _solve(
    gram: Gram, members: np.ndarray, given: np.ndarray, packed: np.ndarray, out: np.ndarray
) -> None:
    for slot, member in enumerate(members):
        packed[slot] = given[member]
    substitute(gram, len(members), packed)
    out[:] = 0.0
    for slot, member in enumerate(members):
        out[member] = packed[slot]


@summing_kernel
def _dot(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k] * third[k]
    return total


@summing_kernel
def _times(system: System, x: np.ndarray, out: np.ndarray) -> None:
    start, columns, a, _, _, _, _ = system
    for row in range(len(out)):
        total = 0.0
        for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            total += a[entry] * x[columns[entry]]
        out[row] = total


@kernel
def _subtract_transposed(system: System, prices: np.ndarray, out: np.ndarray) -> None:
    start, columns, a, _, _, _, _ = system
    for row in range(len(prices)):
        for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            out[columns[entry]] -= a[entry] * prices[row]
