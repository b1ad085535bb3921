"""Compiled algorithms for paths. A batch of one row stands for all samples."""

import numpy as np

from pno_lightning.jit import kernel

MAX_SEARCH_STEPS = 20_000_000

# Each edge's tail and head, each sample's source and sink, and the number of vertices.
Network = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]


@kernel
def acyclic_paths(
    gains: np.ndarray, mask: np.ndarray, network: Network, order: np.ndarray, out: np.ndarray
) -> int:
    """Returns the first sample without a path, or -1."""
    tails, heads, sources, sinks, vertices = network
    best, via = np.empty(vertices), np.zeros(vertices, np.uint32)
    for sample in range(len(gains)):
        source, sink = sources[sample % len(sources)], sinks[sample % len(sinks)]
        _sweep(gains[sample], mask[sample % len(mask)], tails, heads, order, source, best, via)
        if best[sink] == -np.inf:
            return sample
        vertex = sink
        while vertex != source:
            out[sample, via[vertex]] = 1.0
            vertex = tails[via[vertex]]
    return -1


@kernel
def potentials(
    gains: np.ndarray, mask: np.ndarray, network: Network, order: np.ndarray
) -> np.ndarray:
    """Half of what each vertex can still gain, less half of what can be gained on the way there."""
    tails, heads, sources, sinks, vertices = network
    result = np.zeros((len(gains), vertices))
    before, after, via = np.empty(vertices), np.empty(vertices), np.zeros(vertices, np.uint32)
    for sample in range(len(gains)):
        source, sink = sources[sample % len(sources)], sinks[sample % len(sinks)]
        gain, present = gains[sample], mask[sample % len(mask)]
        _sweep(gain, present, tails, heads, order, source, before, via)
        _sweep(gain, present, heads, tails, order[::-1], sink, after, via)
        for vertex in range(vertices):
            if np.isfinite(after[vertex] - before[vertex]):
                result[sample, vertex] = (after[vertex] - before[vertex]) / 2
    return result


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
def unit_flows(gains: np.ndarray, mask: np.ndarray, network: Network, out: np.ndarray) -> int:
    """Take every edge that gains, then restore each vertex's balance along cheapest paths."""
    tails, heads, sources, sinks, vertices = network
    surplus, via = np.empty(vertices, np.int64), np.empty(vertices, np.int64)
    distance = np.empty(vertices)
    for sample in range(len(gains)):
        source, sink = sources[sample % len(sources)], sinks[sample % len(sinks)]
        gain, present, used = gains[sample], mask[sample % len(mask)], out[sample]
        surplus[:] = 0
        surplus[source] += 1
        surplus[sink] -= 1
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


@kernel
def are_paths(flows: np.ndarray, network: Network) -> np.ndarray:
    """Whether each unit flow is one path, with no loop on it or beside it."""
    tails, heads, sources, sinks, vertices = network
    following, simple = np.empty(vertices, np.int64), np.empty(len(flows), np.bool_)
    for sample in range(len(flows)):
        following[:], left = -1, 0
        for edge in range(len(tails)):
            if flows[sample, edge] > 0.5:
                following[tails[edge]], left = heads[edge], left + 1
        vertex, sink = sources[sample % len(sources)], sinks[sample % len(sinks)]
        while vertex != sink and following[vertex] >= 0:
            following[vertex], vertex, left = -1, following[vertex], left - 1
        simple[sample] = vertex == sink and left == 0
    return simple


@kernel
def simple_path(
    costs: np.ndarray,
    present: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    ends: tuple[int, int, int],
    out: np.ndarray,
) -> bool:
    """The cheapest path that visits no vertex twice. False if the search reached its limit."""
    source, sink, vertices = ends
    # With negative costs as 0, the cheapest way on from each vertex gives a first path.
    onward, via = np.full(vertices, np.inf), np.empty(vertices, np.int64)
    onward[sink] = 0.0
    _relax(-np.maximum(costs, 0.0), present, np.zeros(len(costs)), heads, tails, onward, via)
    out[:], best, vertex = 0.0, 0.0, source
    while vertex != sink:
        out[via[vertex]], best, vertex = (
            1.0,
            best + costs[via[vertex]],
            int(heads[via[vertex]]),
        )
    # A path can gain at most one negative edge into each vertex that it hasn't visited.
    rebate, first, sibling = (
        np.zeros(vertices),
        np.full(vertices, -1),
        np.empty(len(costs), np.int64),
    )
    for edge in range(len(costs) - 1, -1, -1):
        if present[edge] and heads[edge] != source:
            rebate[heads[edge]] = min(rebate[heads[edge]], costs[edge])
            sibling[edge], first[tails[edge]] = first[tails[edge]], edge
    visited, trying = np.zeros(vertices, np.bool_), np.empty(vertices, np.int64)
    spent, hope = np.zeros(vertices), np.zeros(vertices)
    depth, trying[0], hope[0] = 0, first[source], rebate.sum()
    for _ in range(MAX_SEARCH_STEPS if hope[0] < 0 else 0):
        edge = trying[depth]
        if edge < 0:
            if depth == 0:
                return True
            depth -= 1
            visited[heads[trying[depth]]], trying[depth] = False, sibling[trying[depth]]
            continue
        head, total = heads[edge], spent[depth] + costs[edge]
        if head == sink and total < best:
            out[:], best = 0.0, total
            for level in range(depth + 1):
                out[trying[level]] = 1.0
        remaining = hope[depth] - rebate[head]
        if head == sink or visited[head] or total + onward[head] + remaining >= best:
            trying[depth] = sibling[edge]
        else:
            depth += 1
            visited[head], trying[depth], spent[depth], hope[depth] = (
                True,
                first[head],
                total,
                remaining,
            )
    return hope[0] == 0
