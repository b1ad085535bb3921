"""Samples with known truth, on which many other predictions can be tried quickly."""

from typing import Any

import numpy as np

from pno_lightning.errors import renumbering
from pno_lightning.oracles.oracle import Oracle
from pno_lightning.problems.formulation import take
from pno_lightning.problems.plan import Plan


class Trials:
    """Tries predictions on chosen samples, without checking and converting the truth each time.

    Args:
        true: The true value of each parameter that is predicted, batch first.
        known: The oracle's other keywords for these samples.
    """

    def __init__(self, oracle: Oracle, true: dict[str, Any], known: dict[str, Any]) -> None:
        self.oracle, self.problem = oracle, oracle.problem
        self.true, self.mask = oracle.parameters(**true, **known)

    def solve(self, samples: np.ndarray, predicted: dict[str, np.ndarray]) -> np.ndarray:
        """The decisions of those samples, each under its row of `predicted`."""
        return self.plan(samples, predicted).decisions

    def plan(self, samples: np.ndarray, predicted: dict[str, np.ndarray]) -> Plan:
        true = {name: values[samples] for name, values in self.true.items()}
        shaped = {name: values.reshape(true[name].shape) for name, values in predicted.items()}
        with renumbering(samples):
            decisions = self.oracle.solve_arranged(true | shaped, take(self.mask, samples))
        return Plan(self.problem, decisions, true | shaped, true)
