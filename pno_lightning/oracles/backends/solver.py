"""Solving a batch with a general solver: what the Gurobi and HiGHS back ends share.

Each sample is solved in units that suit the solver, and its answer is checked against the model as
given. One that fails is solved again in other units, and then refused.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from pno_lightning.errors import InfeasibleError, renumbering
from pno_lightning.oracles.backends import core, linear, search
from pno_lightning.oracles.backends.model import (
    INFEASIBLE,
    OPTIMAL,
    TIMED_OUT,
    UNBOUNDED,
    Model,
    failure,
    kept_models,
    model_of,
)
from pno_lightning.oracles.backends.scaling import ANCHORS, Anchor, Scaled, scale
from pno_lightning.oracles.regularized.projection import project, require_regularizable
from pno_lightning.problems import gate
from pno_lightning.problems.formulation import Formulation, take

__all__ = ["Model", "solve", "solve_regularized"]

# Solvers' tolerances are absolute, so gains are brought to a size beside which they are tiny.
LINEAR_BITS, CURVED_BITS = 16, 8
DROWNED, DOMINANT = 2.0**-20, 2.0**-10  # shares of a sample's largest cost
BROKEN, FAR = "its answer breaks a constraint", "its answer lies too far out"
HUGE = "a coefficient, such as a big-M, is too large beside the others"


def solve(
    kind: type[Model], gains: np.ndarray, formulation: Formulation, seconds: float
) -> np.ndarray:
    """Maximise each row's `gains·x − ½·xᵀQx`. Each answer depends on its own sample alone.

    Args:
        kind: The solver.
        gains: `[B, variables]`, finite.
        formulation: The constraints, and Q.
        seconds: The time limit of each solve.
    """
    exact = formulation.integer_vertices
    if exact.any() and not exact.all():  # a sample's neighbours must not pick its algorithm
        decisions = np.empty_like(gains)
        for group in (np.flatnonzero(exact), np.flatnonzero(~exact)):
            with renumbering(group):
                decisions[group] = solve(kind, gains[group], formulation.select(group), seconds)
        return decisions
    if formulation.contradictory.any():
        raise InfeasibleError(int(formulation.contradictory.argmax()))
    kind = kind.kind_for(formulation)
    try:
        with kind.own_errors():
            decisions = _solve_checked(kind, gains, formulation, seconds, ANCHORS)
            _refuse_unbounded(kind, gains, formulation, seconds)
            return decisions
    except KeyboardInterrupt:
        kept_models().clear()  # one may be half loaded
        raise


def solve_regularized(
    kind: type[Model], gains: np.ndarray, gamma: float, formulation: Formulation, seconds: float
) -> np.ndarray:
    """Maximise each row's `gains·x − ½·xᵀQx − γ‖x‖²` over the relaxation.

    Newton's method on the dual needs far less work than a solver's QP, which gets only the samples
    that it leaves. The arguments are those of `solve`.
    """
    require_regularizable(formulation)
    points = project(gains, gamma, formulation).points
    if len(left := np.flatnonzero(np.isnan(points[:, 0]))):
        with renumbering(left):
            rest = formulation.select(left).regularized(gamma)
            points[left] = solve(kind, gains[left], rest, seconds)
    return points


def _solve_checked(
    kind: type[Model],
    gains: np.ndarray,
    f: Formulation,
    seconds: float,
    anchors: tuple[Anchor, ...],
    verdict: str | None = None,
) -> np.ndarray:
    """Solve in the first anchor's units. `verdict` is why an earlier try failed."""
    scaled = scale(f, gains, anchors[0])
    costs, shifts, sizes = _objective(gains, scaled)
    points, statuses = np.full_like(gains, np.nan), {}
    for sample, status in _solve_scaled(kind, costs, shifts, f, scaled, seconds, points):
        if verdict == INFEASIBLE:  # that stands unless a decision turns up
            continue
        certain = (
            status in (INFEASIBLE, UNBOUNDED) and not scaled.doubtful[sample % len(scaled.doubtful)]
        )
        if status == UNBOUNDED and not certain:
            certain = bool(_with_rays(kind, gains, f, np.array([sample]), seconds))
        if certain or status == TIMED_OUT:
            raise failure(kind, status, sample)
        statuses[sample] = FAR if status == UNBOUNDED else status
    decisions, fits = search.settle(points, scaled.formulation, scaled.units, f)
    fits &= scaled.resolves(points)
    hidden = np.zeros(len(gains), bool)
    if scaled.modest is not None:
        # Solvers cut off optima beside a huge big-M, so a smaller one gives a second opinion.
        points[:], modest = np.nan, replace(scaled, formulation=scaled.modest)
        for sample, status in _solve_scaled(kind, costs, shifts, f, modest, seconds, points):
            if status == TIMED_OUT:
                raise failure(kind, status, sample)
        rivals, rivals_fit = search.settle(points, scaled.modest, scaled.units, f)
        has_big_m = (scaled.modest.coefficients != scaled.formulation.coefficients).any(axis=1)
        hidden = has_big_m & rivals_fit  # feasible, whatever the solver makes of the whole big-M
        better = hidden & (f.worth(gains, rivals) > f.worth(gains, decisions))
        decisions[better] = rivals[better]
    drowned = ((sizes > 0) & (sizes < DROWNED * sizes.max(axis=1, keepdims=True))).any(axis=1)
    for sample in np.flatnonzero(~fits | drowned).tolist():
        one = slice(sample, sample + 1)
        own = f.select(one)
        with renumbering([sample]):
            if fits[sample]:
                decisions[one] = _refined(
                    kind, gains[one], own, seconds, decisions[one], sizes[one]
                )
                continue
            status = INFEASIBLE if verdict == INFEASIBLE else statuses.get(sample, BROKEN)
            if status == INFEASIBLE and hidden[sample]:
                status = HUGE
            if len(anchors) == 1:
                raise failure(kind, status, 0)
            rest = anchors[1:]
            if status == FAR and f.is_linear:  # a limit that was dropped is needed
                rest = tuple(sorted(rest, key=lambda anchor: anchor != "all"))
            decisions[one] = _solve_checked(kind, gains[one], own, seconds, rest, status)
    return decisions


