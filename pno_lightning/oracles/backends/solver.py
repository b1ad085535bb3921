"""Solving a batch with a general solver: what the Gurobi and HiGHS back ends share."""

import math
import os
import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from pno_lightning.errors import (
    InfeasibleError,
    SampleError,
    SolverError,
    UnboundedError,
    renumbering,
)
from pno_lightning.oracles.backends import core
from pno_lightning.oracles.regularized.projection import project
from pno_lightning.problems.formulation import PER_SAMPLE, Formulation

# Solvers' tolerances are absolute, so gains are brought to a size beside which they are tiny.
GAIN_BITS = 16
TOLERANCE = 1e-9
TIE = 1e-6  # a scaled reduced cost below this may hide a second optimum
LARGEST_TARGET = 1e3  # the |v| / 2γ up to which solvers' quadratic methods are dependable
STACK_BELOW = 128  # variables plus rows; larger problems solve no faster in a stack
STACK_SIZE = 1990  # variables plus rows in a stack, inside the free Gurobi licence
MODELS_PER_THREAD = 24

OPTIMAL, INFEASIBLE, UNBOUNDED, TIMED_OUT = "optimal", "infeasible", "unbounded", "timed out"


class Model(ABC):
    """One solver model, which minimises `costs·x`, plus `‖x‖² / 2` if quadratic."""

    name: ClassVar[str]
    source: Formulation | None = None  # of which the loaded one is a stack

    def __init__(self, formulation: Formulation, quadratic: bool) -> None:
        self.formulation, self.seconds = formulation, math.inf
        relaxed = quadratic or formulation.integer_vertices[0]
        self.is_mip = bool(not relaxed and formulation.integer.any())

    def matrix(self) -> sparse.csr_array:
        f = self.formulation
        shape = len(f.equal), f.variables
        return sparse.csr_array((f.coefficients[0], f.columns, f.row_start), shape, copy=True)

    def load(self, new: Formulation) -> None:
        """Take on another sample of the same structure, changing only what differs."""
        old, self.formulation, self.source = self.formulation, new, None
        if new is old:
            return
        for entry in np.flatnonzero(new.coefficients != old.coefficients):
            self.set_coefficient(new.rows[entry], new.columns[entry], new.coefficients[0, entry])
        if (new.rhs != old.rhs).any():
            self.set_rhs(new.rhs[0])
        if (new.lower != old.lower).any() or (new.upper != old.upper).any():
            self.set_bounds(new.lower[0], new.upper[0])

    @abstractmethod
    def set_time_limit(self, seconds: float) -> None: ...

    @abstractmethod
    def set_coefficient(self, row: int, column: int, value: float) -> None: ...

    @abstractmethod
    def set_rhs(self, rhs: np.ndarray) -> None: ...

    @abstractmethod
    def set_bounds(self, lower: np.ndarray, upper: np.ndarray) -> None: ...

    @abstractmethod
    def solve(self, costs: np.ndarray) -> str:
        """The status. The answer owes nothing to earlier solves."""

    @abstractmethod
    def point(self) -> np.ndarray: ...

    @abstractmethod
    def duals(self) -> np.ndarray: ...

    @abstractmethod
    def reduced_costs(self) -> np.ndarray: ...


def solve(
    kind: type[Model], gains: np.ndarray, formulation: Formulation, seconds: float
) -> np.ndarray:
    """Maximise each row of `gains`. Each answer depends on its own sample alone."""
    exact = formulation.integer_vertices
    if exact.any() and not exact.all():  # a sample's neighbours must not pick its algorithm
        decisions = np.empty_like(gains)
        for group in (np.flatnonzero(exact), np.flatnonzero(~exact)):
            with renumbering(group):
                decisions[group] = solve(kind, gains[group], formulation.select(group), seconds)
        return decisions
    f, unit = formulation.for_solvers.resized
    gains = gains * (f.lower != f.upper)
    exponents = np.frexp(np.abs(gains).max(axis=1, keepdims=True))[1]
    costs = np.ldexp(-gains, GAIN_BITS - exponents)
    decisions = np.full_like(gains, np.nan)
    if exact[0] and len(gains) > 1 and len(f.equal) + f.variables < STACK_BELOW:
        _solve_stacked(kind, costs, f, decisions)
    model = _model(kind, f, quadratic=False, seconds=seconds)
    has_core = model.is_mip and f.integer.sum() >= core.FROM_SIZE and seconds == math.inf
    relaxed = _model(kind, f.relaxed, quadratic=False) if has_core else None
    for sample in np.flatnonzero(np.isnan(decisions[:, 0])):
        own = f.select(slice(sample, sample + 1))
        if not (relaxed and core.solve_by_core(model, relaxed, own, costs[sample])):
            model.load(own)
            if (status := model.solve(costs[sample])) != OPTIMAL:
                raise _failure(kind, status, int(sample))
        decisions[sample] = model.point()
    decisions = np.where(f.integer, np.rint(decisions), decisions) + 0.0  # no negative zeros
    # Among huge weights, rounding a nearly whole variable can break a row.
    if model.is_mip and not (fits := f.admits(decisions)).all():
        raise _failure(kind, "its answer breaks a constraint once rounded", int(fits.argmin()))
    return decisions * unit


