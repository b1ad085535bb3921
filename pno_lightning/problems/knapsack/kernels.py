"""Compiled exact algorithms for the knapsack. A batch of one row stands for all samples."""

import numpy as np

from pno_lightning.jit import kernel

ROUNDING = 1e-13  # 0.1 + 0.2 fits a capacity of 0.3
FITS = 1e-12  # looser, so that no order of summing rejects what the algorithms chose
MAX_TABLE_CELLS = 2**25
# Past these, the list of undominated sets or the general branch and bound is the better bet.
ONE_ROW_NODES, MAX_SEARCH_NODES = 20_000, 500_000


@kernel
def solve_by_table(
    gains: np.ndarray, mask: np.ndarray, weights: np.ndarray, capacity: np.ndarray, out: np.ndarray
) -> None:
    """Dynamic programming over the capacity, for the samples with small whole weights."""
    items = np.empty(gains.shape[1], np.int64)
    for sample in range(len(gains)):
        gain, present = gains[sample], mask[sample % len(mask)]
        weight, limit = weights[sample % len(weights), 0], capacity[sample % len(capacity), 0]
        count, total, whole = 0, 0.0, limit >= 0
        for item in range(len(gain)):
            if present[item]:
                whole &= weight[item] >= 0 and weight[item] == np.floor(weight[item])
                if gain[item] > 0 and weight[item] <= limit * (1 + ROUNDING):
                    items[count] = item
                    count += 1
                    total += weight[item]
        limit = min(limit * (1 + ROUNDING), total)
        if not whole or count * (limit + 1) > MAX_TABLE_CELLS:
            continue
        room = int(limit)
        taken = np.empty((count, room + 1), np.bool_)
        best, spare = np.zeros(room + 1), np.empty(room + 1)
        # Last item first, so that reading the table back favours earlier items under ties.
        for row in range(count - 1, -1, -1):
            _add_item(best, spare, taken[row], int(weight[items[row]]), gain[items[row]])
            best, spare = spare, best
        out[sample] = 0.0
        for row in range(count):
            if taken[row, room]:
                out[sample, items[row]] = 1.0
                room -= int(weight[items[row]])


@kernel
def shared_count(weights: np.ndarray, capacity: np.ndarray) -> int:
    """How many items fit, if all weights are equal and so are all capacities; else -1."""
    first = weights[0, 0, 0]
    if first <= 0 or (weights != first).any() or (capacity != capacity[0, 0]).any():
        return -1
    return int(min(capacity[0, 0] / first * (1 + ROUNDING), weights.shape[2]))


@kernel
def take_best(gains: np.ndarray, mask: np.ndarray, count: int) -> np.ndarray:
    """The `count` items of greatest gain, the earliest under ties, and none that gains nothing."""
    chosen, heap = np.zeros_like(gains), np.empty(count)
    for sample in range(len(gains) if count else 0):
        gain, present = gains[sample], mask[sample % len(mask)]
        heap[:] = 0.0  # the best gains so far, the least of them first
        for item in range(len(gain)):
            if gain[item] > heap[0] and present[item]:
                place, child = 0, 1
                while child < count:
                    if child + 1 < count and heap[child + 1] < heap[child]:
                        child += 1
                    if heap[child] >= gain[item]:
                        break
                    heap[place] = heap[child]
                    place, child = child, 2 * child + 1
                heap[place] = gain[item]
        ties = 0
        for best in heap:
            ties += best == heap[0] > 0
        for item in range(len(gain)):
            tied = (gain[item] == heap[0]) & (ties > 0) & present[item]
            ties -= tied
            chosen[sample, item] = tied | ((gain[item] > heap[0]) & present[item])
    return chosen


@kernel
def _add_item(
    old: np.ndarray, new: np.ndarray, taken: np.ndarray, weight: int, gain: float
) -> None:
    for room in range(weight):
        new[room], taken[room] = old[room], False
    # Slices keep the indices plain, which lets the loop vectorise.
    without, fitting, choice = old[weight:], new[weight:], taken[weight:]
    for room in range(len(without)):
        candidate = old[room] + gain
        choice[room] = candidate >= without[room]
        fitting[room] = max(candidate, without[room])


