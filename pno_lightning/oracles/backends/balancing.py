"""Evening out a matrix's entries, by shifts of its rows' and columns' binary exponents.

Sizes are in bits, with NaN for zero and infinity, and arrays are batch first.
"""

import functools

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pno_lightning.problems.formulation import Formulation, Structure

SWEEPS = 20


class Layout:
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


layout_of = functools.lru_cache(maxsize=32)(Layout)


@functools.lru_cache(maxsize=32)
def shared_balance(structure: Structure, coefficients: bytes) -> tuple[np.ndarray, np.ndarray]:
    return balance(layout_of(structure), bits_of(np.frombuffer(coefficients)[None]))


def balance(layout: Layout, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shifts of the columns and blocks that bring the continuous entries near 1, and none above.

    A block with no such entry gets NaN.
    """
    bits = bits[:, layout.entries]
    columns = np.zeros((len(bits), layout.variables))
    tops = maxima(bits, layout.rows, layout.blocks)
    below = bits - tops[:, layout.rows]
    if (uneven := (below < -12).any(axis=1)).any():
        columns[uneven] = _fitted_columns(layout, bits[uneven], below[uneven])
        tops = maxima(bits + columns[:, layout.columns], layout.rows, layout.blocks)
    return columns, 1 - tops


def _fitted_columns(layout: Layout, bits: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Least squares on the entries' sizes, reweighted so that outliers come to count for little."""
    rows, columns = layout.rows, layout.columns
    by_row, by_column = members(rows, layout.blocks), members(columns, layout.variables)
    under_column = bits - maxima(bits, columns, layout.variables)[:, columns]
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
    tops = maxima(bits - means[rows].T, columns, layout.variables)
    return -4 * np.rint(np.nan_to_num(tops) / 4)


def whole_row_shifts(f: Formulation, layout: Layout) -> np.ndarray:
    """For rows of integer variables. Modest whole numbers stay: solvers have shortcuts for them."""
    _, middle, top = ranges(bits_of(f.coefficients), layout.entry_blocks, layout.blocks)
    rhs = maxima(bits_of(f.rhs), layout.block, layout.blocks)
    rest = np.fmax(middle, rhs)
    size = np.where(top > rest + 20, np.maximum(rest, top - 36), top)  # a big-M drowns no others
    size = np.nan_to_num(np.where(np.isnan(top), rhs, size))
    whole = ~(maxima(f.coefficients % 1, layout.entry_blocks, layout.blocks) > 0)
    return np.where(whole & (top <= 20), 0, (11 if f.is_linear else 1) - size)[:, layout.block]


def bits_of(numbers: np.ndarray) -> np.ndarray:
    return np.where((numbers != 0) & np.isfinite(numbers), np.frexp(numbers)[1], np.nan)


def members(groups: np.ndarray, count: int) -> sparse.csr_array:
    """The matrix that sums over each group."""
    places = groups, np.arange(len(groups))
    return sparse.csr_array((np.ones(len(groups)), places), shape=(count, len(groups)))


def maxima(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    largest = np.full((len(values), count), np.nan)
    if len(groups):
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero(np.diff(groups[order].astype(np.int64), prepend=-1))
        largest[:, groups[order[starts]]] = np.fmax.reduceat(values[:, order], starts, axis=1)
    return largest


def ranges(bits: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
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