def _refuse_unbounded(kind: type[Model], gains: np.ndarray, f: Formulation, seconds: float) -> None:
    """Gurobi now and then gives an unbounded integer program an optimum."""
    if f.needs_branching and f.is_linear and f.separate is None:
        is_open = np.isinf(np.where(gains > 0, f.upper, f.lower)) & (gains != 0)
        suspects = np.flatnonzero(is_open.any(axis=1))
        if len(suspects) and (endless := _with_rays(kind, gains, f, suspects, seconds)):
            raise failure(kind, UNBOUNDED, min(endless))


def _with_rays(
    kind: type[Model], gains: np.ndarray, f: Formulation, samples: np.ndarray, seconds: float
) -> list[int]:
    """Those of the samples whose objective grows without end, whatever the limits' sizes."""
    gains, f = gains[samples], f.select(samples)
    limits = {name: getattr(f, name) for name in ("rhs", "lower", "upper")}
    at_zero = {name: np.where(np.isinf(array), array, 0.0) for name, array in limits.items()}
    scaled = scale(cone := f.relaxed.with_arrays(**at_zero), gains, "all")
    costs, shifts, _ = _objective(gains, scaled)
    failures = _solve_scaled(kind, costs, shifts, cone, scaled, seconds, gains * np.nan)
    return [int(samples[place]) for place, status in failures if status == UNBOUNDED]


def _objective(gains: np.ndarray, scaled: Scaled) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The solver's costs, the bits by which each objective grew, and each variable's weight."""
    f = scaled.formulation
    units = scaled.units * (f.lower != f.upper)
    costs = -gains * units
    sizes = np.abs(costs)
    if f.quadratic is not None:
        sizes = np.maximum(sizes, f.quadratic.diagonal() * units**2)
    bits = np.frexp(sizes.max(axis=1, keepdims=True))[1]
    # In coarse steps, most samples share the scaled Q.
    shift = LINEAR_BITS - bits if f.is_linear else CURVED_BITS - bits // 4 * 4
    return np.ldexp(costs, shift), shift[:, 0], sizes


def _solve_scaled(
    kind: type[Model],
    costs: np.ndarray,
    shifts: np.ndarray,
    given: Formulation,
    scaled: Scaled,
    seconds: float,
    points: np.ndarray,
) -> Iterator[tuple[int, str]]:
    """Fill `points` with the optima, and yield each sample that has none, with its status."""
    f = scaled.formulation
    if f.is_linear and not f.needs_branching and f.separate is None:
        yield from linear.solve(kind, costs, f, seconds, points)
        return
    model = model_of(kind, f)
    relaxed = model_of(kind, f.relaxed) if seconds == math.inf and core.has_core(f) else None
    left = np.arange(len(costs))
    if f.is_linear and f.separate is None and relaxed is None and seconds == math.inf:
        left = search.solve_plainly(model, costs, scaled, given, points)
    for sample in left.tolist():
        one = slice(sample, sample + 1)
        own, units = f.select(one), take(scaled.units, one)
        if f.quadratic is not None:
            own = own.with_arrays(quadratic=_rescaled(f.quadratic, units[0], shifts[sample]))
        task = search.Task(model, own, costs[sample], units, given.select(one), seconds)
        status, point = task.solve(relaxed)
        if status == OPTIMAL:
            points[sample] = point
        else:
            yield sample, status


def _rescaled(quadratic: sparse.csr_array, units: np.ndarray, shift: int) -> sparse.csr_array:
    factors = np.repeat(units, np.diff(quadratic.indptr)) * units[quadratic.indices]
    entries = np.ldexp(quadratic.data * factors, shift)
    return sparse.csr_array((entries, quadratic.indices, quadratic.indptr), quadratic.shape)


def _refined(
    kind: type[Model],
    gains: np.ndarray,
    f: Formulation,
    seconds: float,
    decision: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """Hold the variables whose costs drown the others, and decide the others on their own scale."""
    decision = gate.without_dust(gate.one_system(f.systems, 0), f.integer, decision[0])[None]
    held = sizes > DOMINANT * sizes.max()
    if not f.is_linear:  # on a curve, a held variable could leave the others no room at all
        held &= f.integer | (decision == f.lower) | (decision == f.upper)
    if not held.any():
        return decision
    lower, upper = np.where(held, decision, f.lower), np.where(held, decision, f.upper)
    try:
        return _solve_checked(
            kind, gains, f.with_arrays(lower=lower, upper=upper), seconds, ANCHORS
        )
    except InfeasibleError:
        raise failure(kind, "the objective's coefficients are too far apart", 0) from None
