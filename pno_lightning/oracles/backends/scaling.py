"""Units in which a solver's absolute tolerances are small beside the model's numbers.

All factors are powers of two, so nothing is rounded. First the matrix alone sets the continuous
variables' units relative to each other. That leaves one free unit for each part of the model that
rows hold together, which comes from its limits: right-hand sides, bounds, and the coefficients of
integer variables. Medians keep a big-M or a spare bound from setting it. Where the limits are too
far apart for any unit to suit them all, a solve may be tried again with another anchor: the
smallest limit, the larger ones alone, and last all of them, with even the farthest kept.
"""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pno_lightning.oracles.backends.balancing import (
    Layout,
    balance,
    bits_of,
    layout_of,
    members,
    ranges,
    shared_balance,
    whole_row_shifts,
)
from pno_lightning.problems.formulation import Formulation

Anchor = Literal["typical", "smallest", "larger", "all"]
ANCHORS: tuple[Anchor, ...] = ("typical", "smallest", "larger", "all")

# Sizes are in bits: binary exponents, with NaN for zero and infinity.
FAINT = -10  # a limit below this is too near a solver's tolerance to be relied on
NARROWEST = -14  # no variable's bounds are left closer to zero
ROUNDS_OFF = 16  # above this, a limit's last digit is near that tolerance
DUST = 1e-11  # a limit this small in the given units is at first taken for a rounding error
BIG_M, MODEST_M = 22, 14  # above a typical limit


@dataclass(frozen=True)
class Scaled:
    """A batch in a solver's units. Its arrays are batch first, or have one row for all."""

    formulation: Formulation  # `quadratic` and `separate` are still in the given units
    units: np.ndarray  # a decision is the solver's answer times these
    doubtful: np.ndarray  # whether another anchor might overturn "infeasible" or "unbounded"
    floors: np.ndarray  # for each variable, the size of a faint limit in its part; else 0
    ceiling: float  # the largest answer that the solver is accurate on
    parts: np.ndarray
    modest: Formulation | None  # with each big-M cut down, where there is one

    def resolves(self, points: np.ndarray) -> np.ndarray:
        """False where an answer is huge, or in some part so small that it may miss a limit."""
        sound = np.abs(points).max(axis=1) <= self.ceiling
        if self.floors.any():
            clear = np.abs(points * self.units) >= self.floors
            counts = members(self.parts, self.parts.max() + 1) @ clear.T
            sound &= counts[np.unique(self.parts)].all(axis=0)
        return sound


def scale(f: Formulation, gains: np.ndarray, anchor: Anchor) -> Scaled:
    """`f` in units that suit it. Each sample's units depend on that sample alone."""
    if f.quadratic is not None:
        return _scale(f, gains, anchor)
    if anchor not in f.scalings:
        f.scalings[anchor] = _scale(f, gains, anchor)
    return f.scalings[anchor]


