"""Optimisation problems: their parameters, formulations and exact algorithms."""

from pno_lightning.problems.base import Problem
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.knapsack import Knapsack
from pno_lightning.problems.matching import BipartiteMatching
from pno_lightning.problems.max_flow import MaxFlow
from pno_lightning.problems.plan import Correction, Penalty, Plan
from pno_lightning.problems.vertex_cover import VertexCover

__all__ = [
    "BipartiteMatching",
    "Correction",
    "Formulation",
    "Knapsack",
    "MaxFlow",
    "Penalty",
    "Plan",
    "Problem",
    "VertexCover",
]
