"""A batch of linear constraint systems: all that a general solver needs to know of a problem."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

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


@dataclass(frozen=True, eq=False)
class Formulation:
    """`A x ≤ rhs` (`=` on the rows marked `equal`), `lower ≤ x ≤ upper`, some of `x` integer.

    All samples share A's pattern, in compressed rows. The float arrays are batch first, with
    one row where all samples share the data.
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

    def __post_init__(self) -> None:
        self.__dict__.update(
            {name: _limits(getattr(self, name)) for name in ("rhs", "lower", "upper")},
            row_start=np.ascontiguousarray(self.row_start, np.int64),
            columns=np.ascontiguousarray(self.columns, np.uint32),
            coefficients=np.ascontiguousarray(self.coefficients, float),
        )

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
        """A quick `replace` that keeps the pattern, and takes the new fields as they are."""
        changed = object.__new__(Formulation)
        kept = {name: value for name, value in self.__dict__.items() if name in _KEPT}
        changed.__dict__.update(kept, **arrays)
        return changed

    @cached_property
    def relaxed(self) -> Formulation:
        return replace(self, integer=np.zeros_like(self.integer), integer_vertices=np.ones(1, bool))

    def masked(self, mask: np.ndarray) -> Formulation:
        """With the variables outside `mask` fixed at zero."""
        lower, upper = np.where(mask, self.lower, 0.0), np.where(mask, self.upper, 0.0)
        return replace(self, lower=lower, upper=upper)

    @cached_property
    def normalized(self) -> Formulation:
        """Each row scaled by a power of two, so exactly, to a largest coefficient in [1, 2)."""
        return self._shifted(1 - np.frexp(self._row_maxima(np.abs(self.coefficients)))[1])

    @cached_property
    def for_solvers(self) -> Formulation:
        """With rows large beside a solver's absolute tolerances.

        Rows of modest whole numbers stay as they are, since solvers have shortcuts for them.
        """
        bits = np.frexp(self._row_maxima(np.abs(self.coefficients)))[1]
        whole = self._row_maxima(self.coefficients % 1) == 0
        return self._shifted(np.where(whole & (bits <= 20), 0, 11 - bits))

    @cached_property
    def resized(self) -> tuple[Formulation, np.ndarray]:
        """With continuous variables in a unit that suits those tolerances, and that unit."""
        if self.integer.any():
            return self, np.ones((1, 1))
        limits = [
            np.abs(np.nan_to_num(a, posinf=0, neginf=0)) for a in (self.rhs, self.lower, self.upper)
        ]
        largest = functools.reduce(np.maximum, [a.max(axis=1, initial=0) for a in limits])
        # Only into the band that solvers take well: one huge bound must not drown the others.
        bits = np.frexp(largest)[1]
        unit = np.ldexp(1.0, bits - bits.clip(10, 30))[:, None]
        return replace(
            self, rhs=self.rhs / unit, lower=self.lower / unit, upper=self.upper / unit
        ), unit

    def _shifted(self, bits: np.ndarray) -> Formulation:
        coefficients = np.ascontiguousarray(np.ldexp(self.coefficients, bits[:, self.rows]))
        return self.with_arrays(coefficients=coefficients, rhs=np.ldexp(self.rhs, bits))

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
        gate.admit_each(self.systems, self.integer, np.array(self.cones, np.int64), points, fits)
        if self.separate is not None:
            for sample in np.flatnonzero(fits):
                fits[sample] = self.separate(points[sample % len(points)]) is None
        return fits


_KEPT = {field.name for field in fields(Formulation)} | {"rows", "by_column"}


def _limits(given: ArrayLike) -> np.ndarray:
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
