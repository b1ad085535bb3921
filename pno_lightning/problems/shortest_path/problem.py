"""The cheapest path through a directed network."""

import graphlib
from typing import Self

import numpy as np

from pno_lightning.errors import InfeasibleError, InvalidSampleError, SolverError, require_positive
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.graphs import Edges, Graph, NetworkProblem
from pno_lightning.problems.parameters import (
    Parameter,
    Parameters,
    fixed_value,
    flattened,
    item_parameter,
)
from pno_lightning.problems.shortest_path import kernels

ENDS = ("source", "sink")


class ShortestPath(NetworkProblem):
    """Choose the edges of least total cost that lead from the source to the sink.

    The result is always a path, which visits no vertex twice. Costs may be negative. Where a whole
    cycle costs less than nothing, true costs get an exact search, and predicted costs below zero
    count as zero.

    Args:
        edges: Pairs (from, to) of vertices, named or numbered from 0. A `Table` can supply them.
        source: Where the path starts. Without it, each sample gives its own, by name or number.
        sink: Where it ends, in the same way.

    Example:
        >>> import pno_lightning as pno
        >>> roads = pno.Oracle(ShortestPath([("a", "b"), ("b", "c"), ("a", "c")], sink="c"))
        >>> roads.solve([[1, 1, 3], [1, 1, 3]], source=["a", "b"]).tolist()
        [[1.0, 1.0, 0.0], [0.0, 1.0, 0.0]]
    """

    sense, objective = "min", "costs"

    def __init__(
        self,
        edges: Edges | None = None,
        source: int | str | None = None,
        sink: int | str | None = None,
    ) -> None:
        given = dict(zip(ENDS, (source, sink), strict=True))
        if edges is None:
            ends = {
                n: Parameter((), optional=end is not None, choices={}) for n, end in given.items()
            }
            super().__init__(None, **ends)
            self.awaits = "edges"
            return
        self.graph = graph = Graph(edges)
        self._remember(edges=graph.given)
        self.edges, count = graph.edges, len(graph.edges)
        if source is not None and sink is not None:
            graph.ends(source, sink)
        choices = {name: number for number, name in enumerate(graph.names())}
        numbers = {n: None if end is None else graph.number(n, end) for n, end in given.items()}
        super().__init__(
            count,
            costs=item_parameter(
                count, items=graph.edge_names(), in_constraints=False, may_omit=True
            ),
            **{
                n: Parameter((), fixed_value(n, end), choices=choices) for n, end in numbers.items()
            },
        )
        self._tails, self._heads = self.edges.T.astype(np.uint32, order="C")
        self._order = _forward_order(self.edges)
        self._balance = Formulation.from_matrix(
            graph.incidence, 0.0, equal=True, integer_vertices=True
        )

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

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        ends = {name: flattened(name, (), parameters[name])[:, 0] for name in ENDS}
        for name, numbers in ends.items():
            strange = (numbers % 1 != 0) | (numbers < 0) | (numbers >= self.graph.vertices)
            if strange.any():
                sample, last = int(strange.argmax()), self.graph.vertices - 1
                cause = f"its {name} is {numbers[sample]:g}, but vertices go from 0 to {last}."
                raise InvalidSampleError(sample, cause)
        return {name: numbers.astype(np.int64) for name, numbers in ends.items()}

    def _network(self, parameters: Parameters) -> kernels.Network:
        return (
            self._tails,
            self._heads,
            parameters["source"],
            parameters["sink"],
            self.graph.vertices,
        )

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        leaving, arriving = (np.arange(self.graph.vertices) == parameters[n][:, None] for n in ENDS)
        return self._balance.with_arrays(rhs=1.0 * leaving - arriving)

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        decisions, network = np.zeros_like(gains), self._network(parameters)
        if self._order is None:
            cut_off = kernels.unit_flows(gains, mask, network, decisions)
        else:
            cut_off = kernels.acyclic_paths(gains, mask, network, self._order, decisions)
        if cut_off >= 0:
            raise InfeasibleError(cut_off, "infeasible: its edges don't lead to the sink.")
        return decisions

    def fits(self, decisions: np.ndarray, parameters: Parameters) -> np.ndarray:
        if self._order is not None:  # without cycles, every unit flow is a path
            return np.ones(len(decisions), bool)
        return kernels.are_paths(np.ascontiguousarray(decisions), self._network(parameters))

    def tighten(
        self,
        decisions: np.ndarray,
        gains: np.ndarray,
        mask: np.ndarray,
        parameters: Parameters,
        predicted: bool,
    ) -> np.ndarray:
        """Replace each least-cost flow that has a loop by a path."""
        for sample in (
            () if self._order is not None else np.flatnonzero(~self.fits(decisions, parameters))
        ):
            costs = np.maximum(-gains[sample], 0.0 if predicted else -np.inf)
            source, sink = (int(parameters[name][sample % len(parameters[name])]) for name in ENDS)
            graph = self._tails, self._heads, (source, sink, self.graph.vertices)
            if not kernels.simple_path(costs, mask[sample % len(mask)], *graph, decisions[sample]):
                raise SolverError(
                    int(sample),
                    "a cycle costs less than nothing, and the search for the cheapest path without "
                    "a loop reached its limit. Check the costs' signs.",
                )
        return decisions

    def guess_duals(
        self, gains: np.ndarray, mask: np.ndarray, gammas: np.ndarray
    ) -> np.ndarray | None:
        """Potentials that put half a unit on the best path: from zero, flow creeps along it."""
        ends = {name: value for name in ENDS if (value := self.parameters[name].value) is not None}
        if self._order is None or len(ends) < 2:
            return None
        network = self._network({name: value.astype(np.int64) for name, value in ends.items()})
        return kernels.potentials(gains - gammas[:, None], mask, network, self._order)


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
