"""Solving with A·Aᵀ over some rows and variables of a sparse A, whose rows may be dependent.

Few rows get a square matrix. Many get a sparse L·D·Lᵀ, built a row at a time in an order of little
fill. The order is found once, for all rows and variables. Each factorisation then has only the
entries that its own rows and variables call for, which near a vertex are few.
"""

import functools

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from pno_lightning.jit import kernel, outer_kernel
from pno_lightning.oracles.regularized import dense
from pno_lightning.problems.formulation import Formulation, Structure
from pno_lightning.problems.gate import System

DENSE_UP_TO = 128  # rows
MOST_ENTRIES = 30_000_000  # of a factor

inlined_kernel = functools.partial(kernel, inline="always")

# `Formulation.by_column`; `_elimination`; the factor's entries and their rows; two work areas.
Gram = tuple[dense.ByColumn, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def gram_of(f: Formulation) -> Gram | None:
    """Room for one thread's factorisations, or None if they might not fit in memory."""
    height = len(f.equal)
    if height <= DENSE_UP_TO:
        return f.by_column, _NO_PLAN, np.empty((height + 1) ** 2), _NO_ROWS, _NO_PLAN, _NO_WORK
    if (plan := _elimination(f.structure)) is None:
        return None
    factor = np.empty(plan[1, -1]), np.empty(plan[1, -1], np.uint32)
    return f.by_column, plan, *factor, np.empty((7, height), np.int64), np.zeros((2, height))


def full_work(f: Formulation, gram: Gram) -> float:
    """About the multiplications of one factorisation over all rows and variables."""
    height, plan = len(f.equal), gram[1]
    if len(plan):
        return float((np.diff(plan[1]) ** 2).sum() / 2)
    return height * min(height, f.by_column[3]) ** 2 / 6


_NO_PLAN, _NO_ROWS, _NO_WORK = np.empty((0, 0), np.int64), np.empty(0, np.uint32), np.empty((0, 0))


@functools.lru_cache(maxsize=16)
def _elimination(structure: Structure) -> np.ndarray | None:
    """The row at each place in the order, and where each column of L starts."""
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
    return np.stack([np.append(order, 0), np.append(0, counts.cumsum())])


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
    system: System,
    gram: Gram,
    rows: np.ndarray,
    free: np.ndarray,
    extra: np.ndarray,
    ridge: float,
    dependence: float,
) -> float:
    """Factorise `A·diag(free)·Aᵀ + diag(extra)` over ascending `rows`; count the multiplications.

    An empty `extra` is zero. The diagonal grows by `ridge` of itself. A row whose pivot shrinks to
    `dependence` of its start is dropped.
    """
    by_column, plan, values, _, _, _ = gram
    if len(plan):
        return _factorize_sparse(system, gram, rows, free, extra, ridge, dependence)
    square = values[: (len(rows) + 1) ** 2].reshape(len(rows) + 1, len(rows) + 1)
    dense.fill(square, system[2], by_column, len(system[3]), rows, free)
    for k in range(len(rows)):
        square[k, k] += extra[rows[k]] if len(extra) else 0.0
        square[k, k] += ridge * (square[k, k] if square[k, k] > 0 else 1.0)
    return dense.factor(square, by_column[3], dependence)


@outer_kernel
def substitute(gram: Gram, count: int, vector: np.ndarray) -> None:
    """Solve in place with the last factorisation, which had `count` rows."""
    by_column, plan, values, below, marks, numbers = gram
    if not len(plan):
        square = values[: (count + 1) ** 2].reshape(count + 1, count + 1)
        dense.substitute(square, by_column[3], vector)
        return
    slots, starts, ends, pivots, y = marks[0], marks[1], marks[2], numbers[0], numbers[1]
    for k in range(count):
        y[k] += vector[slots[k]]
        _subtract_column(values, below, starts[k], ends[k], y[k], y)
    for k in range(count - 1, -1, -1):
        total = y[k] / pivots[k]
        for entry in range(np.uint64(starts[k]), np.uint64(ends[k])):
            total -= values[entry] * y[below[entry]]
        y[k] = vector[slots[k]] = total
    y[:] = 0.0


@inlined_kernel
def _subtract_column(
    values: np.ndarray, below: np.ndarray, start: int, end: int, factor: float, y: np.ndarray
) -> None:
    first, length = np.uint64(start), np.uint64(end - start)
    if end - start > 8 and below[end - 1] - below[start] == end - start - 1:
        top = np.uint64(below[start])  # most of the work is in full columns, which vectorise
        for i in range(length):
            y[top + i] -= values[first + i] * factor
    else:
        for i in range(length):
            y[below[first + i]] -= values[first + i] * factor


@outer_kernel
def _factorize_sparse(
    system: System,
    gram: Gram,
    rows: np.ndarray,
    free: np.ndarray,
    extra: np.ndarray,
    ridge: float,
    dependence: float,
) -> float:
    """Row k of L has an entry for each place that the elimination tree leads to from A·Aᵀ's."""
    row_start, columns, a, _, _, _, _ = system
    (column_start, entries, owners, _), plan, values, below, marks, numbers = gram
    slots, starts, ends, ranks = marks[0], marks[1], marks[2], marks[3]
    parents, seen, stack, pivots, y = marks[4], marks[5], marks[6], numbers[0], numbers[1]
    # Number the rows in use without gaps, in the order of elimination. The others come after all.
    ranks[:], count, work = len(y), 0, 0.0
    for slot, row in enumerate(rows):
        ranks[row] = slot
    for place in range(len(y)):
        row = plan[0, place]
        if ranks[row] < len(y):
            slots[count], starts[count], ranks[row] = ranks[row], plan[1, place], count
            count += 1
    for k in range(count):
        row = rows[slots[k]]
        y[k] = extra[row] if len(extra) else 0.0
        parents[k], seen[k], ends[k], top = -1, k, starts[k], len(y)
        for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
            j = columns[entry]
            if not free[j]:
                continue
            for other in range(column_start[j], column_start[j + 1]):
                i = ranks[owners[other]]
                if i > k:
                    continue
                y[i] += free[j] * a[entry] * a[entries[other]]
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
            _subtract_column(values, below, starts[i], ends[i], total, y)
            work += ends[i] - starts[i]
            multiplier = total / pivots[i]
            values[ends[i]], below[ends[i]] = multiplier, k
            ends[i] += 1
            pivot -= multiplier * total
        pivots[k] = pivot if pivot > dependence * first else np.inf
    return work
