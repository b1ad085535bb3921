"""One row of any weights, by the list of undominated sets (Nemhauser and Ullmann).

Where weights are much alike, bounds tell few branches apart, but most sets are beaten by another
that is both lighter and better.
"""

import numpy as np

from pno_lightning.jit import kernel
from pno_lightning.problems.knapsack.kernels import ROUNDING

MAX_SETS = 2_000_000  # over all items


def best_set(gain: np.ndarray, weight: np.ndarray, capacity: float) -> np.ndarray:
    """One feasible sample's optimum, or NaN past `MAX_SETS`. An absent item has 0 for both."""
    # Deciding to leave such an item out, rather than to take it, has a positive weight.
    flipped = weight < 0
    room = capacity + ROUNDING * abs(capacity) - (1 + ROUNDING) * weight[flipped].sum()
    gain, weight = np.where(flipped, -gain, gain), np.abs(weight)
    items = np.flatnonzero(gain > 0)
    items = items[np.argsort(weight[items] / gain[items], kind="stable")]
    loads, values = (np.append(0.0, each[items].cumsum()) for each in (weight, gain))
    taken = np.zeros(len(items), bool)
    if not _search(gain[items], weight[items], loads, values, room, taken, MAX_SETS):
        return np.full(len(gain), np.nan)
    flipped[items] ^= taken
    return flipped.astype(float)


@kernel
def _search(
    gain: np.ndarray,
    weight: np.ndarray,
    loads: np.ndarray,
    values: np.ndarray,
    room: float,
    taken: np.ndarray,
    limit: int,
) -> bool:
    """Items come best ratio first, and `loads` and `values` are their running sums.

    After each item, the sets from `start` to `end` rise in both load and value.
    """
    load, value = np.empty(limit), np.empty(limit)
    parent, has_item = np.empty(limit, np.int64), np.empty(limit, np.bool_)
    load[0] = value[0] = reached = 0.0
    start, end, count = 0, 1, len(gain)
    margin = 1e-9 * values[count]  # more than the running sums' rounding
    for item in range(count):
        without, with_item, size, best, last = start, start, end, -1.0, count
        while True:
            fits = with_item < end and load[with_item] + weight[item] <= room
            adds = fits and (without == end or load[with_item] + weight[item] < load[without])
            if not adds and without == end:
                break
            source = with_item if adds else without
            with_item, without = with_item + adds, without + (not adds)
            own_load, own = load[source] + adds * weight[item], value[source] + adds * gain[item]
            if own <= best:
                continue
            best = own
            # The later items up to `last` fit whole, and a share of the next bounds the rest.
            reach = room - own_load + loads[item + 1]
            while last > item + 1 and loads[last] > reach:
                last -= 1
            bound = own + values[last] - values[item + 1]
            if loads[last] < reach - 1e-9 * loads[count]:  # they fit, whatever the rounding
                reached = max(reached, bound)
            if last < count:
                bound += gain[last] * (reach - loads[last]) / weight[last]
            if bound + margin < reached:
                continue
            if size == limit:
                return False
            load[size], value[size], parent[size], has_item[size] = own_load, own, source, adds
            size += 1
        start, end = end, size
    chosen = end - 1
    for item in range(count - 1, -1, -1):
        taken[item], chosen = has_item[chosen], parent[chosen]
    return True
