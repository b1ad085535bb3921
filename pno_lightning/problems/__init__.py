"""Optimisation problems: their parameters, formulations and exact algorithms."""

from pno_lightning.problems.base import Problem
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.knapsack import Knapsack
from pno_lightning.problems.matching import BipartiteMatching

__all__ = ["BipartiteMatching", "Formulation", "Knapsack", "Problem"]
