"""What tours and routes share: edges between all nodes, and rows against stray loops."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError
from pno_lightning.jit import kernel
from pno_lightning.problems.base import Problem
from pno_lightning.problems.formulation import Rows
from pno_lightning.problems.parameters import item_parameter

MOST_NODES = 1000
OVERLOAD = 1e-9  # the share of a capacity by which rounding may exceed it
BROKEN = 1e-4  # by this much or more; a whole point breaks a row by 1

# Unsigned indices are faster in kernels, but mixed with signed ones they would become floats.
signed = cast(Callable[[Any], int], np.int64)


class RoundTrips(Problem):
    """Costs and decisions have an entry for each pair of nodes: (0, 1), (0, 2), …, (1, 2), …"""

    sense, objective = "min", "costs"

    def __init__(self, nodes: int | list[str], fewest: int) -> None:
        count = nodes if isinstance(nodes, int | np.integer) else np.size(nodes)
        if not fewest <= count <= MOST_NODES:
            raise InputError(
                f"{type(self).__name__} takes {fewest} to {MOST_NODES:,} nodes, not {nodes!r}."
            )
        self.names = list(map(str, nodes if isinstance(nodes, list | tuple) else range(count)))
        if len(set(self.names)) != count:
            raise InputError("the nodes' names must differ.")
        self.nodes, self.edges = int(count), np.column_stack(np.triu_indices(count, 1))
        self.loads = np.zeros(count)  # each node's share of a vehicle
        items = {pair: place for place, pair in enumerate(itertools.combinations(self.names, 2))}
        costs = item_parameter(len(items), items=items, in_constraints=False, may_omit=True)
        super().__init__(len(items), costs=costs)

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """`[nodes, edges]`."""
        each = np.arange(len(self.edges)).repeat(2)
        return sparse.csr_array((np.ones(len(each)), (self.edges.ravel(), each)))

    def separate(self, point: np.ndarray) -> Rows | None:
        """Rows that the point breaks: a set of nodes has room for a way in and out of each trip."""
        sets, limits = _crowded_sets(point, self.loads)
        if not len(limits):
            return None
        sets, first = np.unique(sets, axis=0, return_index=True)
        return sparse.csr_array(sets[:, self.edges].all(axis=2), dtype=float), limits[first]

    def routes(self, decision: np.ndarray) -> list[list[int]]:
        """One decision's trips, each as the nodes that it visits from node 0 back to node 0."""
        decision = np.array(decision.tolist() if hasattr(decision, "tolist") else decision, float)
        if decision.ndim != 1 or not self.formulation(len(self.edges), {}).admits(decision[None]):
            raise InputError("routes() takes one feasible decision, with an entry for each edge.")
        unused = np.zeros((self.nodes, self.nodes), int)
        unused[*self.edges.T] = unused[*self.edges.T[::-1]] = decision.round()
        routes = []
        while unused[0].any():
            route = [0]
            while len(route) == 1 or route[-1]:
                route.append(int(unused[route[-1]].nonzero()[0][0]))
                unused[route[-2:], route[:-3:-1]] -= 1
            routes.append(route)
        return routes


@kernel
def square(entries: np.ndarray, nodes: int, diagonal: float) -> np.ndarray:
    """The symmetric matrix with that upper triangle."""
    matrix, edge = np.empty((nodes, nodes)), 0
    for i in range(nodes):
        matrix[i, i] = diagonal
        for j in range(i + 1, nodes):
            matrix[i, j] = matrix[j, i] = entries[edge]
            edge += 1
    return matrix


@kernel
def edge_between(i: int, j: int, nodes: int) -> int:
    low, high = min(i, j), max(i, j)
    return low * (2 * nodes - low - 3) // 2 + high - 1


@kernel
def _crowded_sets(point: np.ndarray, loads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each node but 0, add the most attached node in turn, and keep the most crowded set.

    Such a set passes through its whole component, so a whole point that breaks a row is found out.
    """
    nodes, is_whole = len(loads), True
    for value in point:
        is_whole &= value == np.rint(value)
    used, seen = square(point, nodes, 0.0), np.zeros(nodes, np.bool_)
    sets, limits, found = np.zeros((nodes, nodes), np.bool_), np.zeros(nodes), 0
    order, attached = np.zeros(nodes, np.int64), np.zeros(nodes)
    for start in range(1, nodes):
        if is_whole and seen[start]:
            continue
        for other in range(nodes):
            attached[other] = 0.0
        node, size, inside, load, worst, worst_size = start, 0, 0.0, 0.0, BROKEN, 0
        while node:
            order[size], seen[node] = node, True
            size, inside, load = size + 1, inside + attached[node], load + loads[node]
            limit = size - max(1.0, np.ceil(load - OVERLOAD))
            if inside - limit > worst:
                worst, worst_size, limits[found] = inside - limit, size, limit
            attached[node], added, node = -np.inf, node, 0
            for other in range(1, nodes):
                attached[other] += used[added, other]
                if attached[other] > attached[node]:
                    node = other
        for place in range(worst_size):
            sets[found, order[place]] = True
        found += worst_size > 0
    return sets[:found], limits[:found]
