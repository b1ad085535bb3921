"""A·Aᵀ of few rows, as a square matrix.

Rows further apart than the band share no variable. Their entries are never written or read.
"""

import numpy as np

from pno_lightning.jit import kernel, outer_kernel

ByColumn = tuple[np.ndarray, np.ndarray, np.ndarray, int]  # see `Formulation.by_column`


@kernel
def fill(
    gram: np.ndarray,
    a: np.ndarray,
    by_column: ByColumn,
    height: int,
    rows: np.ndarray,
    free: np.ndarray,
) -> None:
    """The upper triangle of A·diag(free)·Aᵀ over those of its `height` rows.

    `rows` must ascend, or entries would fall outside the band.
    One more row and column soak up the other rows' entries, which spares the loop a branch.
    """
    start, entries, owners, band = by_column
    slots = np.full(height, len(rows), np.uint32)
    gram[-1], gram[:, -1] = 0.0, 0.0
    for k, row in enumerate(rows):
        slots[row] = k
        gram[k, k : k + band] = 0.0
    indices = np.empty(len(free) + 1, np.uint32)
    for position in range(_nonzeros(free, 0, len(free), indices)):
        j = indices[position]
        for first in range(start[j], start[j + 1]):
            weighted = free[j] * a[entries[first]]
            for second in range(first, start[j + 1]):
                product = weighted * a[entries[second]]
                gram[slots[owners[first]], slots[owners[second]]] += product


@outer_kernel
def _nonzeros(vector: np.ndarray, start: int, stop: int, indices: np.ndarray) -> int:
    count = np.uint64(0)
    for j in range(np.uint64(start), np.uint64(stop)):
        indices[count] = j
        count += np.uint64(vector[j] != 0)
    return int(count)


@kernel
def factor(gram: np.ndarray, band: int, dependence: float) -> float:
    """Uᵀ·D⁻¹·U in place. A row whose pivot shrinks to `dependence` of its start is dropped.

    Returns the number of multiplications.
    """
    size, work = len(gram) - 1, 0.0
    floors, indices = np.empty(size), np.empty(size + 1, np.uint32)
    for k in range(size):
        floors[k] = dependence * gram[k, k]
    for k in range(size):
        if gram[k, k] <= floors[k]:
            gram[k, k] = np.inf
            continue
        count = np.uint64(_nonzeros(gram[k], k + 1, min(k + band, size), indices))
        inverse, work = 1 / gram[k, k], work + count * count / 2
        for first in range(count):
            i = indices[first]
            multiplier = gram[k, i] * inverse
            for second in range(first, count):
                gram[i, indices[second]] -= multiplier * gram[k, indices[second]]
    return work


@outer_kernel
def substitute(factors: np.ndarray, band: int, vector: np.ndarray) -> None:
    size = len(factors) - 1
    for k in range(size):
        multiplier = vector[k] / factors[k, k]
        for j in range(np.uint64(k + 1), np.uint64(min(k + band, size))):
            vector[j] -= multiplier * factors[k, j]
    for k in range(size - 1, -1, -1):
        total = vector[k]
        for j in range(np.uint64(k + 1), np.uint64(min(k + band, size))):
            total -= factors[k, j] * vector[j]
        vector[k] = total / factors[k, k]
