"""A maximum flow along a line of capacities. Unlike a set, it also moves between breakpoints."""

import numpy as np

from pno_lightning.errors import NotApplicableError
from pno_lightning.jit import kernel
from pno_lightning.oracles.parametric.lines import RESOLUTION, Line
from pno_lightning.problems import MaxFlow, Plan
from pno_lightning.problems.max_flow.kernels import (
    Network,
    augment,
    first_crossing,
    reroute,
    workspace,
)

FACE_VALUE, SCALED, REROUTED = range(3)


def face_value(problem: MaxFlow, plan: Plan) -> np.ndarray:
    """Each augmenting path is worth the true capacity of its predicted bottleneck."""
    return reroute(problem._network, plan.predicted["capacities"], plan.true["capacities"])[2]


def refuse_own_correction(problem: MaxFlow) -> None:
    if not isinstance(problem.correction, str) or problem.penalty:
        raise NotApplicableError(
            "an exact search along a line can't follow your own correction or penalty of a "
            "flow. Use the built-in ones, or the method ScoreFunction or Hedged."
        )


def value_table(problem: MaxFlow, line: Line, corrected: bool, samples: slice) -> np.ndarray:
    """Those samples' corrected or face value, in rows (sample, start, a, b, c, d) as `Pieces`."""
    kind = FACE_VALUE
    if corrected:
        kind = SCALED if problem.correction == "scale" else REROUTED
    base, slope, true = (a[samples] for a in (line.base, line.slope, line.true["capacities"]))
    table = _sweep(problem._network, base, slope, true, line.reach, kind, float(problem.path_fee))
    table[:, 0] += samples.start
    return table


@kernel
def _sweep(
    network: Network,
    base: np.ndarray,
    slope: np.ndarray,
    true: np.ndarray,
    reach: float,
    kind: int,
    fee: float,
) -> np.ndarray:
    """Rows (sample, start, a, b, c, d): from that start, the plan is worth (a + bt) / (c + dt)."""
    tails, heads, _, source, _, _ = network
    work = workspace(network)
    planned, real = work[0], work[1]
    table, count = np.empty((32 * len(base), 6)), 0
    for sample in range(len(base)):
        start, room = -reach, np.maximum(true[sample], 0.0)
        while start < reach:
            t = start + RESOLUTION * (1 + abs(start))
            end, face_value, empty = augment(network, base[sample], slope[sample], room, t, work)
            a = b = rerouted = 0.0
            for edge in range(len(tails)):
                outward = (tails[edge] == source) - (heads[edge] == source)
                a += outward * planned[2 * edge + 1, 0]
                b += outward * planned[2 * edge + 1, 1]
                rerouted += outward * real[2 * edge + 1]
            # Within one set of paths the flow is a line, but the edge that it overfills changes.
            while start < min(end, reach):
                t = start + RESOLUTION * (1 + abs(start))
                tightest, stop = (
                    (-1, end) if kind == FACE_VALUE else _tightest(planned, room, t, end, kind)
                )
                if kind == FACE_VALUE:
                    ratio = face_value, 0.0, 1.0, 0.0
                elif tightest < 0:
                    ratio = a, b, 1.0, 0.0
                elif kind == REROUTED:
                    ratio = rerouted - fee * empty, 0.0, 1.0, 0.0
                else:
                    back = 2 * tightest + 1
                    ratio = (
                        a * room[tightest],
                        b * room[tightest],
                        planned[back, 0],
                        planned[back, 1],
                    )
                same = start > -reach
                for k in range(4):
                    same = same and table[count - 1, 2 + k] == ratio[k]
                if not same:
                    if count == len(table):
                        table = np.concatenate((table, table))
                    table[count, 0], table[count, 1] = sample, start
                    for k in range(4):
                        table[count, 2 + k] = ratio[k]
                    count += 1
                start = stop
    return table[:count]


@kernel
def _tightest(
    planned: np.ndarray, room: np.ndarray, t: float, horizon: float, kind: int
) -> tuple[int, float]:
    """The edge that the flow at t overfills most, or -1, and up to where that holds."""
    tightest, fitting, of = -1, 1.0, 1.0
    for edge in range(len(room)):
        flow = planned[2 * edge + 1, 0] + t * planned[2 * edge + 1, 1]
        if room[edge] * of < fitting * flow:
            tightest, fitting, of = edge, room[edge], flow
    for edge in range(len(room)):
        value, rate = planned[2 * edge + 1, 0], planned[2 * edge + 1, 1]
        if tightest < 0 or edge == tightest:
            horizon = first_crossing(horizon, t, value - room[edge], rate)
        elif kind == SCALED:
            worst, worst_rate = planned[2 * tightest + 1, 0], planned[2 * tightest + 1, 1]
            horizon = first_crossing(
                horizon,
                t,
                room[edge] * worst - fitting * value,
                room[edge] * worst_rate - fitting * rate,
            )
    return tightest, horizon
