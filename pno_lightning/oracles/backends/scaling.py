"""Units in which a solver's absolute tolerances are small beside the model's numbers.

All factors are powers of two, so nothing is rounded. First the matrix alone sets the continuous
variables' units relative to each other. That leaves one free unit for each part of the model that
rows hold together, which comes from its limits: right-hand sides, bounds, and the coefficients of
integer variables. Medians keep a big-M or a spare bound from setting it. Where the limits are too
far apart for any unit to suit them all, a solve may be tried again in the unit of the smallest, and
last with even the farthest kept.
"""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pno_lightning.problems.formulation import Formulation, Structure

Anchor = Literal["typical", "smallest", "all"]
ANCHORS: tuple[Anchor, ...] = ("typical", "smallest", "all")

# Sizes are in bits: binary exponents, with NaN for zero and infinity.
FAINT = -10  # a limit below this is too near a solver's tolerance to be relied on
NARROWEST = -14  # no variable's bounds are left closer to zero
ROUNDS_OFF = 16  # above this, a limit's last digit is near that tolerance
SWEEPS = 20


@dataclass(frozen=True)
class Scaled:
    """A batch in a solver's units. Its arrays are batch first, or have one row for all."""

    formulation: Formulation  # `quadratic` and `separate` are still in the given units
    units: np.ndarray  # a decision is the solver's answer times these
    doubtful: np.ndarray  # whether another anchor might overturn "infeasible" or "unbounded"
    floors: np.ndarray  # for each variable, the size of a faint limit in its part; else 0
    parts: np.ndarray

    def resolves(self, decisions: np.ndarray) -> np.ndarray:
        """False where a part has faint limits and an answer no larger: it may have missed them."""
        if not self.floors.any():
            return np.ones(len(decisions), bool)
        members = _members(self.parts, self.parts.max() + 1)
        return (members @ (np.abs(decisions) >= self.floors).T > 0)[np.unique(self.parts)].all(0)


def scale(f: Formulation, gains: np.ndarray, anchor: Anchor) -> Scaled:
    """`f` in units that suit it. Each sample's units depend on that sample alone."""
    if f.quadratic is not None:
        return _scale(f, gains, anchor)
    if anchor not in f.scalings:
        f.scalings[anchor] = _scale(f, gains, anchor)
    return f.scalings[anchor]