def solve_regularized(
    kind: type[Model], gains: np.ndarray, gamma: float, formulation: Formulation, seconds: float
) -> np.ndarray:
    """The solver's optimum, taken from its duals to full precision and down to a tiny γ."""
    f = formulation.normalized
    gammas = np.maximum(np.abs(gains).max(axis=1) / (2 * LARGEST_TARGET), gamma)
    duals = np.zeros((len(gains), len(f.equal)))
    model = _model(kind, f, quadratic=True, seconds=seconds)
    for sample in range(len(gains)):
        model.load(f.select(slice(sample, sample + 1)))
        status = model.solve(gains[sample] / (-2 * gammas[sample]))
        if status in (INFEASIBLE, TIMED_OUT):
            raise _failure(kind, status, sample)
        # Where the solver stalls on a degenerate sample, the refinement starts from zero.
        if status == OPTIMAL:
            duals[sample] = model.duals() * (-2 * gammas[sample])
    points = project(gains, gamma, formulation, duals, gammas).points
    if np.isnan(points[:, 0]).any():
        raise _failure(kind, "no convergence", int(np.isnan(points[:, 0]).argmax()))
    return points


def _solve_stacked(kind: type[Model], costs: np.ndarray, f: Formulation, out: np.ndarray) -> None:
    """Solve many tiny problems as one, and keep the optima that are provably unique.

    Under a tie the answer would depend on the neighbours in the stack.
    """
    rows, size = len(f.equal), len(f.equal) + f.variables
    most = STACK_SIZE // size
    start = 0
    while start < len(costs):
        copies = 1 << (min(most, len(costs) - start).bit_length() - 1)
        part = slice(start, start + copies)
        start += copies
        model = _model(kind, f, quadratic=False, copies=copies)
        if model.source is not (own := f.select(part)):  # it is the same where samples share it
            model.load(_stack(own, copies))
            model.source = own
        if model.solve(costs[part].ravel()) == OPTIMAL:
            # Only the basic variables, one a row, may have no reduced cost.
            zeros = (np.abs(model.reduced_costs()) < TIE).reshape(copies, -1).sum(axis=1)
            zeros += (np.abs(model.duals()) < TIE).reshape(copies, rows).sum(axis=1)
            out[part] = model.point().reshape(copies, -1)
            out[part][zeros != rows] = np.nan


def _stack(f: Formulation, copies: int) -> Formulation:
    """`copies` samples as one block-diagonal problem."""
    if copies == 1:
        return f
    blocks = np.arange(copies)[:, None]
    data = {name: getattr(f, name) for name in PER_SAMPLE}
    return replace(
        f,
        row_start=np.append(0, f.row_start[1:] + blocks * len(f.columns)),
        columns=(f.columns + blocks * f.variables).ravel(),
        equal=np.tile(f.equal, copies),
        integer=np.tile(f.integer, copies),
        **{name: np.resize(array, (1, copies * array.shape[1])) for name, array in data.items()},
    )


# Models can't be shared between threads, nor pickled, so no oracle holds one.
_local = threading.local()


def _model(
    kind: type[Model], f: Formulation, quadratic: bool, copies: int = 1, seconds: float = math.inf
) -> Model:
    """This thread's model of that structure, built on first use."""
    models: dict[tuple[object, ...], Model] = _local.__dict__.setdefault(f"pid{os.getpid()}", {})
    structure = (array.tobytes() for array in (f.row_start, f.columns, f.equal, f.integer))
    key = (kind, quadratic, copies, f.integer_vertices[0], *structure)
    model = models.pop(key, None) or kind(_stack(f.select(slice(0, 1)), copies), quadratic)
    models[key] = model
    if model.seconds != seconds:
        model.seconds = seconds
        model.set_time_limit(seconds)
    if len(models) > MODELS_PER_THREAD:
        del models[next(iter(models))]
    return model


def _failure(kind: type[Model], status: str, sample: int) -> SampleError:
    if status == INFEASIBLE:
        return InfeasibleError(sample)
    if status == UNBOUNDED:
        return UnboundedError(sample)
    if status == TIMED_OUT:
        return SolverError(
            sample, f"{kind.name} reached the time limit before it proved an optimum. Raise it."
        )
    return SolverError(
        sample,
        f"{kind.name} found no proven optimum ({status}). Rescale it, or try another back end.",
    )
