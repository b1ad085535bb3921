"""Maximum flow in a directed network."""

from typing import Literal

import numpy as np

from pno_lightning.errors import InputError, require_choice, require_not_negative
from pno_lightning.problems.base import Parameters
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.graphs import Edges, Graph, NetworkProblem, per_edge
from pno_lightning.problems.lines import Line
from pno_lightning.problems.max_flow import kernels
from pno_lightning.problems.plan import Correction, Penalty, Plan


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
    """

    objective, primary = "throughput", "capacities"
    per_item = ("capacities",)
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
            super().__init__(capacities=None)
            self.lacks = "edges"
            return
        self.graph = Graph(edges)
        self.remember(edges=self.graph.given)
        self.edges, self.vertices = self.graph.edges, self.graph.vertices
        tails, heads = self.edges.T
        count = len(self.edges)
        self.source, self.sink = source, sink = self.graph.ends(source, sink)
        super().__init__(
            count, throughput=1.0 * (tails == source) - (heads == source), capacities=None
        )
        if isinstance(correction, str):
            require_choice("correction", correction, ["reroute", "scale"])
        require_not_negative(path_fee=path_fee)
        if path_fee and (correction != "reroute" or penalty):
            raise InputError("path_fee goes with the correction 'reroute', and no other penalty.")
        self.use(correction, penalty)
        self.correction, self.path_fee = correction, path_fee
        # No two paths are equally long, and one with fewer edges is always shorter.
        roots = np.sqrt(_primes(count))
        lengths = 1 + roots / (roots[-1] * self.vertices)
        self.tie_break = -lengths / (4 * self.vertices)
        self._network = tails.copy(), heads.copy(), lengths, source, sink, self.vertices

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        return {"capacities": per_edge("capacities", parameters["capacities"], self.edges)}

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        inner = np.setdiff1d(self.edges, [self.source, self.sink])
        balance, upper = self.graph.incidence()[inner], parameters["capacities"].clip(min=0)
        return Formulation.from_matrix(balance, 0.0, equal=True, upper=upper, integer=False)

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        capacities = parameters["capacities"] * mask + np.zeros_like(gains)
        return kernels.solve(self._network, capacities)

    def fits(self, decisions: np.ndarray, parameters: Parameters) -> np.ndarray:
        slack = kernels.FITS * decisions.max(axis=1, keepdims=True)
        within = (decisions <= parameters["capacities"].clip(min=0) + slack).all(axis=1)
        if self.own_correction:  # which may also have broken the balance at a vertex
            within &= super().fits(decisions, parameters)
        return within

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

    def face_value(self, plan: Plan) -> np.ndarray:
        """Each augmenting path is worth the true capacity of its predicted bottleneck."""
        return self._reroute(plan)[2]

    def _reroute(self, plan: Plan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return kernels.reroute(self._network, plan.predicted["capacities"], plan.true["capacities"])

    def pieces(self, line: Line, samples: slice, corrected: bool) -> np.ndarray:
        if corrected and (self.own_correction or self.own_penalty):
            raise InputError(
                "an exact search along a line can't follow your own correction or penalty of a "
                "flow. Use the built-in ones, or the method ScoreFunction or Hedged."
            )
        value = {"reroute": kernels.REROUTED, "scale": kernels.SCALED}
        kind = value[str(self.correction)] if corrected else kernels.FACE_VALUE
        base, slope, true = (a[samples] for a in (line.base, line.slope, line.true["capacities"]))
        table = kernels.sweep(
            self._network, base, slope, true, line.reach, kind, float(self.path_fee)
        )
        table[:, 0] += samples.start
        return table


def _primes(count: int) -> np.ndarray:
    sieve = np.ones(20 * count + 2, bool)
    for factor in range(2, int(len(sieve) ** 0.5) + 1):
        sieve[factor * factor :: factor] = False
    return np.flatnonzero(sieve)[2 : count + 2]