def _scale(f: Formulation, gains: np.ndarray, anchor: Anchor) -> Scaled:
    layout = _layout(f.structure)
    if len(f.coefficients) == 1:
        columns, blocks = _shared_balance(f.structure, f.coefficients.tobytes())
    else:
        columns, blocks = _balance(layout, _bits(f.coefficients))
    rows = blocks[:, layout.block]
    row_parts = layout.row_parts
    rhs = _bits(f.rhs) + rows
    ends = np.hstack(np.broadcast_arrays(_bits(f.lower) - columns, _bits(f.upper) - columns))
    limits = [(rhs, row_parts), (ends, np.tile(layout.parts, 2))]
    if len(entries := layout.switches):
        own = f.rows[entries]
        limits.append((_bits(f.coefficients[:, entries]) + rows[:, own], row_parts[own]))
    if f.quadratic is not None:  # where each variable would go by itself
        with np.errstate(all="ignore"):
            limits.append((_bits(gains / f.quadratic.diagonal()) - columns, layout.parts))
    ranges = [_ranges(sizes, parts, layout.count) for sizes, parts in limits]
    smallest, typical = (functools.reduce(np.fmin, [r[i] for r in ranges]) for i in (0, 1))
    largest = functools.reduce(np.fmax, [r[2] for r in ranges])
    # A row that zero doesn't meet is never a spare one.
    needs = np.where(f.equal | (f.rhs < 0), rhs, np.nan)
    typical = np.fmax(typical, _ranges(needs, row_parts, layout.count)[1])

    if anchor == "all":  # the smallest above the solver's tolerance, the largest below 1e20
        typical = np.maximum(np.minimum(largest, smallest + 8), largest - 56)
    size = np.nan_to_num(smallest if anchor == "smallest" else typical)
    if f.is_linear:  # the simplex method is content in a wide band
        shift = np.where((size >= 0) & (size <= 14) & (anchor == "typical"), 0, size // 4 * 4 - 4)
    else:
        shift = size // 2 * 2
    shift[:, -1] = 0  # the part of integer variables, and of rows that have no others
    faint, huge = smallest - shift < FAINT, largest - shift > ROUNDS_OFF
    faint[:, -1] = huge[:, -1] = False

    columns = columns + shift[:, layout.parts]
    floors = np.where(faint[:, layout.parts], np.exp2(columns + FAINT), 0.0)
    reach = _bits(np.maximum(np.abs(f.lower), np.abs(f.upper)))
    columns = np.where(f.integer, 0, np.fmin(columns, reach - NARROWEST))
    rows = rows - shift[:, row_parts]
    if (plain := np.isnan(rows)).any():
        rows = np.where(plain, _whole_row_shifts(f, layout), rows)
    columns, rows = (_shared(bits).astype(np.int32) for bits in (columns, rows))
    scaled = _shifted(f, rows, columns)
    doubtful = (faint | huge).any(axis=1)
    if anchor != "all":
        scaled, dropped = _without_far_limits(scaled, 2.0**40 if f.is_linear else 2.0**20)
        doubtful = doubtful | dropped
    return Scaled(scaled, np.ldexp(1.0, columns), doubtful, floors, layout.parts)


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


class _Layout:
    """What follows from the pattern alone. A cone's rows form one block, with one factor."""

    def __init__(self, structure: Structure) -> None:
        row_start, columns, integer, cones = structure.arrays()
        sizes = [1] * (len(row_start) - 1 - sum(cones)) + list(cones)
        self.blocks, self.block = len(sizes), np.repeat(np.arange(len(sizes)), sizes)
        self.entry_blocks = np.repeat(self.block, np.diff(row_start))
        self.entries = np.flatnonzero(~integer[columns])  # those of continuous variables
        self.rows, self.columns = self.entry_blocks[self.entries], columns[self.entries]
        self.variables = count = len(integer)
        links = np.ones(len(self.entries)), (self.columns, self.rows + count)
        graph = sparse.coo_array(links, shape=(count + self.blocks,) * 2)
        labels = connected_components(graph, directed=False)[1]
        found = np.unique(labels[:count][~integer])
        labels = np.where(np.isin(labels, found), np.searchsorted(found, labels), len(found))
        self.parts, self.row_parts = labels[:count], labels[count:][self.block]
        self.count = len(found) + 1
        mixed = labels[count:][self.entry_blocks] < len(found)
        self.switches = np.flatnonzero(mixed & integer[columns])


_layout = functools.lru_cache(maxsize=32)(_Layout)


@functools.lru_cache(maxsize=32)
def _shared_balance(structure: Structure, coefficients: bytes) -> tuple[np.ndarray, np.ndarray]:
    return _balance(_layout(structure), _bits(np.frombuffer(coefficients)[None]))


def _balance(layout: _Layout, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shifts of the columns and blocks that bring the continuous entries near 1, and none above.

    A block with no such entry gets NaN.
    """
    bits = bits[:, layout.entries]
    columns = np.zeros((len(bits), layout.variables))
    tops = _maxima(bits, layout.rows, layout.blocks)
    below = bits - tops[:, layout.rows]
    if (uneven := (below < -12).any(axis=1)).any():
        columns[uneven] = _fitted_columns(layout, bits[uneven], below[uneven])
        tops = _maxima(bits + columns[:, layout.columns], layout.rows, layout.blocks)
    return columns, 1 - tops


def _fitted_columns(layout: _Layout, bits: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Least squares on the entries' sizes, reweighted so that outliers come to count for little."""
    rows, columns = layout.rows, layout.columns
    by_row, by_column = _members(rows, layout.blocks), _members(columns, layout.variables)
    under_column = bits - _maxima(bits, columns, layout.variables)[:, columns]
    # Dust says nothing of units, nor does an entry that is alone in its column of its row's.
    weights = np.where(np.maximum(below, under_column) < -45, 1e-6, 1.0) * ~np.isnan(bits)
    weights = trust = (weights * np.where(np.bincount(columns)[columns] > 1, 1, 1e-3)).T
    sizes, shifts = np.nan_to_num(bits).T, np.zeros((layout.variables, len(bits)))
    for sweep in range(SWEEPS * 3 // 2):
        means = by_row @ (weights * (sizes + shifts[columns])) / (by_row @ weights + 1e-300)
        evened = sizes - means[rows]
        shifts = -(by_column @ (weights * evened)) / (by_column @ weights + 1e-300)
        if sweep >= SWEEPS:
            weights = trust / (1 + ((evened + shifts[columns]) / 4) ** 2)
    tops = _maxima(bits - means[rows].T, columns, layout.variables)
    return -4 * np.rint(np.nan_to_num(tops) / 4)


def _whole_row_shifts(f: Formulation, layout: _Layout) -> np.ndarray:
    """For rows of integer variables. Modest whole numbers stay: solvers have shortcuts for them."""
    _, middle, top = _ranges(_bits(f.coefficients), layout.entry_blocks, layout.blocks)
    rhs = _maxima(_bits(f.rhs), layout.block, layout.blocks)
    rest = np.fmax(middle, rhs)
    size = np.where(top > rest + 20, np.maximum(rest, top - 36), top)  # a big-M drowns no others
    size = np.nan_to_num(np.where(np.isnan(top), rhs, size))
    whole = ~(_maxima(f.coefficients % 1, layout.entry_blocks, layout.blocks) > 0)
    return np.where(whole & (top <= 20), 0, (11 if f.is_linear else 1) - size)[:, layout.block]


def _bits(numbers: np.ndarray) -> np.ndarray:
    return np.where((numbers != 0) & np.isfinite(numbers), np.frexp(numbers)[1], np.nan)


def _shared(array: np.ndarray) -> np.ndarray:
    return array[:1] if (array == array[:1]).all() else array


def _members(groups: np.ndarray, count: int) -> sparse.csr_array:
    """The matrix that sums over each group."""
    places = groups, np.arange(len(groups))
    return sparse.csr_array((np.ones(len(groups)), places), shape=(count, len(groups)))


def _maxima(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    largest = np.full((len(values), count), np.nan)
    if len(groups):
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero(np.diff(groups[order].astype(np.int64), prepend=-1))
        largest[:, groups[order[starts]]] = np.fmax.reduceat(values[:, order], starts, axis=1)
    return largest


def _ranges(bits: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each group's least, lower median and greatest size: `[3, B, count]`, NaN if it has none."""
    span = 2.0**14  # wider than any range of sizes, so that one sort orders all the groups
    offsets = np.arange(count) * span
    keys = np.sort(np.fmin(bits, span / 2) + offsets[groups], axis=1)
    keys = np.hstack([keys, np.full((len(keys), 1), np.nan)])
    edges = np.append(0, np.bincount(groups, minlength=count).cumsum())
    before = np.zeros(keys.shape, np.int64)
    np.cumsum(keys[:, :-1] % span != span / 2, axis=1, out=before[:, 1:])
    last = np.diff(before[:, edges], axis=1) - 1
    places = edges[:-1] + np.stack([0 * last, last // 2, last])
    return np.where(last >= 0, keys[np.arange(len(keys))[:, None], places] - offsets, np.nan)
