"""The cheapest path through a directed network."""

import graphlib
from typing import Self

import numpy as np

from pno_lightning.errors import InfeasibleError, require_positive
from pno_lightning.jit import kernel
from pno_lightning.problems.base import Parameters
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.graphs import Edges, Graph, NetworkProblem


class ShortestPath(NetworkProblem):
    """Choose the edges of least total cost that lead from the source to the sink.

    Costs may be negative. If a whole cycle costs less than nothing, the optimum goes round it
    too, using each edge once at most.

    Args:
        edges: Pairs (from, to) of vertices, named or numbered from 0. A `Table` can supply them.
        source: Where the path starts.
        sink: Where it ends.
    """

    sense, objective = "min", "costs"

    def __init__(
        self,
        edges: Edges | None = None,
        source: int | str | None = None,
        sink: int | str | None = None,
    ) -> None:
        super().__init__()
        if edges is None:
            self.lacks = "edges"
            return
        self.graph = Graph(edges)
        self.remember(edges=self.graph.given)
        self.edges, self.size = self.graph.edges, len(self.graph.edges)
        self.source, self.sink = self.graph.ends(source, sink)
        tails, heads = self.edges.T.astype(np.uint32, order="C")
        self._network = tails, heads, self.source, self.sink, self.graph.vertices
        self._order = _forward_order(self.edges)

    @classmethod
    def grid(cls, rows: int, columns: int) -> Self:
        """From a grid's first corner to its last, going right or down.

        Each row's edges to the right come first, then its edges down, as in PyEPO.
        """
        require_positive(rows=rows, columns=columns)
        edges = []
        for row in np.arange(rows * columns).reshape(rows, columns).tolist():
            edges += [(vertex, vertex + 1) for vertex in row[:-1]]
            edges += [(vertex, vertex + columns) for vertex in row if vertex < (rows - 1) * columns]
        return cls(edges, 0, rows * columns - 1)

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        supply = np.zeros(self.graph.vertices)
        supply[[self.source, self.sink]] = 1, -1
        return Formulation.from_matrix(
            self.graph.incidence(), supply, equal=True, integer_vertices=True
        )

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        decisions = np.zeros_like(gains)
        if self._order is None:
            cut_off = _unit_flows(gains, mask, self._network, decisions)
        else:
            cut_off = _acyclic_paths(gains, mask, self._network, self._order, decisions)
        if cut_off >= 0:
            raise InfeasibleError(cut_off, "infeasible: its edges don't lead to the sink.")
        return decisions

    def guess_duals(
        self, gains: np.ndarray, mask: np.ndarray, gammas: np.ndarray
    ) -> np.ndarray | None:
        """Potentials that put half a unit on the best path: from zero, flow creeps along it."""
        if self._order is None:
            return None
        return _potentials(gains - gammas[:, None], mask, self._network, self._order)


Network = tuple[np.ndarray, np.ndarray, int, int, int]  # tails, heads, source, sink, vertices


def _forward_order(edges: np.ndarray) -> np.ndarray | None:
    """The edges, each after all that lead to it; None if there is a cycle."""
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for tail, head in edges.tolist():
        sorter.add(head, tail)
    try:
        rank = {vertex: place for place, vertex in enumerate(sorter.static_order())}
    except graphlib.CycleError:
        return None
    return np.argsort([rank[tail] for tail in edges[:, 0]], kind="stable").astype(np.uint32)


@kernel
def _acyclic_paths(
    gains: np.ndarray, mask: np.ndarray, network: Network, order: np.ndarray, out: np.ndarray
) -> int:
    """Returns the first sample without a path, or -1."""
    tails, heads, source, sink, vertices = network
    best, via = np.empty(vertices), np.zeros(vertices, np.uint32)
    for sample in range(len(gains)):
        _sweep(gains[sample], mask[sample % len(mask)], tails, heads, order, source, best, via)
        if best[sink] == -np.inf:
            return sample
        vertex = sink
        while vertex != source:
            out[sample, via[vertex]] = 1.0
            vertex = tails[via[vertex]]
    return -1


@kernel
def _potentials(
    gains: np.ndarray, mask: np.ndarray, network: Network, order: np.ndarray
) -> np.ndarray:
    """Half of what each vertex can still gain, less half of what can be gained on the way there."""
    tails, heads, source, sink, vertices = network
    potentials = np.zeros((len(gains), vertices))
    before, after, via = np.empty(vertices), np.empty(vertices), np.zeros(vertices, np.uint32)
    for sample in range(len(gains)):
        gain, present = gains[sample], mask[sample % len(mask)]
        _sweep(gain, present, tails, heads, order, source, before, via)
        _sweep(gain, present, heads, tails, order[::-1], sink, after, via)
        for vertex in range(vertices):
            if np.isfinite(after[vertex] - before[vertex]):
                potentials[sample, vertex] = (after[vertex] - before[vertex]) / 2
    return potentials


@kernel
def _sweep(
    gain: np.ndarray,
    present: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    order: np.ndarray,
    origin: int,
    best: np.ndarray,
    via: np.ndarray,
) -> None:
    """In one pass, the most that a path from `origin` gains to each vertex, and its last edge."""
    best[:] = -np.inf
    best[origin] = 0.0
    for edge in order:
        head, total = heads[edge], best[tails[edge]] + gain[edge]
        better = present[edge] & (total > best[head])
        via[head] = edge if better else via[head]
        best[head] = total if better else best[head]


@kernel
def _unit_flows(gains: np.ndarray, mask: np.ndarray, network: Network, out: np.ndarray) -> int:
    """Take every edge that gains, then restore each vertex's balance along cheapest paths."""
    tails, heads, source, sink, vertices = network
    surplus, via = np.empty(vertices, np.int64), np.empty(vertices, np.int64)
    distance = np.empty(vertices)
    for sample in range(len(gains)):
        gain, present, used = gains[sample], mask[sample % len(mask)], out[sample]
        surplus[:] = 0
        surplus[source], surplus[sink] = 1, -1
        for edge in range(len(gain)):
            if present[edge] and gain[edge] > 0:
                used[edge] = 1.0
                surplus[tails[edge]] -= 1
                surplus[heads[edge]] += 1
        while surplus.max() > 0:
            for vertex in range(vertices):
                distance[vertex], via[vertex] = 0.0 if surplus[vertex] > 0 else np.inf, -1
            _relax(gain, present, used, tails, heads, distance, via)
            vertex = int(surplus.argmin())
            if distance[vertex] == np.inf:
                return sample
            surplus[vertex] += 1
            while via[vertex] >= 0:
                edge, via[vertex] = via[vertex], -1
                vertex = heads[edge] if used[edge] else tails[edge]
                used[edge] = 1 - used[edge]
            surplus[vertex] -= 1
    return -1


@kernel
def _relax(
    gain: np.ndarray,
    present: np.ndarray,
    used: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    distance: np.ndarray,
    via: np.ndarray,
) -> None:
    """Bellman and Ford's passes, in which a used edge can be undone from its head."""
    for _ in range(len(distance)):
        changed = False
        for edge in range(len(gain)):
            start, end, cost = tails[edge], heads[edge], -gain[edge]
            if used[edge]:
                start, end, cost = end, start, -cost
            # The margin keeps rounding from making a free cycle look like a gain.
            margin = 1e-14 * (abs(distance[start]) + abs(cost))
            if present[edge] and distance[start] + cost + margin < distance[end]:
                distance[end], via[end], changed = distance[start] + cost, edge, True
        if not changed:
            return
