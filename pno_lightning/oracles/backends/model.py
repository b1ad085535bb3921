"""What a general solver must offer, and the models that each thread keeps."""

from __future__ import annotations

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import numpy as np
from scipy import sparse

from pno_lightning.errors import InfeasibleError, SampleError, SolverError, UnboundedError
from pno_lightning.problems.formulation import Formulation

TOLERANCE = 1e-9
MODELS_PER_THREAD = 24

OPTIMAL, INFEASIBLE, UNBOUNDED, TIMED_OUT = "optimal", "infeasible", "unbounded", "timed out"
NEARLY = "only near an optimum"  # an interior-point method stalled; polishing may still prove it


class Model(ABC):
    """One solver model of one sample, which minimises `costs·x + ½·xᵀQx`."""

    name: ClassVar[str]
    branches: ClassVar[bool] = True  # whether it keeps integer variables whole by itself
    source: Formulation | None = None  # of which the loaded one is a stack

    def __init__(self, formulation: Formulation) -> None:
        self.formulation = formulation
        self.seconds = math.inf  # the time limit of the next solve
        self.is_mip = self.branches and formulation.needs_branching

    @classmethod
    def kind_for(cls, formulation: Formulation) -> type[Model]:
        """The solver that this back end uses on such a model."""
        return cls

    @classmethod
    @contextmanager
    def own_errors(cls) -> Iterator[None]:
        """Turn the solver's exceptions into the library's."""
        yield

    @property
    def is_interior(self) -> bool:
        """Whether its answers lie a little inside the constraints that they should be on."""
        return bool(self.formulation.cones)

    @abstractmethod
    def load(self, new: Formulation) -> None:
        """Take on another sample of the same structure."""

    @abstractmethod
    def add_rows(self, matrix: sparse.csr_array, rhs: np.ndarray) -> None:
        """Require `matrix·x ≤ rhs` too, until `drop_added_rows`."""

    @abstractmethod
    def drop_added_rows(self) -> None: ...

    @abstractmethod
    def solve(self, costs: np.ndarray, warm: bool = False) -> str:
        """The status. Unless `warm`, the answer owes nothing to earlier solves."""

    @abstractmethod
    def point(self) -> np.ndarray: ...

    def duals(self) -> np.ndarray:
        """Of a linear program: `costs − Aᵀ·duals` are the reduced costs."""
        raise NotImplementedError

    def work(self) -> float:
        """What the last solve of a linear program took, by a count and not by the clock."""
        raise NotImplementedError


class SimplexModel(Model):
    """A model that the solver keeps, and that is changed in place."""

    def load(self, new: Formulation) -> None:
        """Change only what differs."""
        old, self.formulation, self.source = self.formulation, new, None
        if new.coefficients is not old.coefficients:
            for entry in np.flatnonzero(new.coefficients != old.coefficients):
                value = new.coefficients[0, entry]
                self.set_coefficient(new.rows[entry], new.columns[entry], value)
        if _differ(new.rhs, old.rhs):
            self.set_rhs(new.rhs[0])
        if _differ(new.lower, old.lower) or _differ(new.upper, old.upper):
            self.set_bounds(new.lower[0], new.upper[0])

    @abstractmethod
    def set_coefficient(self, row: int, column: int, value: float) -> None: ...

    @abstractmethod
    def set_rhs(self, rhs: np.ndarray) -> None: ...

    @abstractmethod
    def set_bounds(self, lower: np.ndarray, upper: np.ndarray) -> None: ...


def _differ(new: np.ndarray, old: np.ndarray) -> bool:
    return new is not old and new.tobytes() != old.tobytes()


# Models can't be shared between threads, nor pickled, so no oracle holds one.
_local = threading.local()


def kept_models() -> dict[tuple[object, ...], Model]:
    return _local.__dict__.setdefault(f"pid{os.getpid()}", {})


def model_of(kind: type[Model], f: Formulation, copies: int = 1) -> Model:
    """This thread's model of that structure, built on first use, with no time limit."""
    models = kept_models()
    key = (kind, copies, f.needs_branching, f.quadratic is None, f.structure)
    model = models.pop(key, None) or kind(f.select(slice(0, 1)).stacked(copies))
    models[key] = model
    if len(models) > MODELS_PER_THREAD:
        del models[next(iter(models))]
    model.seconds = math.inf
    return model


def failure(kind: type[Model], status: str, sample: int) -> SampleError:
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
        f"{kind.name} found no proven optimum ({status}). Bring the model's numbers closer in "
        "scale, or try another back end.",
    )
