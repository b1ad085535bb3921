"""The edge list that the graph problems share."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from pno_lightning.errors import InputError, suggest
from pno_lightning.problems.base import Problem
from pno_lightning.problems.parameters import ItemNames, to_array

MAX_VERTICES = 10_000_000

Edges = Sequence[Sequence[int | str]]


class Graph:
    """Edges between vertices that are numbered from 0, or named and numbered as they appear."""

    def __init__(self, edges: Any) -> None:
        self.given = pairs = edges if hasattr(edges, "shape") else list(edges)
        self.numbers: dict[str, int] = {}
        ends = np.array(pairs, dtype=object)
        if ends.ndim == 2 and any(isinstance(end, str) for end in ends.flat):
            number = self.numbers
            pairs = [[number.setdefault(str(end), len(number)) for end in pair] for pair in ends]
        self.edges = _edge_array(pairs, self.given)
        self.vertices = int(self.edges.max()) + 1

    def names(self, vertices: int = 0) -> list[str]:
        return [*self.numbers, *map(str, range(len(self.numbers), max(vertices, self.vertices)))]

    def edge_names(self, directed: bool = True) -> ItemNames:
        names = self.names()
        places = [((names[u], names[v]), edge) for edge, (u, v) in enumerate(self.edges)]
        return dict(places if directed else places + [(ends[::-1], e) for ends, e in places])

    def ends(self, source: int | str | None, sink: int | str | None) -> tuple[int, int]:
        """The numbers of two vertices, of which the first leads to the second."""
        first, last = self.number("source", source), self.number("sink", sink)
        if first == last:
            raise InputError(f"source and sink must be two vertices, but both are {source!r}.")
        graph = sparse.csr_array((np.ones(len(self.edges)), self.edges.T), [self.vertices] * 2)
        if last not in breadth_first_order(graph, first)[0]:
            raise InputError(
                f"no path leads from the source {source} to the sink {sink}. "
                "Edges are directed: list both directions where either way is open."
            )
        return first, last

    def number(self, role: str, vertex: Any) -> int:
        if not self.numbers:
            if vertex not in range(self.vertices):
                raise InputError(
                    f"source and sink must be two vertices from 0 to {self.vertices - 1}, "
                    f"but {role} is {vertex!r}."
                )
            return int(vertex)
        number = self.numbers.get(str(vertex), self.numbers.get(str(vertex).lower()))
        if number is None:
            raise InputError(
                f"the {role} {vertex!r} is no vertex. {suggest(str(vertex), self.numbers)}"
            )
        return number

    @functools.cached_property
    def incidence(self) -> sparse.csr_array:
        """`[vertices, edges]`: 1 where an edge leaves, and -1 where it arrives."""
        count = len(self.edges)
        places = self.edges.ravel(), np.arange(count).repeat(2)
        return sparse.csr_array((np.tile([1.0, -1.0], count), places))


class NetworkProblem(Problem):
    """A problem with a variable on each directed edge. A table may supply the edges."""

    graph: Graph
    awaits: str | None = None

    def with_items(self, items: list[tuple[str, ...]]) -> Self:
        if any(len(item) != 2 for item in items):
            raise InputError(
                f"to take {type(self).__name__}'s edges from the table, item must name two filled "
                "columns: where each edge starts, and where it ends."
            )
        return self.with_arguments(edges=items)


def _edge_array(edges: Any, given: Any) -> np.ndarray:
    pairs = to_array("edges", edges)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise InputError(
            f"edges must be one or more pairs of vertices, not shape {list(pairs.shape)}."
        )
    valid = (pairs == np.floor(pairs)) & (pairs >= 0) & (pairs < MAX_VERTICES)
    faulty = ~valid.all(axis=1) | (pairs[:, 0] == pairs[:, 1])
    if faulty.any():
        edge = int(faulty.argmax())
        raise InputError(
            f"edge {edge} is {np.asarray(given[edge]).tolist()}, but must join two different "
            f"vertices: named, or numbered from 0 and below {MAX_VERTICES:,}."
        )
    return pairs.astype(np.int64)


def per_edge(name: str, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    if values.shape[1:] != (len(edges),):
        raise InputError(f"{name} has shape {list(values.shape)}; expected [B, {len(edges)}].")
    return np.require(values, requirements=["C", "W"])
