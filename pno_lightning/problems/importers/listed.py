"""A model as plain lists of numbers and names, before any of them is made a parameter."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError
from pno_lightning.problems.arguments import convex_factor


class QuadraticRow(NamedTuple):
    """`xᵀ·products·x + linear·x` against `rhs`."""

    name: str
    products: sparse.csr_array
    linear: np.ndarray
    relation: str
    rhs: float


class Cone(NamedTuple):
    """Rows whose `s = rhs − matrix·x` needs `s[0] ≥ ‖s[1:]‖`."""

    matrix: sparse.csr_array
    rhs: np.ndarray
    by_limit: np.ndarray | None  # what a unit more on the quadratic row's own rhs adds to `rhs`


@dataclass
class ListedModel:
    sense: Literal["max", "min"]
    matrix: sparse.csr_array
    rhs: np.ndarray
    relations: list[str]
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray
    costs: np.ndarray
    constant: float
    names: list[str]
    row_names: list[str]
    quadratic: sparse.csr_array | None = None  # the objective has ½·xᵀ·quadratic·x
    curved: list[QuadraticRow] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)  # variables that the user never wrote
    binary: list[int] = field(default_factory=list)
    is_from_file: bool = False
    handles: list[Any] = field(default_factory=list)  # the modelling library's own variables


def as_cone(row: QuadraticRow, lower: np.ndarray) -> Cone:
    """A convex quadratic constraint as a second-order cone."""
    what = f"the quadratic constraint {row.name!r}"
    if row.relation[0] == "=":
        raise InputError(f"{what} is an equality, so it is not convex.")
    sign = 1 if row.relation[0] == "<" else -1
    products, linear, limit = sign * row.products, sign * row.linear, sign * row.rhs
    heads = np.flatnonzero(products.diagonal() < 0)
    if len(heads) == 1 and not linear.any() and not limit and lower[heads[0]] >= 0:
        # ‖Lx‖² ≤ c·t² with t ≥ 0 is a cone already.
        head, weight = heads[0], -products.diagonal()[heads[0]]
        top = sparse.csr_array(([weight**0.5], ([0], [head])), (1, len(linear)))
        factor = convex_factor(sparse.csr_array(products + top.T @ top * (1 + 1e-15)), what)
        return Cone(-sparse.vstack([top, factor], "csr"), np.zeros(1 + factor.shape[0]), None)
    # ‖Lx‖² ≤ u is ‖(u − τ, 2√τ·Lx)‖ ≤ u + τ for any τ > 0, and best scaled where τ is like u.
    factor = convex_factor(products, what)
    unit = abs(limit) or np.abs(linear).max() or 1.0
    matrix = sparse.vstack([sparse.csr_array([linear, linear]), 2 * unit**0.5 * factor], "csr")
    first_two = np.arange(matrix.shape[0]) < 2
    rhs = np.concatenate([[limit + unit, limit - unit], np.zeros(factor.shape[0])])
    return Cone(matrix, rhs, sign * first_two)
