"""Checking the matrices and lists from which a model is made."""

from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError
from pno_lightning.problems.parameters import to_array


def convex_factor(matrix: sparse.csr_array, what: str) -> sparse.csr_array:
    """L with `matrix` = LᵀL. A matrix that has none is refused as `what`."""
    diagonal, used = matrix.diagonal(), np.unique(matrix.indices)
    if matrix.nnz == np.count_nonzero(diagonal):
        values, vectors = np.sign(diagonal[used]), sparse.eye_array(len(used), format="csr")
        units = np.sqrt(np.abs(diagonal[used]))
    else:  # on a unit diagonal, so that the verdict doesn't depend on the variables' units
        units = np.sqrt(np.where(diagonal[used] == 0, 1.0, np.abs(diagonal[used])))
        values, dense = np.linalg.eigh(matrix[used][:, used].toarray() / np.outer(units, units))
        vectors = sparse.csr_array(dense.T)
    has_bare_product = (abs(matrix) @ (diagonal == 0)).any()  # however small, it is a saddle
    if has_bare_product or values.min(initial=0) < -1e-8:
        raise InputError(f"{what} is not convex, so no exact oracle can solve the model.")
    kept = np.flatnonzero(values > 1e-13)
    columns = sparse.csr_array((units, (range(len(used)), used)), (len(used), matrix.shape[1]))
    return sparse.diags_array(np.sqrt(values[kept]), format="csr") @ vectors[kept] @ columns


def as_sparse(name: str, matrix: Any) -> sparse.csr_array:
    try:
        if isinstance(matrix, dict):
            rows, columns, shape = (np.array(matrix[k], int) for k in ("rows", "columns", "shape"))
            matrix = sparse.coo_array((matrix["values"], (rows, columns)), tuple(shape))
        result = sparse.csr_array(matrix, dtype=float, copy=True)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of numbers: {error}") from None
    if result.ndim != 2 or not result.shape[1] or not np.isfinite(result.data).all():
        raise InputError(f"{name} must have a column for each variable, and finite numbers.")
    return result


def entries_of(matrix: sparse.csr_array) -> dict[str, Any]:
    entries = matrix.tocoo()
    return {
        "rows": entries.row,
        "columns": entries.col,
        "values": entries.data,
        "shape": entries.shape,
    }


def each(name: str, given: Any, count: int) -> np.ndarray:
    values = to_array(name, given)
    if values.shape not in ((), (1,), (count,)) or np.isnan(values).any():
        raise InputError(f"{name} must be one value or {count}, none of them NaN.")
    return np.full(count, values)


def places_in(name: str, given: Any, count: int) -> np.ndarray:
    chosen = np.asarray(given, None if len(given) else int)
    valid = chosen.ndim == 1 and chosen.dtype.kind in "iu" and np.isin(chosen, range(count)).all()
    if not valid or len(chosen) != len(set(chosen.tolist())):
        raise InputError(f"{name} must list different variables from 0 to {count - 1}.")
    return chosen.astype(np.int64)
