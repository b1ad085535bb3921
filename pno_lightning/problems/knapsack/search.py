"""Branch and bound for knapsacks with any weights."""

import numpy as np

from pno_lightning.errors import InfeasibleError
from pno_lightning.jit import kernel
from pno_lightning.problems.base import Parameters
from pno_lightning.problems.knapsack import kernels
from pno_lightning.problems.knapsack.frontier import best_set

# The relaxation's fractional items all gain just what they are charged. Prices lower by this share
# of the largest gain put the fuller item first, rather than leave their order to rounding.
NUDGE = 2e-9


def branch_and_bound(gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
    weights, capacity = parameters["weights"], parameters["capacity"]
    prices = np.ones((len(gains), weights.shape[1]))
    if weights.shape[1] > 1:  # any prices give a valid bound; the relaxation's give a tight one
        relaxation_prices(gains, mask, weights, capacity, prices)
    decisions = np.empty_like(gains)
    infeasible = kernels.search(gains, mask, weights, capacity, prices, decisions)
    if infeasible >= 0:
        raise InfeasibleError(infeasible)
    for sample in np.flatnonzero(np.isnan(decisions[:, 0])) if weights.shape[1] == 1 else ():
        present, weight = mask[sample % len(mask)], weights[sample % len(weights), 0]
        limit = capacity[sample % len(capacity), 0]
        decisions[sample] = best_set(gains[sample] * present, weight * present, limit)
    return decisions


@kernel
def relaxation_prices(
    gains: np.ndarray, mask: np.ndarray, weights: np.ndarray, capacity: np.ndarray, out: np.ndarray
) -> None:
    """The duals of the rows, by the dual simplex method with long steps."""
    rows, size = weights.shape[1:]
    width = size + rows  # the items, then each row's spare room
    # Below the rows, the reduced gains. The last column has the basic variables' values.
    table, basic = np.empty((rows + 1, width + 1)), np.empty(rows, np.int64)
    side = np.empty(width)  # the way that each variable can move, or 0 if it is basic or absent
    listed, ratio = np.empty(width, np.int64), np.empty(width)
    for sample in range(len(gains)):
        weight, largest = weights[sample % len(weights)], 0.0
        for j in range(width):
            present = j < size and mask[sample % len(mask), j]
            table[rows, j] = gains[sample, j] if present else 0.0
            largest = max(largest, abs(table[rows, j]))
            side[j] = (-1.0 if table[rows, j] > 0 else 1.0) * present
        for row in range(rows):
            basic[row], room = size + row, capacity[sample % len(capacity), row]
            for j in range(width):
                table[row, j] = weight[row, j] if j < size else 1.0 * (j == size + row)
                room -= table[row, j] * (side[j] < 0)
            table[row, width] = room
        for _ in range(20 * rows):
            row, excess = -1, 0.0
            for other in range(rows):
                value = table[other, width]
                outside = value - 1 if basic[other] < size and value > 1 else min(value, 0.0)
                if abs(outside) > abs(excess):
                    row, excess = other, outside
            entering = _long_step(table, side, row, excess, size, listed, ratio) if excess else -1
            if entering < 0:
                break
            side[basic[row]] = -1.0 if excess > 0 else 1.0
            table[row, width] -= excess > 0
            factor = 1 / table[row, entering]
            for j in range(width + 1):
                table[row, j] *= factor
            for other in range(rows + 1):
                factor = table[other, entering]
                for j in range(width + 1 if other != row else 0):
                    table[other, j] -= factor * table[row, j]
            table[row, width] += side[entering] < 0
            basic[row], side[entering] = entering, 0.0
        for row in range(rows):
            price = -table[rows, size + row]
            for other in range(rows):
                if basic[other] < size:
                    price -= NUDGE * largest * table[other, width] * table[other, size + row]
            out[sample, row] = price if 0 < price < np.inf else 0.0


@kernel
def _long_step(
    table: np.ndarray,
    side: np.ndarray,
    row: int,
    excess: float,
    size: int,
    listed: np.ndarray,
    ratio: np.ndarray,
) -> int:
    """Flip the items that remove the excess most cheaply. Returns the one that ends it, or -1.

    That one is a weighted median, which is found by partitioning, without a sort.
    """
    rows, start, end, missing = len(table) - 1, 0, 0, abs(excess)
    for j in range(len(side)):
        listed[end], ratio[j] = j, abs(table[rows, j] / table[row, j])
        end += table[row, j] * side[j] * excess > 0
    while start < end:
        middle, split, reach = (start + end) // 2, start, 0.0
        chosen, listed[middle] = listed[middle], listed[end - 1]
        for k in range(start, end - 1):
            j = listed[k]
            cheaper = ratio[j] < ratio[chosen] or (ratio[j] == ratio[chosen] and k < middle)
            listed[k], listed[split] = listed[split], j
            split += cheaper
            reach += (abs(table[row, j]) if j < size else np.inf) if cheaper else 0.0
        if reach >= missing:
            end = split
            continue
        listed[end - 1], listed[split] = listed[split], chosen
        missing -= reach
        enters = chosen >= size or abs(table[row, chosen]) >= missing
        for k in range(start, split + (not enters)):
            j = listed[k]
            for other in range(rows):
                table[other, -1] -= table[other, j] * side[j]
            side[j] = -side[j]
        if enters:
            return chosen
        start, missing = split + 1, missing - abs(table[row, chosen])
    return -1
