"""The cheapest routes, where the groups of customers that fit a vehicle are few enough to list.

Dynamic programming prices each group's best route. The linear program that shares the customers
out among groups then gives each customer a price, against which few groups are cheap enough to be
in an optimum, and a search goes through those. Any prices would do: poor ones only slow it down.
"""

from typing import NamedTuple

import numpy as np

from pno_lightning.jit import inner_kernel, kernel, summing_kernel
from pno_lightning.problems.tours.base import OVERLOAD, edge_between, signed, square

MOST_CUSTOMERS = 62  # a group is a set of bits
MOST_ENTRIES = 2**23
MOST_STEPS = 3 * 10**8  # of the search
FIRST_ALLOWANCE, WIDENING = 0.02, 1.6  # the first is a share of the edge costs' spread
SHORTLIST = 300  # the most groups that one round adds to the linear program


class Groups(NamedTuple):
    """Sets of customers, by size, and the empty one first; an entry is a member."""

    bits: np.ndarray
    load: np.ndarray
    start: np.ndarray  # of each group's entries, whose members ascend
    member: np.ndarray
    without: np.ndarray  # for each entry, the group that lacks that member
    customers: int


def groups_that_fit(loads: np.ndarray) -> Groups | None:
    """All the groups whose loads add up to 1 at most, unless they are too many."""
    if len(loads) > MOST_CUSTOMERS:
        return None
    bits, load, size = np.zeros(1, np.int64), np.zeros(1), np.zeros(1, np.int64)
    for customer, own in enumerate(loads):
        fits = load + own <= 1 + OVERLOAD
        bits, load = np.append(bits, bits[fits] | 1 << customer), np.append(load, load[fits] + own)
        size = np.append(size, size[fits] + 1)
        if size.sum() > MOST_ENTRIES:
            return None
    order = np.argsort(size, kind="stable")  # loops of equal length in a row are predictable
    ascending, bits, load, size = bits, bits[order], load[order], size[order]
    flags = np.unpackbits(bits.astype("<i8").view(np.uint8), bitorder="little").reshape(-1, 64)
    group, member = flags.nonzero()
    without = order.argsort()[ascending.searchsorted(bits[group] ^ 1 << member)].astype(np.uint32)
    start = np.append(0, size.cumsum()).astype(np.uint32)
    return Groups(bits, load, start, member.astype(np.uint8), without, len(loads))


def cheapest_routes(
    edge_costs: np.ndarray, groups: Groups, fewest: int, most: int, stops: int, decision: np.ndarray
) -> bool:
    """Count the edges of `fewest` to `most` routes, each of `stops` or more, in `decision`.

    Returns False where there are no such routes, or the search is too long.
    """
    finite = edge_costs[np.isfinite(edge_costs)]
    if not len(finite):
        return False
    unit = np.median(np.abs(finite - np.median(finite))) or np.abs(finite).max() or 1.0
    costs = square(edge_costs / unit, groups.customers + 1, np.inf)
    paths, prices = _route_costs(costs, groups, stops)
    excess, per_route = _reduced_costs(prices, groups, fewest, most)
    ceiling = most * (excess[np.isfinite(excess)].max(initial=0) + abs(per_route)) + 1
    allowance, steps = FIRST_ALLOWANCE, np.array([MOST_STEPS])
    load = groups.load[1 : groups.customers + 1].sum()
    fleet_costs = per_route * (np.arange(most + 1) - (fewest if per_route > 0 else most))
    while allowance < WIDENING * ceiling and steps[0] > 0:
        cheap = np.flatnonzero(excess <= allowance)
        first = groups.member[groups.start[cheap]]
        order = np.lexsort((excess[cheap], first))
        cheap, starts = cheap[order], np.searchsorted(first[order], range(groups.customers + 1))
        listed = groups.bits[cheap], groups.load[cheap], excess[cheap], starts
        chosen = _best_partition(*listed, fleet_costs, load, allowance, steps)
        if len(chosen) and steps[0] > 0:
            for group in cheap[chosen]:
                _trace(costs, paths, groups, group, decision)
            return True
        allowance *= WIDENING
    return False


@inner_kernel
def _best_entry(
    costs: np.ndarray, paths: np.ndarray, groups: Groups, group: int, node: int
) -> tuple[float, int]:
    """The cheapest way from the depot through a group to a node, and the entry that comes last."""
    least, best = np.inf, -1
    for entry in range(groups.start[group], groups.start[group + 1]):
        cost = paths[entry] + costs[node, groups.member[entry] + 1]
        best = signed(entry) if cost < least else best
        least = min(least, cost)
    return least, best


