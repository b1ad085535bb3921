"""The linear system of an equality-constrained quadratic program, whose rows may be dependent."""

import functools
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

DENSE_UP_TO = 600  # variables plus rows
DAMPING = 1e-10
REFINEMENTS = 4

Matrix: TypeAlias = np.ndarray | sparse.csr_array


def solve_saddle(
    curvature: Matrix, jacobian: Matrix, top: np.ndarray, bottom: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y with `curvature·x + jacobianᵀ·y = top` and `jacobian·x = bottom`.

    A damped system is factorised, which always works, and refinement takes the damping out again.
    """
    size = len(top)
    if not size:
        return top, np.zeros_like(bottom)
    unit = max(curvature.diagonal().max(), 0.0) or np.abs(top).max() or 1.0
    damping = np.repeat([DAMPING, -DAMPING], [size, len(bottom)])
    if sparse.issparse(curvature):
        system = sparse.block_array(
            [[curvature / unit, jacobian.T], [jacobian, None]], format="csc"
        )
        damped = (system + sparse.diags_array(damping)).tocsc()
        inverse = splu(damped, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01).solve
    else:
        system = np.zeros((len(damping),) * 2)
        system[:size, :size] = curvature / unit
        system[size:, :size], system[:size, size:] = jacobian, jacobian.T
        factors = linalg.lapack.dgetrf(system + np.diag(damping))[:2]
        inverse = functools.partial(_substitute, *factors)
    wanted = np.concatenate([top / unit, bottom])
    found = inverse(wanted)
    for _ in range(REFINEMENTS):
        found += inverse(wanted - system @ found)
    return found[:size], found[size:] * unit


def _substitute(factors: np.ndarray, pivots: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return linalg.lapack.dgetrs(factors, pivots, vector)[0]