def _scale(f: Formulation, gains: np.ndarray, anchor: Anchor) -> Scaled:
    layout = layout_of(f.structure)
    if len(f.coefficients) == 1:
        columns, blocks = shared_balance(f.structure, f.coefficients.tobytes())
    else:
        columns, blocks = balance(layout, bits_of(f.coefficients))
    rows = blocks[:, layout.block]
    limits = _limits(f, gains, layout, rows, columns, 0.0)
    smallest, typical, largest = _summary(limits, layout.count)
    if anchor == "smallest":
        typical = smallest
    elif anchor == "all":  # the smallest above the solver's tolerance, the largest below 1e20
        typical = np.maximum(np.minimum(largest, smallest + 8), largest - 56)
    elif anchor == "larger":
        limits = [(np.where(b > smallest[:, p] + 20, b, np.nan), p) for b, p in limits]
        typical = np.fmax(typical, _summary(limits, layout.count)[1])
    elif (largest - smallest > 20).any():
        clear = _summary(_limits(f, gains, layout, rows, columns, DUST), layout.count)[1]
        typical = np.where(largest - smallest > 20, np.fmax(typical, clear), typical)
    size = np.nan_to_num(typical)
    if f.is_linear:  # the simplex method is content in a wide band
        shift = np.where((size >= 0) & (size <= 14) & (anchor == "typical"), 0, size // 4 * 4 - 4)
    else:
        shift = size // 2 * 2
    shift[:, -1] = 0  # the part of integer variables, and of rows that have no others
    faint, huge = smallest - shift < FAINT, largest - shift > ROUNDS_OFF
    faint[:, -1] = huge[:, -1] = False

    columns = columns + shift[:, layout.parts]
    floors = np.where(faint[:, layout.parts], np.exp2(columns + FAINT), 0.0)
    reach = bits_of(np.maximum(np.abs(f.lower), np.abs(f.upper)))
    columns = np.where(f.integer, 0, np.fmin(columns, reach - NARROWEST))
    rows = rows - shift[:, layout.row_parts]
    if (plain := np.isnan(rows)).any():
        rows = np.where(plain, whole_row_shifts(f, layout), rows)
    columns, rows = (_shared(bits).astype(np.int32) for bits in (columns, rows))
    scaled = _shifted(f, rows, columns)
    doubtful, ceiling = (faint | huge).any(axis=1), np.inf
    modest = _with_modest_big_m(scaled, layout, size - shift)
    if anchor != "all":
        ceiling = 2.0**40 if f.is_linear else 2.0**20
        scaled, dropped = _without_far_limits(scaled, ceiling)
        modest, doubtful = modest and _without_far_limits(modest, ceiling)[0], doubtful | dropped
    return Scaled(scaled, np.ldexp(1.0, columns), doubtful, floors, ceiling, layout.parts, modest)


def _limits(
    f: Formulation,
    gains: np.ndarray,
    layout: Layout,
    rows: np.ndarray,
    columns: np.ndarray,
    dust: float,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each kind of limit, their sizes in the balanced model and their parts.

    The first kind is the rows that zero doesn't meet, which are never spare ones.
    """
    rhs, lower, upper = (bits_of(a * (abs(a) >= dust)) for a in (f.rhs, f.lower, f.upper))
    bounds = np.hstack(np.broadcast_arrays(lower - columns, upper - columns))
    limits = [
        (np.where(f.equal | (f.rhs < 0), rhs, np.nan) + rows, layout.row_parts),
        (rhs + rows, layout.row_parts),
        (bounds, np.tile(layout.parts, 2)),
    ]
    if len(own := f.rows[layout.switches]):
        switches = bits_of(f.coefficients[:, layout.switches]) + rows[:, own]
        limits.append((switches, layout.row_parts[own]))
    if f.quadratic is not None:  # where each variable would go by itself
        with np.errstate(all="ignore"):
            limits.append((bits_of(gains / f.quadratic.diagonal()) - columns, layout.parts))
    return limits


def _summary(limits: list[tuple[np.ndarray, np.ndarray]], count: int) -> list[np.ndarray]:
    """Each part's smallest, typical and largest limit."""
    needs, *kinds = (ranges(sizes, parts, count) for sizes, parts in limits)
    smallest, typical = (functools.reduce(np.fmin, [kind[i] for kind in kinds]) for i in (0, 1))
    return [smallest, np.fmax(typical, needs[1]), functools.reduce(np.fmax, [k[2] for k in kinds])]


def _with_modest_big_m(f: Formulation, layout: Layout, typical: np.ndarray) -> Formulation | None:
    """A row that a binary variable switches stays the same when on, and is tighter when off."""
    entries = layout.switches[~f.equal[f.rows[layout.switches]]]
    rows, columns, given = f.rows[entries], f.columns[entries], f.coefficients[:, entries]
    usual = np.exp2(typical[:, layout.row_parts[rows]])
    is_big = (
        (abs(given) > usual * 2**BIG_M) & (f.lower[:, columns] == 0) & (f.upper[:, columns] == 1)
    )
    if not is_big.any():
        return None
    coefficients, rhs = (np.resize(a, (len(is_big), a.shape[1])) for a in (f.coefficients, f.rhs))
    coefficients[:, entries] = np.where(is_big, np.sign(given) * usual * 2**MODEST_M, given)
    np.subtract.at(rhs.T, rows, (given - coefficients[:, entries]).clip(0).T)
    return f.with_arrays(coefficients=coefficients, rhs=rhs)


def _shifted(f: Formulation, rows: np.ndarray, columns: np.ndarray) -> Formulation:
    entries = np.ldexp(f.coefficients, rows[:, f.rows] + columns[:, f.columns])
    return f.with_arrays(
        coefficients=np.ascontiguousarray(_shared(entries)),
        rhs=np.ldexp(f.rhs, rows, order="C"),
        lower=np.ldexp(f.lower, -columns, order="C"),
        upper=np.ldexp(f.upper, -columns, order="C"),
    )


def _without_far_limits(f: Formulation, far: float) -> tuple[Formulation, np.ndarray]:
    """Solvers lose digits on limits that they start from and never reach. The gate checks them."""
    spare = (f.rhs > far) & ~f.equal & (np.arange(len(f.equal)) < f.linear_rows)
    arrays, dropped = {}, np.zeros(1, bool)
    for name, distant in {"rhs": spare, "lower": f.lower < -far, "upper": f.upper > far}.items():
        array = getattr(f, name)
        arrays[name] = np.where(distant, np.copysign(np.inf, array), array)
        dropped = dropped | (arrays[name] != array).any(axis=1)
    return f.with_arrays(**arrays), dropped


def _shared(array: np.ndarray) -> np.ndarray:
    return array[:1] if (array == array[:1]).all() else array
