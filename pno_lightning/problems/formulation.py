"""A batch of linear constraint systems: all that a general solver needs to know of a problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pno_lightning.errors import InputError
from pno_lightning.problems import gate

PER_SAMPLE = ("coefficients", "rhs", "lower", "upper")
NO_LIMIT = 1e20  # a bound or right-hand side of this size or more is infinite, as solvers have it

Rows = tuple[sparse.csr_array, np.ndarray]  # a matrix and its right-hand sides


def take(array: np.ndarray, samples: slice | np.ndarray) -> np.ndarray:
    """Those samples of a batch-first array, where a single row stands for the whole batch."""
    return array if len(array) == 1 else array[samples]


class Structure(NamedTuple):
    """What all samples of a formulation share, as a key for what is worked out from it."""

    row_start: bytes
    columns: bytes
    equal: bytes
    integer: bytes
    cones: tuple[int, ...]

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[int, ...]]:
        """`row_start`, `columns`, `integer` and `cones`."""
        pattern = np.frombuffer(self.row_start, np.int64), np.frombuffer(self.columns, np.uint32)
        return (
            pattern[0],
            pattern[1].astype(np.int64),
            np.frombuffer(self.integer, bool),
            self.cones,
        )


@dataclass(frozen=True, eq=False)
class Formulation:
    """`A x ≤ rhs` (`=` on the rows marked `equal`), `lower ≤ x ≤ upper`, some of `x` integer.

    All samples share A's pattern, in compressed rows. The float arrays are batch first, with
    one row where all samples share the data.

    Args:
        row_start: Where each row's entries start, and where the last row's end.
        columns: Each entry's variable.
        coefficients: Each entry's value.
        rhs: Each row's right-hand side.
        equal: Whether each row is an equality.
        lower: Each variable's lower bound.
        upper: Each variable's upper bound.
        integer: Whether each variable must be whole.
        integer_vertices: Whether the linear relaxation is exact.
        quadratic: The objective's quadratic term.
        cones: The sizes of the second-order cones that the last rows form.
        separate: Finds broken rows, where there are too many to list.
        helpers: The variables that a modelling language added.

    Example:
        >>> Formulation.from_matrix(np.array([[2.0, 0.0, 3.0]]), np.array([[4.0]])).columns.tolist()
        [0, 2]
    """

    row_start: np.ndarray  # [rows + 1]
    columns: np.ndarray  # [entries]
    coefficients: np.ndarray  # [B or 1, entries]
    rhs: np.ndarray  # [B or 1, rows]
    equal: np.ndarray  # [rows]
    lower: np.ndarray  # [B or 1, variables]
    upper: np.ndarray  # [B or 1, variables]
    integer: np.ndarray  # [variables]
    # Whether every vertex of the relaxation is integer, so that the much faster LP is exact.
    integer_vertices: np.ndarray  # [B or 1]
    # Q in the objective `gains·x − ½·xᵀQx`: symmetric, and positive semidefinite.
    quadratic: sparse.csr_array | None = None
    # The sizes of the last rows' blocks. A block's `s = rhs − A x` needs `s[0] ≥ ‖s[1:]‖`.
    cones: tuple[int, ...] = ()
    # For rows too many to list: from one point, some rows `A x ≤ rhs` that it breaks, or None.
    # They must hold in every sample. Only at a whole point must a broken row be found.
    separate: Callable[[np.ndarray], Rows | None] | None = None
    # The variables that a modelling language added, as for the terms of a sum of squares.
    helpers: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.__dict__.update(
            {name: as_limits(getattr(self, name)) for name in ("rhs", "lower", "upper")},
            row_start=np.ascontiguousarray(self.row_start, np.int64),
            columns=np.ascontiguousarray(self.columns, np.uint32),
            coefficients=np.ascontiguousarray(self.coefficients, float),
            equal=np.ascontiguousarray(self.equal, bool),
            integer=np.ascontiguousarray(self.integer, bool),
            cones=tuple(map(int, self.cones)),
        )
        if self.quadratic is not None:
            quadratic = sparse.csr_array(self.quadratic, dtype=float)
            self.__dict__["quadratic"] = quadratic if quadratic.data.any() else None

    @classmethod
    def from_matrix(
        cls,
        matrix: ArrayLike | sparse.sparray,
        rhs: ArrayLike,
        *,
        equal: ArrayLike = False,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = 1.0,
        integer: ArrayLike = True,
        integer_vertices: ArrayLike = False,
    ) -> Formulation:
        """From a dense or sparse `[rows, variables]` matrix, or a dense one a sample."""
        if np.ndim(matrix) == 3:
            dense = np.asarray(matrix, dtype=float)
            pattern = sparse.csr_array(np.ones(dense.shape[1:]))
            coefficients = dense.reshape(len(dense), pattern.nnz)
        else:
            pattern = sparse.csr_array(matrix, dtype=float)
            pattern.sum_duplicates()
            coefficients = pattern.data
        rows, variables = pattern.shape
        return cls(
            row_start=pattern.indptr.astype(np.int64),
            columns=pattern.indices.astype(np.uint32),
            coefficients=_batch_first("matrix", coefficients, pattern.nnz),
            rhs=_batch_first("rhs", rhs, rows),
            equal=np.full(rows, equal, dtype=bool),
            lower=_batch_first("lower", lower, variables),
            upper=_batch_first("upper", upper, variables),
            integer=np.full(variables, integer, dtype=bool),
            integer_vertices=np.array(integer_vertices, dtype=bool, ndmin=1),
        )

    @property
    def variables(self) -> int:
        return len(self.integer)

    @property
    def samples(self) -> int:
        """The size of the batch, or 1 where all samples share everything."""
        return max(len(self.coefficients), len(self.rhs), len(self.lower), len(self.upper))

    @property
    def linear_rows(self) -> int:
        """How many rows come before the cones'."""
        return len(self.equal) - sum(self.cones)

    @property
    def is_linear(self) -> bool:
        return self.quadratic is None and not self.cones

    @property
    def needs_branching(self) -> bool:
        """Whether the first sample's relaxation may have an optimum that isn't whole."""
        is_exact = self.is_linear and self.separate is None and self.integer_vertices[0]
        return bool(not is_exact and self.integer.any())

    @cached_property
    def has_open_integers(self) -> bool:
        """Whether an integer variable lacks a bound, in the first sample."""
        return bool(((np.isinf(self.lower[0]) | np.isinf(self.upper[0])) & self.integer).any())

    @cached_property
    def contradictory(self) -> np.ndarray:
        """For each sample, whether its limits alone rule out every decision."""
        bounds = (self.lower > self.upper) | (self.lower == np.inf) | (self.upper == -np.inf)
        rows = (self.rhs == -np.inf) | (self.equal & (self.rhs == np.inf))
        return bounds.any(axis=1) | rows.any(axis=1)

    @cached_property
    def structure(self) -> Structure:
        arrays = self.row_start, self.columns, self.equal, self.integer
        return Structure(*(array.tobytes() for array in arrays), self.cones)  # type: ignore[call-arg, arg-type]

    @cached_property
    def scalings(self) -> dict[str, Any]:
        """Where the back ends keep this batch in their own units."""
        return {}

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.equal)), np.diff(self.row_start))

    @cached_property
    def by_column(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Where each column starts, the entries and their rows in that order, and the band.

        The band is the most consecutive rows that one column spans.
        """
        entries = np.argsort(self.columns, kind="stable")
        columns, rows = self.columns[entries], self.rows[entries]
        start = np.searchsorted(columns, np.arange(self.variables + 1))
        band = 1 + int((rows - rows[start[columns]]).max(initial=0))
        return start.astype(np.uint32), entries.astype(np.uint32), rows.astype(np.uint32), band

    def select(self, samples: slice | np.ndarray) -> Formulation:
        varying = [
            name for name in (*PER_SAMPLE, "integer_vertices") if len(getattr(self, name)) > 1
        ]
        if not varying:
            return self
        return self.with_arrays(
            **{name: np.ascontiguousarray(getattr(self, name)[samples]) for name in varying}
        )

    def with_arrays(self, **arrays: Any) -> Formulation:
        """A quick `replace`, which takes the new fields as they are."""
        changed = object.__new__(Formulation)
        names = _FIELDS | _OF_THE_STRUCTURE if _STRUCTURAL.isdisjoint(arrays) else _FIELDS
        kept = {name: value for name, value in self.__dict__.items() if name in names}
        changed.__dict__.update(kept, **arrays)
        return changed

    def matrix(self) -> sparse.csr_array:
        """The first sample's A."""
        entries = self.coefficients[0], self.columns, self.row_start
        return sparse.csr_array(entries, (len(self.equal), self.variables), copy=True)

    @cached_property
    def relaxed(self) -> Formulation:
        """With no integer variable, and without the rows that only whole points are sure to get."""
        if not self.integer.any():
            return self
        continuous, exact = np.zeros_like(self.integer), np.ones(1, bool)
        return replace(self, integer=continuous, integer_vertices=exact, separate=None)

    @property
    def penalized(self) -> np.ndarray:
        """1 for the variables that γ weighs on: all but the helpers that Q already does."""
        if self.helpers is None or self.quadratic is None:
            return np.ones(self.variables)
        return 1.0 - (self.helpers & (self.quadratic.diagonal() > 0))

    def regularized(self, gamma: float) -> Formulation:
        """The relaxation, with `γ‖x‖²` taken off the objective."""
        penalty = sparse.diags_array(2 * gamma * self.penalized, format="csr")
        total = penalty if self.quadratic is None else penalty + self.quadratic
        return self.relaxed.with_arrays(quadratic=total)

    def masked(self, mask: np.ndarray) -> Formulation:
        """With the variables outside `mask` fixed at zero."""
        lower, upper = np.where(mask, self.lower, 0.0), np.where(mask, self.upper, 0.0)
        return self.with_arrays(
            lower=np.ascontiguousarray(lower), upper=np.ascontiguousarray(upper)
        )

    def with_rows(self, matrix: sparse.csr_array, rhs: np.ndarray) -> Formulation:
        """With `matrix·x ≤ rhs` put before the other rows."""

        def before(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            return np.hstack([np.tile(new, (len(old), 1)), old])

        return replace(
            self,
            row_start=np.append(matrix.indptr[:-1], self.row_start + matrix.nnz),
            columns=np.append(matrix.indices, self.columns),
            coefficients=before(matrix.data, self.coefficients),
            rhs=before(rhs, self.rhs),
            equal=np.append(np.zeros(len(rhs), bool), self.equal),
        )

    def stacked(self, copies: int) -> Formulation:
        """That many samples of a linear program as one block-diagonal one."""
        if copies == 1:
            return self
        blocks = np.arange(copies)[:, None]
        data = {name: getattr(self, name) for name in PER_SAMPLE}
        return self.with_arrays(
            row_start=np.append(0, self.row_start[1:] + blocks * len(self.columns)),
            columns=(self.columns + blocks * self.variables).ravel().astype(np.uint32),
            equal=np.tile(self.equal, copies),
            integer=np.tile(self.integer, copies),
            **{name: np.resize(a, (1, copies * a.shape[1])) for name, a in data.items()},
        )

    @cached_property
    def normalized(self) -> Formulation:
        """Each row scaled by a power of two, so exactly, to a largest coefficient in [1, 2)."""
        bits = 1 - np.frexp(self._row_maxima(np.abs(self.coefficients)))[1]
        coefficients = np.ldexp(self.coefficients, bits[:, self.rows], order="C")
        return self.with_arrays(coefficients=coefficients, rhs=np.ldexp(self.rhs, bits, order="C"))

    def _row_maxima(self, entries: np.ndarray) -> np.ndarray:
        largest = np.zeros((len(entries), len(self.equal)))
        filled = np.diff(self.row_start) > 0
        if filled.any():
            largest[:, filled] = np.maximum.reduceat(entries, self.row_start[:-1][filled], axis=1)
        return largest

    @property
    def systems(self) -> gate.System:
        """The arrays as kernels take them."""
        matrix = self.row_start, self.columns, self.coefficients
        return *matrix, self.rhs, self.equal, self.lower, self.upper

    def worth(self, gains: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        """Each row's `gains·x − ½·xᵀQx`."""
        slopes = gains if self.quadratic is None else gains - decisions @ self.quadratic / 2
        return (slopes * decisions).sum(axis=1)

    def admits(self, decisions: np.ndarray) -> np.ndarray:
        """Whether each row of `decisions` is feasible, up to rounding, in whatever units."""
        points = np.ascontiguousarray(decisions, dtype=float)
        samples = self.samples if len(points) == 1 else len(points)
        if points.shape[1:] != (self.variables,) or self.samples not in (1, samples):
            raise InputError(
                f"the decisions have shape {list(points.shape)}; expected "
                f"[{'B' if self.samples == 1 else self.samples}, {self.variables}]."
            )
        fits = np.empty(samples, bool)
        arguments = self.systems, self.integer, np.array(self.cones, np.int64), points, fits
        gate.admit_each(*arguments)
        if not fits.all() and not self.integer.all():
            gate.admit_dusty(*arguments)
        if self.separate is not None:
            for sample in np.flatnonzero(fits):
                fits[sample] = self.separate(points[sample % len(points)]) is None
        return fits


_FIELDS = {field.name for field in fields(Formulation)}
_STRUCTURAL, _OF_THE_STRUCTURE = set(Structure._fields), {"rows", "by_column", "structure"}


def as_limits(given: ArrayLike) -> np.ndarray:
    """Bounds or right-hand sides, with those of 1e20 and beyond as infinite."""
    array = np.ascontiguousarray(given, dtype=float)
    huge = np.abs(array) >= NO_LIMIT
    return np.where(huge, np.copysign(np.inf, array), array) if huge.any() else array


def _batch_first(name: str, given: ArrayLike, width: int) -> np.ndarray:
    array = np.atleast_2d(np.asarray(given, dtype=float))
    if array.ndim > 2 or array.shape[1] not in (1, width):
        raise InputError(
            f"{name} has shape {list(array.shape)}; expected [{width}] or [B, {width}]."
        )
    if np.isnan(array).any():
        raise InputError(f"{name} contains NaN.")
    return np.array(np.broadcast_to(array, (len(array), width)), order="C")
