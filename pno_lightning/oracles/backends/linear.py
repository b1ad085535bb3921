"""A batch of linear programs, whose answers owe nothing to the earlier solves that speed it up.

An answer from a warm start, a stack of samples or a remembered basis is kept only if its duals
prove it the only optimum; any other sample is solved from a cold start. Last, each vertex is
computed anew from its tight constraints, so that not even its last digit depends on the way that
led to it. Which way is tried thus affects only the speed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from pno_lightning.oracles.backends import vertices
from pno_lightning.oracles.backends.model import OPTIMAL, TIMED_OUT, Model, model_of
from pno_lightning.problems.formulation import Formulation

STACK_BELOW = 128  # variables plus rows; larger problems solve no faster in a stack
STACK_SIZE = 1990  # variables plus rows in a stack, inside the free Gurobi licence
REMEMBERED = 2**16  # numbers in the vertices that one model keeps


def solve(
    kind: type[Model], costs: np.ndarray, f: Formulation, seconds: float, points: np.ndarray
) -> Iterator[tuple[int, str]]:
    """Fill `points` with the minima, and yield each sample that has none, with its status."""
    model = model_of(kind, f)
    model.seconds = seconds
    history, duals = _history(model), np.zeros((len(costs), len(f.equal)))
    history.batches += 1
    probing = history.batches.bit_count() == 1  # what didn't pay is tried ever more rarely
    bases = history.bases_of(f) if probing or history.bases_pay else None
    if bases is not None and bases.count:
        bases.recall(costs, points)
        history.bases_pay = np.isnan(points[:, 0]).mean() < 0.8
    left, is_cold = np.flatnonzero(np.isnan(points[:, 0])), np.zeros(len(costs), bool)
    may_guess = probing or history.proofs_hold
    if may_guess and len(left) > 1 and len(f.equal) + f.variables < STACK_BELOW:
        _solve_stacked(kind, costs, f, left, points, duals)
    else:
        for sample in left.tolist():
            warm = may_guess and history.starts_warm()
            status, is_cold[sample] = _solve_one(model, costs, f, sample, points, warm), not warm
            if status == OPTIMAL:
                history.note(warm, model.work())
                if warm or bases is not None:
                    duals[sample] = model.duals()
            elif not warm or status == TIMED_OUT:
                yield sample, status
    basic = np.empty((len(costs), f.variables + len(f.equal)), bool)
    unique = vertices.prove(f, costs, points, duals, basic)
    if len(guessed := left[~is_cold[left]]):
        history.proofs_hold = unique[guessed].mean() > 0.5
        points[guessed[~unique[guessed]]] = np.nan
    if bases is not None:
        bases.remember(points[left[unique[left]]], basic[left[unique[left]]])
    for sample in np.flatnonzero(~vertices.recompute(f, points) & ~is_cold).tolist():
        one = slice(sample, sample + 1)
        points[one] = np.nan
        if (status := _solve_one(model, costs, f, sample, points, False)) == OPTIMAL:
            vertices.recompute(f.select(one), points[one])
        else:
            yield sample, status


def _solve_one(
    model: Model, costs: np.ndarray, f: Formulation, sample: int, points: np.ndarray, warm: bool
) -> str:
    if model.formulation is not f:
        model.load(f.select(slice(sample, sample + 1)))
    if (status := model.solve(costs[sample], warm)) == OPTIMAL:
        points[sample] = model.point()
    return status


def _solve_stacked(
    kind: type[Model],
    costs: np.ndarray,
    f: Formulation,
    samples: np.ndarray,
    points: np.ndarray,
    duals: np.ndarray,
) -> None:
    """Solve many tiny problems as one, which spares all but one of the solver's set-ups."""
    most = STACK_SIZE // (len(f.equal) + f.variables)
    while len(samples):
        copies = 1 << (min(most, len(samples)).bit_length() - 1)
        part, samples = samples[:copies], samples[copies:]
        model = model_of(kind, f, copies)
        if model.source is not (own := f.select(part)):  # it is the same where samples share it
            model.load(own.stacked(copies))
            model.source = own
        warm = _history(model).starts_warm()
        if model.solve(costs[part].ravel(), warm) == OPTIMAL:
            _history(model).note(warm, model.work())
            points[part] = model.point().reshape(copies, f.variables)
            duals[part] = model.duals().reshape(copies, len(f.equal))


class _Bases:
    """The latest optimal vertices of one feasible set, with their basic variables and rows."""

    def __init__(self, f: Formulation) -> None:
        self.formulation, self.count = f, 0
        room = min(REMEMBERED // f.variables + 1, 1024)
        self.points = np.empty((room, f.variables))
        self.basic = np.empty((room, f.variables + len(f.equal)), bool)

    def remember(self, points: np.ndarray, basic: np.ndarray) -> None:
        places = (self.count + np.arange(len(points))) % len(self.points)
        self.points[places], self.basic[places] = points, basic
        self.count += len(points)

    def recall(self, costs: np.ndarray, points: np.ndarray) -> None:
        """Fill in each sample's best known vertex, where its basis proves it the only optimum."""
        best = (costs @ self.points[: self.count].T).argmin(axis=1)
        found, basic = self.points[best], self.basic[best]
        duals = vertices.duals_of(self.formulation, costs, basic)
        unique = vertices.prove(self.formulation, costs, found, duals, basic)
        points[unique] = found[unique]


@dataclass
class _History:
    """What has paid on one model."""

    batches: int = 0
    solves: int = 0
    cold_work: float = 0.0  # running means
    warm_work: float = 0.0
    proofs_hold: bool = True
    bases_pay: bool = True
    bases: _Bases | None = None

    def starts_warm(self) -> bool:
        """Between unlike objectives, an old basis is often further off than the slack basis."""
        self.solves += 1
        if not self.cold_work or not self.warm_work:
            return self.cold_work > 0
        retrying = self.solves.bit_count() == 1 or self.solves % 64 == 0
        return (self.warm_work < self.cold_work) != retrying

    def note(self, warm: bool, work: float) -> None:
        work += 1e-12  # zero means not tried
        if warm:
            self.warm_work = (work + 2 * (self.warm_work or work)) / 3
        else:
            self.cold_work = (work + 2 * (self.cold_work or work)) / 3

    def bases_of(self, f: Formulation) -> _Bases | None:
        if f.samples > 1:
            return None
        if self.bases is None or self.bases.formulation is not f:
            self.bases = _Bases(f)
        return self.bases


_histories: WeakKeyDictionary[Model, _History] = WeakKeyDictionary()


def _history(model: Model) -> _History:
    return _histories.get(model) or _histories.setdefault(model, _History())
