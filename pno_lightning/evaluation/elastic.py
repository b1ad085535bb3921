"""A second stage that is always feasible, since its rows may be broken at a high price.

Training and hedging need to know how far a plan is from being repairable. Scores never use this.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from pno_lightning.problems import Formulation


def elastic(
    f: Formulation, loose: np.ndarray, gains: np.ndarray, price: np.ndarray
) -> tuple[Formulation, np.ndarray]:
    """The model and its gains, with a last variable for each way to break a `loose` row.

    Args:
        price: For each sample, what it costs to break a row by as much as one unit of any of its
            variables would mend it.
    """
    owners = np.r_[np.flatnonzero(loose), np.flatnonzero(loose & f.equal)]
    signs, count = np.where(np.arange(len(owners)) < loose.sum(), -1.0, 1.0), len(owners)
    rows, height = np.r_[f.rows, owners], len(f.equal)
    order = rows.argsort(kind="stable")

    def beside(old: np.ndarray, new: np.ndarray | float) -> np.ndarray:
        return np.hstack([old, np.broadcast_to(new, (len(old), count))])

    nothing = sparse.csr_array((count, count))
    extended = replace(
        f,
        row_start=np.append(0, np.bincount(rows, minlength=height).cumsum()),
        columns=np.r_[f.columns, f.variables + np.arange(count)][order],
        coefficients=beside(f.coefficients, signs)[:, order],
        lower=beside(f.lower, 0.0),
        upper=beside(f.upper, np.inf),
        integer=np.r_[f.integer, np.zeros(count, bool)],
        integer_vertices=np.array([not f.integer.any()]),
        quadratic=None if f.quadratic is None else sparse.block_diag([f.quadratic, nothing], "csr"),
    )
    return extended, beside(gains, -price[:, None] / _least_entries(f)[:, owners])


def _least_entries(f: Formulation) -> np.ndarray:
    """Each row's smallest coefficient, passing over those that are next to nothing beside it."""
    least, filled = np.ones((len(f.coefficients), len(f.equal))), np.diff(f.row_start) > 0
    if filled.any():
        sizes, starts = np.abs(f.coefficients), f.row_start[:-1][filled]
        least[:, filled] = np.maximum.reduceat(sizes, starts, axis=1)
        sizes = np.where(sizes > 1e-9 * least[:, f.rows], sizes, np.inf)
        least[:, filled] = np.minimum.reduceat(sizes, starts, axis=1)
    return np.where(np.isfinite(least), least, 1.0)
