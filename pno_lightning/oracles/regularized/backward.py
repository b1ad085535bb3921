"""The regularised optimum's derivative in the gains, from the constraints that are tight at it."""

import numpy as np
from scipy import sparse

from pno_lightning.jit import kernel
from pno_lightning.oracles.regularized.gram import Gram, factorize, gram_of, substitute
from pno_lightning.oracles.regularized.saddle import DENSE_UP_TO, solve_saddle
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.gate import System, one_system


def along_faces(
    f: Formulation, free: np.ndarray, tight: np.ndarray, upstream: np.ndarray, gamma: float
) -> np.ndarray:
    """Solve each sample's optimality conditions on its `free` variables and `tight` rows."""
    gradient = upstream.copy()
    if f.quadratic is None and (gram := gram_of(f)) is not None:
        _onto_faces(f.systems, gram, free, tight, gradient)
        return gradient
    is_dense = f.variables + len(f.equal) <= DENSE_UP_TO
    curvature = np.diag(f.penalized) if is_dense else sparse.diags_array(f.penalized, format="csr")
    if f.quadratic is not None:
        curvature = curvature + (f.quadratic.toarray() if is_dense else f.quadratic) / (2 * gamma)
    gradient[:] = 0.0
    for sample, (moving, rows) in enumerate(zip(free > 0, tight, strict=True)):
        if sample == 0 or len(f.coefficients) > 1:
            matrix = f.select(slice(sample, sample + 1)).matrix()
            matrix = matrix.toarray() if is_dense else matrix
        face = curvature[moving][:, moving], matrix[rows][:, moving]
        found = solve_saddle(*face, upstream[sample, moving], np.zeros(rows.sum()))[0]
        gradient[sample, moving] = found
    # At a vertex only rounding is left, which 1 / 2γ would blow up.
    noise = 1e-14 * np.abs(upstream).max(axis=1, keepdims=True) / curvature.diagonal().max()
    return gradient * (np.abs(gradient) > noise)


@kernel
def _onto_faces(
    systems: System, gram: Gram, frees: np.ndarray, tight: np.ndarray, gradients: np.ndarray
) -> None:
    multipliers, rows = np.empty(tight.shape[1]), np.empty(tight.shape[1], np.int64)
    for sample in range(len(gradients)):
        system, free, gradient = one_system(systems, sample), frees[sample], gradients[sample]
        start, columns, a, _, _, _, _ = system
        largest, count = 0.0, 0
        for j in range(len(gradient)):
            gradient[j] *= free[j]
            largest = max(largest, abs(gradient[j]))
        for row in range(len(rows)):
            rows[count] = row
            count += tight[sample, row]
        factorize(system, gram, rows[:count], free, free[:0], 0.0, 1e-12)
        for _ in range(2):  # the second pass removes the first one's rounding
            for k, row in enumerate(rows[:count]):
                multipliers[k] = 0.0
                for entry in range(start[row], start[row + 1]):
                    multipliers[k] += a[entry] * gradient[columns[entry]]
            substitute(gram, count, multipliers)
            for k, row in enumerate(rows[:count]):
                for entry in range(start[row], start[row + 1]):
                    gradient[columns[entry]] -= a[entry] * multipliers[k] * free[columns[entry]]
        for j in range(len(gradient)):
            if abs(gradient[j]) <= 1e-14 * largest:
                gradient[j] = 0.0
