"""Samples with known truth, on which many other predictions can be tried quickly."""

import copy
from typing import Self

import numpy as np

from pno_lightning.errors import renumbering
from pno_lightning.evaluation.outcomes import achieved, arranged
from pno_lightning.oracles.inputs import Named
from pno_lightning.oracles.oracle import Oracle
from pno_lightning.problems import Plan
from pno_lightning.problems.formulation import take


class Trials:
    """Tries predictions on chosen samples, without checking and converting the truth each time.

    Args:
        true: The true value of each parameter that is predicted, batch first.
        known: The samples' other parameters, and any mask.
    """

    def __init__(self, oracle: Oracle, true: Named, known: Named) -> None:
        self.oracle, self.problem = oracle, oracle.problem
        self.true, self.mask = arranged(oracle, {**true, **known})

    def select(self, samples: np.ndarray) -> Self:
        """Those samples alone, which may repeat."""
        chosen = copy.copy(self)
        chosen.true = {name: values[samples] for name, values in self.true.items()}
        chosen.mask = take(self.mask, samples)
        return chosen

    def solve(self, samples: np.ndarray, predicted: dict[str, np.ndarray]) -> np.ndarray:
        """The decisions of those samples, each under its row of `predicted`."""
        return self.plan(samples, predicted).decisions

    def plan(self, samples: np.ndarray, predicted: dict[str, np.ndarray]) -> Plan:
        true = {name: values[samples] for name, values in self.true.items()}
        inside = self.oracle.clipped(predicted).items()
        guess = true | {name: values.reshape(true[name].shape) for name, values in inside}
        with renumbering(samples):
            decisions = self.oracle.decide_arranged(
                guess, take(self.mask, samples), tuple(predicted)
            )
        return Plan(self.problem, decisions, guess, true)

    def achieved(self, samples: np.ndarray, plan: Plan) -> np.ndarray:
        """What the plans of those samples are worth under `plan.true`; -inf if beyond repair."""
        with renumbering(samples):
            return achieved(self.oracle, plan, take(self.mask, samples))
