"""A decision made on predicted constraints, at the moment when the true ones come to light."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pno_lightning.errors import InputError, InvalidSampleError, renumbering
from pno_lightning.spec import Configurable

if TYPE_CHECKING:
    from pno_lightning.problems.base import Parameters, Problem


class Outcome(NamedTuple):
    corrected: np.ndarray  # [B, n], feasible under the true parameters
    penalty: np.ndarray  # [B]
    was_feasible: np.ndarray  # [B]


@dataclass(frozen=True)
class Plan:
    """`decisions` `[B, n]` that are optimal under `predicted`, and the `true` parameters.

    Both hold every parameter by name, the objective's too, as float64 arrays with `B` rows.
    """

    problem: Problem
    decisions: np.ndarray
    predicted: Parameters
    true: Parameters

    def select(self, samples: np.ndarray) -> Plan:
        predicted, true = (
            {k: v[samples] for k, v in p.items()} for p in (self.predicted, self.true)
        )
        return Plan(self.problem, self.decisions[samples], predicted, true)

    def worth(self, decisions: np.ndarray) -> np.ndarray:
        """The true objective of those decisions, signed so that more is better."""
        coefficients = self.problem.coefficients(self.true[self.problem.objective])
        return self.problem.sign * np.einsum("ij,ij->i", coefficients, decisions)

    def settle(self) -> Outcome:
        """Correct and penalise the infeasible decisions. The others stand, at no cost."""
        problem = self.problem
        feasible = problem.fits(self.decisions, self.true)
        outcome = Outcome(self.decisions.copy(), np.zeros(len(feasible)), feasible)
        if len(broken := np.flatnonzero(~feasible)):
            with renumbering(broken):
                outcome.corrected[broken], outcome.penalty[broken] = self.select(broken)._repair()
        return outcome

    def achieved(self) -> np.ndarray:
        """The worth after correction, less the penalty."""
        outcome = self.settle()
        return self.worth(outcome.corrected) - outcome.penalty

    def _repair(self) -> tuple[np.ndarray, np.ndarray]:
        problem = self.problem
        correct, penalize = (
            problem.own_correction or problem.correct,
            problem.own_penalty or problem.penalize,
        )
        # Copies, so that a user's function may work in place.
        corrected = np.asarray(correct(replace(self, decisions=self.decisions.copy())), dtype=float)
        _require_shape("correction", corrected, self.decisions.shape)
        _require(problem.fits(corrected, self.true), "the correction left its decision infeasible.")
        penalty = np.asarray(penalize(self, corrected.copy()), dtype=float)
        _require_shape("penalty", penalty, self.decisions.shape[:1])
        _require((penalty >= 0) & np.isfinite(penalty), "a penalty must be finite, and 0 or more.")
        return corrected, penalty


class Correction(Configurable):
    """Makes infeasible decisions feasible. Unlike a function, a checkpoint can rebuild it."""

    def __call__(self, plan: Plan) -> np.ndarray:
        raise NotImplementedError


class Penalty(Configurable):
    """What each correction costs, `[B]`. Unlike a function, a checkpoint can rebuild it."""

    def __call__(self, plan: Plan, corrected: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def _require_shape(what: str, result: np.ndarray, shape: tuple[int, ...]) -> None:
    if result.shape != shape:
        raise InputError(f"the {what} returned shape {list(result.shape)}; expected {list(shape)}.")


def _require(holds: np.ndarray, cause: str) -> None:
    if not holds.all():
        raise InvalidSampleError(int(holds.argmin()), cause)
