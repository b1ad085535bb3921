"""The 0-1 knapsack and its exact algorithms."""

from pno_lightning.problems.knapsack.problem import Knapsack, Removal

__all__ = ["Knapsack", "Removal"]
