"""Shortest augmenting paths, on capacities that are lines in t. A plain solve has no slope.

Arc 2e runs along edge e, and arc 2e + 1 back against it. A line is a row (value at 0, slope).
"""

import numpy as np

from pno_lightning.jit import kernel

FITS = 1e-9  # a flow may exceed a capacity by this share of its largest edge

Network = tuple[
    np.ndarray, np.ndarray, np.ndarray, int, int, int
]  # tails, heads, lengths, source, sink, vertices
Work = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def workspace(network: Network) -> Work:
    arcs, vertices = 2 * len(network[0]), network[5]
    return (
        np.empty((arcs, 2)),
        np.empty(arcs),
        np.empty(arcs, np.bool_),
        np.empty(vertices),
        np.empty(vertices, np.int64),
    )


@kernel
def first_crossing(horizon: float, t: float, value: float, slope: float) -> float:
    """`horizon`, or the place where that line crosses zero if it lies between there and t."""
    crossing = -value / slope
    return crossing if t < crossing < horizon else horizon


@kernel
def augment(
    network: Network, base: np.ndarray, slope: np.ndarray, true: np.ndarray, t: float, work: Work
) -> tuple[float, float, int]:
    """Plan a maximum flow at t, and push flow along the same paths under the `true` capacities.

    Leaves both residual networks in `work`. Returns the next t at which the paths may change,
    the sum of the bottlenecks' true capacities, and how many paths truly carry nothing.
    """
    tails, heads, lengths, source, sink, _ = network
    planned, real, is_open, distance, arrival = work
    horizon, face_value, empty = np.inf, 0.0, 0
    for edge in range(len(tails)):
        horizon = first_crossing(horizon, t, base[edge], slope[edge])
        is_open[2 * edge], is_open[2 * edge + 1] = base[edge] + t * slope[edge] > 0, False
        planned[2 * edge, 0], planned[2 * edge, 1] = base[edge], slope[edge]
        planned[2 * edge + 1, 0] = planned[2 * edge + 1, 1] = 0.0
        real[2 * edge], real[2 * edge + 1] = max(true[edge], 0.0), 0.0
    while True:
        distance[:] = np.inf
        distance[source], changed = 0.0, True
        while changed:  # Bellman and Ford: going back along an edge refunds its length
            changed = False
            for edge in range(len(tails)):
                tail, head = tails[edge], heads[edge]
                if is_open[2 * edge] and distance[tail] + lengths[edge] < distance[head] - 1e-12:
                    distance[head], arrival[head], changed = (
                        distance[tail] + lengths[edge],
                        2 * edge,
                        True,
                    )
                if (
                    is_open[2 * edge + 1]
                    and distance[head] - lengths[edge] < distance[tail] - 1e-12
                ):
                    distance[tail], arrival[tail], changed = (
                        distance[head] - lengths[edge],
                        2 * edge + 1,
                        True,
                    )
        if distance[sink] == np.inf:
            return horizon, face_value, empty
        least, carried, bottleneck, vertex = np.inf, np.inf, 0, sink
        while vertex != source:
            arc = arrival[vertex]
            room = planned[arc, 0] + t * planned[arc, 1]
            if room <= least:
                least, bottleneck = room, arc
            carried = min(carried, real[arc])
            vertex = heads[arc // 2] if arc % 2 else tails[arc // 2]
        amount, rate = planned[bottleneck, 0], planned[bottleneck, 1]
        face_value += max(true[bottleneck // 2], 0.0)
        empty += carried <= 0
        vertex = sink
        while vertex != source:
            arc = arrival[vertex]
            planned[arc ^ 1, 0] += amount
            planned[arc ^ 1, 1] += rate
            is_open[arc ^ 1] = True
            planned[arc, 0] = _less(planned[arc, 0], amount)
            planned[arc, 1] = _less(planned[arc, 1], rate)
            is_open[arc] = planned[arc, 0] + t * planned[arc, 1] > 0
            horizon = first_crossing(horizon, t, planned[arc, 0], planned[arc, 1])
            real[arc], real[arc ^ 1] = _less(real[arc], carried), real[arc ^ 1] + carried
            vertex = heads[arc // 2] if arc % 2 else tails[arc // 2]


@kernel
def _less(amount: float, taken: float) -> float:
    """The difference, or zero where only rounding is left: that must not open a path."""
    return 0.0 if abs(amount - taken) <= 1e-13 * abs(amount) else amount - taken


@kernel
def solve(network: Network, capacities: np.ndarray) -> np.ndarray:
    flows, work, flat = (
        np.empty_like(capacities),
        workspace(network),
        np.zeros(capacities.shape[1]),
    )
    for sample in range(len(capacities)):
        augment(network, capacities[sample], flat, flat, 0.0, work)
        for edge in range(len(flat)):
            flows[sample, edge] = work[0][2 * edge + 1, 0]
    return flows


@kernel
def reroute(
    network: Network, predicted: np.ndarray, true: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flows on the plan's paths under `true`, the empty paths, and the plan's face value."""
    flows, empty, face_value = np.empty(true.shape), np.empty(len(true)), np.empty(len(true))
    work, flat = workspace(network), np.zeros(true.shape[1])
    for sample in range(len(true)):
        _, face_value[sample], empty[sample] = augment(
            network, predicted[sample], flat, true[sample], 0.0, work
        )
        for edge in range(len(flat)):
            flows[sample, edge] = work[1][2 * edge + 1]
    return flows, empty, face_value