@kernel
def _route_costs(costs: np.ndarray, groups: Groups, stops: int) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest path that ends at each entry, and the cheapest route through each group."""
    paths, prices = np.empty(len(groups.member)), np.empty(len(groups.bits))
    start, member = groups.start, groups.member
    for group in range(len(prices)):
        price = np.inf
        for entry in range(start[group], start[group + 1]):
            rest, node = groups.without[entry], np.uint32(member[entry] + 1)
            least = np.inf if rest else costs[0, node]
            for last in range(start[rest], start[np.uint32(rest + 1)]):
                least = min(least, paths[last] + costs[node, np.uint32(member[last] + 1)])
            paths[entry] = least
            price = min(price, least + costs[0, node])
        prices[group] = price if start[group + 1] - start[group] >= stops else np.inf
    return paths, prices


@kernel
def _trace(
    costs: np.ndarray, paths: np.ndarray, groups: Groups, group: int, decision: np.ndarray
) -> None:
    node = signed(0)
    while group:
        entry = _best_entry(costs, paths, groups, group, node)[1]
        before = signed(groups.member[entry]) + 1
        decision[edge_between(node, before, len(costs))] += 1
        node, group = before, signed(groups.without[entry])
    decision[edge_between(node, signed(0), len(costs))] += 1


def _reduced_costs(
    prices: np.ndarray, groups: Groups, fewest: int, most: int
) -> tuple[np.ndarray, float]:
    """Each group's price above its customers' and a route's, none below 0; and a route's.

    The rows are the customers, then at most and at least so many routes. Their right-hand sides
    are nudged apart so that the simplex method doesn't stall.
    """
    count, finite = groups.customers, prices[np.isfinite(prices)]
    amounts = np.append(np.ones(count), [most + 1e-3, fewest - 1e-3])
    amounts[:count] += 1e-6 * np.sqrt(np.arange(count) + 2)
    duals = np.full(count + 2, 10 * np.abs(finite).max(initial=1.0))  # a stand-in fills each row
    duals[count], inverse = 0.0, np.eye(count + 2)
    excess = _excess(prices, groups, duals)
    columns, costs = np.eye(count + 2)[count:] * [[1], [-1]], np.zeros(2)  # two slacks at first
    for _ in range(100):
        best = _shortlist(excess, SHORTLIST)
        best = best[excess[best] < -1e-7]
        members = groups.bits[best, None] >> np.arange(count) & 1
        columns = np.vstack([columns, np.hstack([members, np.ones((len(best), 2))])])
        costs = np.append(costs, prices[best])
        if not _pivot(columns, costs, inverse, amounts, duals):
            break
        excess = _excess(prices, groups, duals)
    least = excess.min(initial=0)
    return excess - least, duals[count:].sum() + least


@kernel
def _excess(prices: np.ndarray, groups: Groups, duals: np.ndarray) -> np.ndarray:
    excess = np.empty(len(prices))
    excess[0] = duals[-1] + duals[-2]
    for group in range(1, len(prices)):
        entry = groups.start[group]
        excess[group] = excess[groups.without[entry]] + duals[groups.member[entry]]
    for group in range(len(prices)):
        excess[group] = prices[group] - excess[group]
    return excess


@kernel
def _shortlist(excess: np.ndarray, length: int) -> np.ndarray:
    """The best group of each stretch of the list. The best of all would be too much alike."""
    stretch = len(excess) // length + 1
    best = np.arange(0, len(excess), stretch)
    for place in range(len(best)):
        least = np.inf
        for group in range(
            np.uint64(best[place]), np.uint64(min(best[place] + stretch, len(excess)))
        ):
            if excess[group] < least:
                least, best[place] = excess[group], group
    return best


@summing_kernel
def _pivot(
    columns: np.ndarray,
    prices: np.ndarray,
    inverse: np.ndarray,
    amounts: np.ndarray,
    duals: np.ndarray,
) -> int:
    """The revised simplex method on those columns. Returns the number of its pivots."""
    rows, change = len(duals), np.empty(len(duals))
    for pivots in range(10 * rows):
        least, entering = -1e-7, -1
        for column in range(len(prices)):
            reduced = prices[column]
            for row in range(rows):
                reduced -= columns[column, row] * duals[row]
            if reduced < least:
                least, entering = reduced, column
        ratio, leaving = np.inf, -1
        for row in range(rows if entering >= 0 else 0):
            change[row] = 0.0
            for k in range(rows):
                change[row] += inverse[row, k] * columns[entering, k]
            if change[row] > 1e-7 and amounts[row] / change[row] < ratio:
                ratio, leaving = amounts[row] / change[row], row
        if leaving < 0:
            return pivots
        for k in range(rows):
            scaled = inverse[leaving, k] / change[leaving]
            for row in range(rows):
                inverse[row, k] -= change[row] * scaled
            inverse[leaving, k], duals[k] = scaled, duals[k] + least * scaled
            amounts[k] -= ratio * change[k]
        amounts[leaving] = ratio
    return 10 * rows


@kernel
def _best_partition(
    bits: np.ndarray,
    loads: np.ndarray,
    excess: np.ndarray,
    starts: np.ndarray,
    fleet_costs: np.ndarray,
    load: float,
    cutoff: float,
    steps: np.ndarray,
) -> np.ndarray:
    """The groups that serve everyone at the least excess below the cutoff, by depth-first search.

    They are listed by their first customer, from `starts`, and then by excess.
    """
    most, everyone = len(fleet_costs) - 1, (1 << len(starts) - 1) - 1
    at, end = np.zeros(most, np.int64), np.zeros(most, np.int64)
    served, spent, left = np.zeros(most, np.int64), np.zeros(most), np.zeros(most)
    best, routes, depth = np.zeros(most, np.int64), 0, 0
    at[0], end[0], left[0] = -1, starts[1], load
    while depth >= 0 and steps[0] > 0:
        steps[0] -= 1
        group = at[depth] = at[depth] + 1
        if group == end[depth] or spent[depth] + excess[group] >= cutoff:
            depth -= 1
            continue
        if bits[group] & served[depth]:
            continue
        now, total = served[depth] | bits[group], spent[depth] + excess[group]
        if now == everyone:
            if total + fleet_costs[depth + 1] < cutoff:
                cutoff, routes = total + fleet_costs[depth + 1] - 1e-12, depth + 1
                for k in range(routes):
                    best[k] = at[k]
        elif depth + 1 < most and left[depth] - loads[group] <= most - depth - 1 + 1e-6:
            customer, depth = 0, depth + 1
            while now >> customer & 1:
                customer += 1
            at[depth], end[depth] = starts[customer] - 1, starts[customer + 1]
            served[depth], spent[depth], left[depth] = now, total, left[depth - 1] - loads[group]
    return best[:routes]