@kernel
def search(
    gains: np.ndarray,
    mask: np.ndarray,
    weights: np.ndarray,
    capacity: np.ndarray,
    prices: np.ndarray,
    out: np.ndarray,
) -> int:
    """Branch and bound, for any weights. Returns the first infeasible sample, or -1.

    `prices` merge the rows into the one that bounds the search. Past the node limit a sample's
    row of `out` is NaN.
    """
    for sample in range(len(gains)):
        gain, present = gains[sample].copy(), mask[sample % len(mask)]
        weight, room = (
            weights[sample % len(weights)].copy(),
            capacity[sample % len(capacity)].copy(),
        )
        rows, size = weight.shape
        flipped = np.zeros(size, np.bool_)
        merged, rank = np.zeros(size), np.full(size, np.inf)
        count = 0
        for row in range(rows):
            room[row] += ROUNDING * abs(room[row])
        for item in range(size):
            if not present[item]:
                continue
            for row in range(rows):
                merged[item] += prices[sample, row] * weight[row, item]
            # Deciding to leave such an item out, rather than to take it, has a positive weight.
            flipped[item] = merged[item] < 0
            frees_room = False
            for row in range(rows):
                if weight[row, item] < 0:
                    room[row] -= ROUNDING * weight[row, item]
                if flipped[item]:
                    room[row] -= weight[row, item]
                    weight[row, item] *= -1
                frees_room |= weight[row, item] < 0
            if flipped[item]:
                gain[item], merged[item] = -gain[item], -merged[item]
            if gain[item] > 0 or frees_room:
                rank[item] = -gain[item] / merged[item] if gain[item] > 0 else 0.0
                count += 1
        order = np.argsort(rank, kind="mergesort")[:count]
        chosen = np.zeros(size, np.bool_)
        limit = ONE_ROW_NODES if rows == 1 else MAX_SEARCH_NODES
        nodes = _branch(order, gain, weight, room, merged, prices[sample], chosen, limit)
        if nodes < 0:
            return sample
        for item in range(size):
            out[sample, item] = np.nan if nodes > limit else chosen[item] != flipped[item]
    return -1


@kernel
def _branch(
    order: np.ndarray,
    gain: np.ndarray,
    weight: np.ndarray,
    capacity: np.ndarray,
    merged: np.ndarray,
    prices: np.ndarray,
    chosen: np.ndarray,
    limit: int,
) -> int:
    """Depth first through the items in `order`. Returns the nodes visited, or -1 if none fits."""
    count, rows = len(order), len(capacity)
    # State by depth, since undoing a step by subtraction would let rounding build up.
    room, value = np.empty((count + 1, rows)), np.zeros(count + 1)
    relief = np.zeros((count + 1, rows))  # the room that items from this depth on could free
    for row in range(rows):
        room[0, row] = capacity[row]
        for depth in range(count - 1, -1, -1):
            relief[depth, row] = relief[depth + 1, row] - min(weight[row, order[depth]], 0.0)
    taken = np.zeros(count, np.bool_)
    best, depth, nodes = -np.inf, 0, 0
    while nodes <= limit:
        nodes += 1
        alive, merged_room = True, 0.0
        for row in range(rows):
            alive &= room[depth, row] + relief[depth, row] >= 0
            merged_room += prices[row] * room[depth, row]
        if alive:
            bound = value[depth]
            for item in order[depth:]:
                if gain[item] <= 0:
                    break
                if merged[item] > max(merged_room, 0.0):
                    bound += gain[item] * max(merged_room, 0.0) / merged[item]
                    break
                bound += gain[item]
                merged_room -= merged[item]
            alive = bound > best
        if alive and depth < count:
            taken[depth] = True
            value[depth + 1] = value[depth] + gain[order[depth]]
            for row in range(rows):
                room[depth + 1, row] = room[depth, row] - weight[row, order[depth]]
            depth += 1
            continue
        if alive:
            best = value[depth]
            for level in range(count):
                chosen[order[level]] = taken[level]
        while depth > 0 and not taken[depth - 1]:
            depth -= 1
        if depth == 0:
            return nodes if best > -np.inf else -1
        taken[depth - 1] = False
        value[depth] = value[depth - 1]
        for row in range(rows):
            room[depth, row] = room[depth - 1, row]
    return nodes


@kernel
def remove_until_fitting(
    decisions: np.ndarray, rank: np.ndarray, weights: np.ndarray, capacity: np.ndarray
) -> np.ndarray:
    """Take out the chosen item of least rank, the earliest under ties, until the rest fit."""
    for sample, chosen in enumerate(decisions):
        while True:
            fitting, first = True, -1
            for row, limit in enumerate(capacity[sample]):
                load = 0.0
                for item in range(len(chosen)):
                    load += weights[sample, row, item] * chosen[item]
                fitting &= load <= limit + ROUNDING * abs(limit)
            for item in range(len(chosen)):
                if chosen[item] and (first < 0 or rank[sample, item] < rank[sample, first]):
                    first = item
            if fitting or first < 0:
                break
            chosen[first] = 0.0
    return decisions


@kernel
def fill_by_ratio(
    gains: np.ndarray, mask: np.ndarray, weights: np.ndarray, capacity: np.ndarray
) -> np.ndarray:
    """The relaxation's optimum for one row of positive weights."""
    shares, rank = np.zeros_like(gains), np.empty(gains.shape[1])
    for sample in range(len(gains)):
        weight, room = weights[sample % len(weights), 0], capacity[sample % len(capacity), 0]
        for item in range(len(rank)):
            rank[item] = -gains[sample, item] * mask[sample % len(mask), item] / weight[item]
        for item in np.argsort(rank, kind="mergesort"):
            if rank[item] >= 0 or room <= 0:
                break
            shares[sample, item] = min(1.0, room / weight[item])
            room -= weight[item]
    return shares
