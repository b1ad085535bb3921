"""Minimum-cost vertex cover, in which one edge may go uncovered."""

import numpy as np
from scipy import sparse

from pno_lightning.errors import InfeasibleError, InputError
from pno_lightning.jit import kernel
from pno_lightning.problems.base import Correction, Penalty, Plan, Problem, adopt_repair
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.graphs import Edges, Graph, per_edge
from pno_lightning.problems.parameters import Parameters, item_parameter

MAX_SEARCH_NODES = 200_000
OPEN, OUT, IN = -1, 0, 1


class VertexCover(Problem):
    """Choose vertices of least total cost that touch every edge.

    Given `edge_values`, the edge of smallest value (the first, under ties) needs no cover. If a
    plan left out the wrong edge, the correction adds both ends of it.

    Args:
        edges: Pairs of vertices, named or numbered from 0.
        vertices: Their number; by default, one more than the highest in `edges`.
        costs: Fixed costs, where only the edge values vary.
        edge_values: Fixed edge values.
        correction: Your own correction.
        penalty: Your own penalty; by default there is none.

    Example:
        >>> import pno_lightning as pno
        >>> pno.Oracle(VertexCover([("a", "b"), ("b", "c")])).solve([[1, 3, 1]]).tolist()
        [[1.0, 0.0, 1.0]]
    """

    sense, objective = "min", "costs"

    def __init__(
        self,
        edges: Edges,
        vertices: int | None = None,
        costs: list[float] | None = None,
        edge_values: list[float] | None = None,
        correction: Correction | None = None,
        penalty: Penalty | None = None,
    ) -> None:
        self.graph = Graph(edges)
        self._remember(edges=self.graph.given)
        self.edges = self.graph.edges
        if vertices is not None and vertices <= self.edges.max():
            raise InputError(f"vertices is {vertices}, but an edge has vertex {self.edges.max()}.")
        size, count = vertices or int(self.edges.max()) + 1, len(self.edges)
        places = {(name,): place for place, name in enumerate(self.graph.names(size))}
        pairs = self.graph.edge_names(directed=False)
        super().__init__(
            size,
            costs=item_parameter(size, "costs", costs, items=places, in_constraints=False),
            edge_values=item_parameter(
                count, "edge_values", edge_values, items=pairs, optional=True
            ),
        )
        adopt_repair(self, correction, penalty)
        entries = -np.ones(2 * count), (np.arange(count).repeat(2), self.edges.ravel())
        self._pattern = Formulation.from_matrix(sparse.coo_array(entries, (count, size)), -1.0)

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        return {name: per_edge(name, values, self.edges) for name, values in parameters.items()}

    def required(self, parameters: Parameters) -> np.ndarray:
        """The edges that must be covered, `[B or 1, edges]`."""
        if "edge_values" not in parameters:
            return np.ones((1, len(self.edges)), bool)
        return ~_smallest(parameters["edge_values"])

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        return self._pattern.with_arrays(rhs=-1.0 * self.required(parameters))

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        decisions = np.empty_like(gains)
        infeasible = _cover(-gains, mask, self.edges, self.required(parameters), decisions)
        if infeasible >= 0:
            raise InfeasibleError(infeasible, "infeasible: the mask removes both ends of an edge.")
        return decisions

    def correct(self, plan: Plan) -> np.ndarray:
        samples, edges = self._uncovered(plan.decisions, plan.true).nonzero()
        plan.decisions[samples[:, None], self.edges[edges]] = 1
        return plan.decisions

    def _uncovered(self, decisions: np.ndarray, parameters: Parameters) -> np.ndarray:
        first, second = self.edges.T
        return self.required(parameters) & (decisions[:, first] + decisions[:, second] == 0)


def _smallest(values: np.ndarray) -> np.ndarray:
    return np.arange(values.shape[1]) == values.argmin(axis=1)[:, None]


@kernel
def _cover(
    costs: np.ndarray, mask: np.ndarray, edges: np.ndarray, required: np.ndarray, out: np.ndarray
) -> int:
    """Branch and bound: a vertex is in, or all its neighbours are. Returns an infeasible sample."""
    size = costs.shape[1]
    stack = np.empty((size + 2, size), np.int8)
    spare, degree = np.empty(size), np.empty(size, np.int64)
    for sample in range(len(costs)):
        cost, present = costs[sample], mask[sample % len(mask)]
        needed = required[sample % len(required)]
        for vertex in range(size):
            stack[0, vertex] = OUT if not present[vertex] else IN if cost[vertex] < 0 else OPEN
        best, depth, nodes = np.inf, 0, 0
        while depth >= 0 and nodes < MAX_SEARCH_NODES:
            nodes += 1
            state = stack[depth]
            for edge in range(len(edges)):
                u, v = edges[edge, 0], edges[edge, 1]
                if needed[edge] and (state[u] == OUT or state[v] == OUT):
                    if state[u] == state[v]:
                        return sample
                    state[v if state[u] == OUT else u] = IN
            bound, branch = 0.0, 0
            for vertex in range(size):
                spare[vertex], degree[vertex] = cost[vertex], 0
                bound += cost[vertex] * (state[vertex] == IN)
            # Each open edge pays what both its ends can still afford: a feasible dual.
            for edge in range(len(edges)):
                u, v = edges[edge, 0], edges[edge, 1]
                if needed[edge] and state[u] == OPEN and state[v] == OPEN:
                    price = min(spare[u], spare[v])
                    bound += price
                    for end in (u, v):
                        spare[end] -= price
                        degree[end] += 1
                        branch = end if degree[end] > degree[branch] else branch
            if bound < best and degree[branch]:
                for vertex in range(size):
                    stack[depth + 1, vertex] = state[vertex]
                state[branch], stack[depth + 1, branch] = OUT, IN
                depth += 1
                continue
            if bound < best:
                best = bound
                for vertex in range(size):
                    out[sample, vertex] = state[vertex] == IN
            depth -= 1
        if depth >= 0:
            out[sample] = np.nan
    return -1
