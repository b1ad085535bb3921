"""Solving with A·Aᵀ over some rows and variables of a sparse A, whose rows may be dependent.

Few rows get a square matrix. Many get a sparse L·D·Lᵀ, built a row at a time in an order of little
fill. The order is found once, for all rows and variables. Each factorisation then has only the
entries that its own rows and variables call for, which near a vertex are few.
"""

import functools

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from pno_lightning.jit import kernel
from pno_lightning.oracles.regularized import dense
from pno_lightning.problems.formulation import Formulation, Structure
from pno_lightning.problems.gate import System

DENSE_UP_TO = 128  # rows
MOST_ENTRIES = 30_000_000  # of a factor

# `Formulation.by_column`; `_elimination`; the factor's entries and their rows; two work areas.
Gram = tuple[dense.ByColumn, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def gram_of(f: Formulation) -> Gram | None:
    """Room for one thread's factorisations, or None if they might not fit in memory."""
    height = len(f.equal)
    if height <= DENSE_UP_TO:
        return f.by_column, _NO_PLAN, np.empty((height + 1) ** 2), _NO_ROWS, _NO_PLAN, _NO_WORK
    if (plan := _elimination(f.structure)) is None:
        return None
    factor = np.empty(plan[2, -1]), np.empty(plan[2, -1], np.uint32)
    return f.by_column, plan, *factor, np.empty((5, height), np.int64), np.zeros((2, height))


_NO_PLAN, _NO_ROWS, _NO_WORK = np.empty((0, 0), np.int64), np.empty(0, np.uint32), np.empty((0, 0))


@functools.lru_cache(maxsize=16)
def _elimination(structure: Structure) -> np.ndarray | None:
    """The row at each place in the order, each row's place, and where each column of L starts."""
    row_start, columns, integer, _ = structure.arrays()
    height = len(row_start) - 1
    if min(height**2, (np.bincount(columns) ** 2).sum()) > MOST_ENTRIES:
        return None
    pattern = sparse.csr_array((np.ones(len(columns)), columns, row_start), (height, len(integer)))
    linked = pattern @ pattern.T
    dominant = (linked + sparse.eye_array(height) * (1 + linked.sum())).tocsc()
    # SciPy offers the minimum-degree order only with a factorisation; this one keeps nothing.
    places = spilu(dominant, 1.0, 1, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).perm_c
    order = np.argsort(places)
    ordered, counts = linked[order][:, order], np.zeros(height, np.int64)
    if not _count_fill(ordered.indptr.astype(np.int64), ordered.indices.astype(np.int64), counts):
        return None
    return np.stack([np.append(order, 0), np.append(places, 0), np.append(0, counts.cumsum())])


@kernel
def _count_fill(start: np.ndarray, others: np.ndarray, counts: np.ndarray) -> bool:
    parents, seen, total = np.full(len(counts), -1), np.full(len(counts), -1), 0
    for k in range(len(counts)):
        for i in others[start[k] : start[k + 1]]:
            while i < k and seen[i] != k:
                if parents[i] < 0:
                    parents[i] = k
                counts[i], seen[i], total = counts[i] + 1, k, total + 1
                i = parents[i]
        if total > MOST_ENTRIES:
            return False
    return True


@kernel
def factorize(
    system: System, gram: Gram, rows: np.ndarray, free: np.ndarray, ridge: float, dependence: float
) -> None:
    """Factorise over those ascending `rows` and the variables whose `free` is 1.

    The diagonal grows by `ridge` of itself. A row whose pivot shrinks to `dependence` of its start
    is dropped.
    """
    by_column, plan, values, _, _, _ = gram
    if len(plan):
        _factorize_sparse(system, gram, rows, free, ridge, dependence)
        return
    square = values[: (len(rows) + 1) ** 2].reshape(len(rows) + 1, len(rows) + 1)
    dense.fill(square, system[2], by_column, len(system[3]), rows, free)
    for k in range(len(rows)):
        square[k, k] += ridge * (square[k, k] if square[k, k] > 0 else 1.0)
    dense.factor(square, by_column[3], dependence)


@kernel
def substitute(gram: Gram, count: int, vector: np.ndarray) -> None:
    """Solve in place with the last factorisation, which had `count` rows."""
    by_column, plan, values, below, marks, numbers = gram
    if not len(plan):
        square = values[: (count + 1) ** 2].reshape(count + 1, count + 1)
        dense.substitute(square, by_column[3], vector)
        return
    slots, ends, starts, pivots, y = marks[0], marks[1], plan[2], numbers[0], numbers[1]
    for k in range(len(y)):
        if slots[k] >= 0:
            y[k] = total = y[k] + vector[slots[k]]
            for entry in range(np.uint64(starts[k]), np.uint64(ends[k])):
                y[below[entry]] -= values[entry] * total
    for k in range(len(y) - 1, -1, -1):
        if slots[k] >= 0:
            total = y[k] / pivots[k]
            for entry in range(np.uint64(starts[k]), np.uint64(ends[k])):
                total -= values[entry] * y[below[entry]]
            y[k] = vector[slots[k]] = total
    y[:] = 0.0


@kernel
def _factorize_sparse(
    system: System, gram: Gram, rows: np.ndarray, free: np.ndarray, ridge: float, dependence: float
) -> None:
    """Row k of L has an entry for each place that the elimination tree leads to from A·Aᵀ's."""
    row_start, columns, a, _, _, _, _ = system
    (column_start, entries, owners, _), plan, values, below, marks, numbers = gram
    order, places, starts, pivots, y = plan[0], plan[1], plan[2], numbers[0], numbers[1]
    slots, ends, parents, seen, stack = marks[0], marks[1], marks[2], marks[3], marks[4]
    slots[:] = -1
    for slot, row in enumerate(rows):
        slots[places[row]] = slot
    for k in range(len(y)):
        if slots[k] < 0:
            continue
        parents[k], seen[k], ends[k], top = -1, k, starts[k], len(y)
        for entry in range(np.uint64(row_start[order[k]]), np.uint64(row_start[order[k] + 1])):
            j = columns[entry]
            if not free[j]:
                continue
            for other in range(column_start[j], column_start[j + 1]):
                i = places[owners[other]]
                if i > k or slots[i] < 0:
                    continue
                y[i] += a[entry] * a[entries[other]]
                length = 0
                while seen[i] != k:
                    if parents[i] < 0:
                        parents[i] = k
                    stack[length], seen[i] = i, k
                    length, i = length + 1, parents[i]
                for step in range(length - 1, -1, -1):
                    top -= 1
                    stack[top] = stack[step]
        pivot = first = y[k] + ridge * (y[k] if y[k] > 0 else 1.0)
        y[k] = 0.0
        for position in range(top, len(y)):
            i = stack[position]
            total, y[i] = y[i], 0.0
            for entry in range(np.uint64(starts[i]), np.uint64(ends[i])):
                y[below[entry]] -= values[entry] * total
            multiplier = total / pivots[i]
            values[ends[i]], below[ends[i]] = multiplier, k
            ends[i] += 1
            pivot -= multiplier * total
        pivots[k] = pivot if pivot > dependence * first else np.inf
