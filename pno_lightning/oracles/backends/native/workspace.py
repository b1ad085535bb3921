"""The memory that one thread keeps for one model, and the calls into the kernels."""

import threading
from typing import Any

import numpy as np

from pno_lightning.errors import InputError
from pno_lightning.oracles.backends import interrupts
from pno_lightning.oracles.backends.native.integer import Effort, solve_integer
from pno_lightning.oracles.backends.native.linear import solve_linear
from pno_lightning.oracles.backends.native.memory import allocate
from pno_lightning.oracles.backends.native.model import PACE, Batch, model_layout, pattern_of
from pno_lightning.oracles.backends.native.quadratic import solve_quadratic
from pno_lightning.oracles.backends.native.tableau import tableau_layout
from pno_lightning.oracles.threads import share
from pno_lightning.problems.formulation import Formulation

MOST_CUTS = 100
STACK = 2**23  # numbers, for the branches that a search has yet to take
WORTH_A_THREAD, HEAD_START = 450_000, 60_000  # work
KEPT = 16  # workspaces a thread
NO_DUALS, NO_BASIS = np.empty((0, 0)), np.empty((0, 0), np.int64)


class Workspace:
    """For formulations of one pattern, solved as `whole` or as their relaxation."""

    def __init__(self, f: Formulation, whole: bool) -> None:
        rows, columns = len(f.equal), f.variables
        self.whole, self.pattern = whole, pattern_of(f, f.integer & whole)
        self.most_rows = rows + (min(int(f.integer.sum()), MOST_CUTS) if whole else 0)
        # Cuts mend the big-Ms of a mixed model, but mostly just slow the search of a pure one.
        self.plain_search = 6.0 if f.integer.all() else 0.0
        model_span, model_size = model_layout(f)
        stride, span, size = tableau_layout(self.most_rows, columns)
        self.layout = rows, columns, model_span, model_size, stride, span
        size += model_size
        if f.quadratic is not None:
            room = columns * (columns + stride) + 2 * model_span
            stride, span, second_size = tableau_layout(rows + columns, rows + columns)
            self.second = size, stride, span, size + second_size
            size += second_size + room
        self.memory = allocate(size)
        self._quadratic: tuple[object, object] = None, None  # the last one, and its dense form

    def solve(self, batch: Batch, f: Formulation, budget: int, patience: int) -> None:
        """Answer the batch's samples, other than those that other threads claim."""
        kernel: Any = solve_linear
        more: tuple[object, ...] = ()
        if self.whole:
            effort = Effort(min(patience, budget), self.plain_search, self.most_rows)
            kernel, more = solve_integer, (_local.stack(len(self.memory)), effort)
        elif f.quadratic is not None:
            if f.quadratic is not self._quadratic[0]:
                self._quadratic = f.quadratic, _plain(f.quadratic.toarray())
            kernel, more = solve_quadratic, (self._quadratic[1], self.second)
        interrupts.check()
        while not kernel(self.memory, self.pattern, self.layout, batch, budget, *more):
            interrupts.check()


def solve_batch(
    gains: np.ndarray,
    f: Formulation,
    whole: bool,
    budget: int,
    patience: int = 0,
    duals: bool = False,
    workspace: Workspace | None = None,
) -> Batch:
    """Each sample's status, with its point where that is optimal.

    A `workspace` is given for a model that won't be seen again, and so shouldn't be kept.
    """
    count, rows = len(gains), len(f.equal)
    if gains.shape[1:] != (f.variables,) or not _fits(f, count):  # the kernels check no index
        raise InputError(f"gains of shape {list(gains.shape)} don't fit the formulation's arrays.")
    batch = Batch(
        _plain(gains),
        _plain(f.coefficients),
        _plain(f.rhs),
        _plain(f.lower),
        _plain(f.upper),
        np.empty((count, f.variables)),
        np.empty(count, np.int64),
        np.empty((count, rows)) if duals else NO_DUALS,
        np.empty((count, rows), np.int64) if duals else NO_BASIS,
        np.zeros(1, np.int64),
        0,
    )
    own = workspace or workspace_for(f, whole)
    pace, caller = int(own.memory[PACE]) + 1, threading.get_ident()

    def task() -> None:
        if threading.get_ident() == caller:
            own.solve(batch, f, budget, patience)
        else:  # it ends a little sooner, since waiting for it would put the caller to sleep
            early = Batch(*batch[:-1], HEAD_START // pace)
            workspace_for(f, whole).solve(early, f, budget, patience)

    share(task, min(count * pace // WORTH_A_THREAD, count - 1))
    return batch


class _Local(threading.local):
    def __init__(self) -> None:
        self.workspaces: dict[tuple[object, ...], Workspace] = {}
        self._stack = np.empty(0)

    def stack(self, model_size: int) -> np.ndarray:
        if len(self._stack) < STACK + 2 * model_size:
            self._stack = allocate(2 * STACK + 2 * model_size)
        return self._stack[: STACK + 2 * model_size]


_local = _Local()


def workspace_for(f: Formulation, whole: bool) -> Workspace:
    """This thread's, built on first use."""
    key, kept = (whole, f.quadratic is None, f.structure), _local.workspaces
    kept[key] = workspace = kept.pop(key, None) or Workspace(f, whole)
    if len(kept) > KEPT:
        del kept[next(iter(kept))]
    return workspace


def _fits(f: Formulation, samples: int) -> bool:
    widths = len(f.columns), len(f.equal), f.variables, f.variables
    return all(
        array.shape in ((1, width), (samples, width))
        for array, width in zip((f.coefficients, f.rhs, f.lower, f.upper), widths, strict=True)
    )


def _plain(array: np.ndarray) -> np.ndarray:
    """In the one form that the kernels are compiled for."""
    usable = array.flags.carray and array.dtype == np.float64
    return array if usable else np.array(array, float, order="C")
