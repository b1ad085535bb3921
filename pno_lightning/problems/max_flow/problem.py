"""Maximum flow in a directed network."""

from typing import Literal

import numpy as np

from pno_lightning.errors import InputError, UnboundedError, require_choice, require_not_negative
from pno_lightning.problems.base import Correction, Penalty, Plan, adopt_repair
from pno_lightning.problems.formulation import NO_LIMIT, Formulation, as_limits
from pno_lightning.problems.graphs import Edges, Graph, NetworkProblem, per_edge
from pno_lightning.problems.max_flow import kernels
from pno_lightning.problems.objective import AffineMap, Objective
from pno_lightning.problems.parameters import Parameters, item_parameter


class MaxFlow(NetworkProblem):
    """Send as much as the edges' capacities allow from the source to the sink.

    A capacity below zero, predicted or true, closes its edge. Of all maximum flows, every back end
    returns the one that uses the least edge length, where each edge is a little longer than the
    one before it. Augmenting along shortest paths finds it.

    Args:
        edges: Pairs (from, to) of vertices, named or numbered from 0. A `Table` can supply them.
        source: Where the flow starts.
        sink: Where it ends.
        correction: `scale` (Hu et al.'s A) shrinks the flow until it fits. `reroute` (B) pushes
            flow along the plan's augmenting paths again, in order, under the true capacities.
        path_fee: Under `reroute`, the penalty for each path that then carries nothing.
        penalty: Your own penalty.

    Example:
        >>> import pno_lightning as pno
        >>> pno.Oracle(MaxFlow([(0, 1), (1, 2)], source=0, sink=2)).solve([[5, 3]]).tolist()
        [[3.0, 3.0]]
    """

    objective = ""
    corrects_from_prediction = True

    def __init__(
        self,
        edges: Edges | None = None,
        source: int | str | None = None,
        sink: int | str | None = None,
        correction: Literal["reroute", "scale"] | Correction = "reroute",
        path_fee: float = 0.0,
        penalty: Penalty | None = None,
    ) -> None:
        if edges is None:
            super().__init__(capacities=item_parameter(None, may_omit=True))
            self.awaits = "edges"
            return
        self.graph = Graph(edges)
        self._remember(edges=self.graph.given)
        self.edges, self.vertices = self.graph.edges, self.graph.vertices
        tails, heads = self.edges.T
        count = len(self.edges)
        self.source, self.sink = source, sink = self.graph.ends(source, sink)
        names = self.graph.edge_names()
        super().__init__(count, capacities=item_parameter(count, items=names, may_omit=True))
        self.objective_function = Objective(
            1, AffineMap(1.0 * (tails == source) - (heads == source))
        )
        inner = self.graph.incidence[np.setdiff1d(self.edges, [source, sink])]
        self._balance = Formulation.from_matrix(inner, 0.0, equal=True, integer=False)
        if isinstance(correction, str):
            require_choice("correction", correction, ["reroute", "scale"])
        require_not_negative(path_fee=path_fee)
        if path_fee and (correction != "reroute" or penalty):
            raise InputError("path_fee goes with the correction 'reroute', and no other penalty.")
        adopt_repair(self, correction, penalty)
        self.correction, self.path_fee, self.penalty = correction, path_fee, penalty
        # No two paths are equally long, and one with fewer edges is always shorter.
        roots = np.sqrt(_primes(count))
        lengths = 1 + roots / (roots[-1] * self.vertices)
        self.tie_break = -lengths / (4 * self.vertices)
        self._network = tails.copy(), heads.copy(), lengths, source, sink, self.vertices

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        return {"capacities": per_edge("capacities", parameters["capacities"], self.edges)}

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        room = parameters["capacities"].clip(min=0)
        return self._balance.with_arrays(upper=as_limits(room))

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        capacities = parameters["capacities"] * mask + np.zeros_like(gains)
        flows = kernels.solve(self._network, capacities)
        if (endless := flows.max(axis=1, initial=0) >= NO_LIMIT).any():
            cause = "unbounded: along some path every capacity is 1e20 or more, which means none."
            raise UnboundedError(int(endless.argmax()), cause)
        return flows

    def fits(self, decisions: np.ndarray, parameters: Parameters) -> np.ndarray:
        slack = kernels.FITS * decisions.max(axis=1, keepdims=True)
        return (decisions <= parameters["capacities"].clip(min=0) + slack).all(axis=1)

    def correct(self, plan: Plan) -> np.ndarray:
        if self.correction == "reroute":
            return self._reroute(plan)[0]
        flows, room = plan.decisions, plan.true["capacities"].clip(min=0)
        # A solver's rounding on an edge without flow must not shrink everything to zero.
        used = flows > kernels.FITS * flows.max(axis=1, keepdims=True)
        shares = np.divide(room, flows, out=np.ones_like(flows), where=used)
        return flows * used * shares.min(axis=1, keepdims=True)

    def penalize(self, plan: Plan, corrected: np.ndarray) -> np.ndarray:
        return self.path_fee * self._reroute(plan)[1] if self.path_fee else np.zeros(len(corrected))

    def _reroute(self, plan: Plan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return kernels.reroute(self._network, plan.predicted["capacities"], plan.true["capacities"])


def _primes(count: int) -> np.ndarray:
    sieve = np.ones(20 * count + 2, bool)
    for factor in range(2, int(len(sieve) ** 0.5) + 1):
        sieve[factor * factor :: factor] = False
    return np.flatnonzero(sieve)[2 : count + 2]
