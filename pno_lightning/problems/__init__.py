"""Optimisation problems: their parameters, formulations and exact algorithms."""

from pno_lightning.problems.base import Problem
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.function import FunctionProblem, from_pyepo
from pno_lightning.problems.knapsack import Knapsack
from pno_lightning.problems.linear import LinearProblem, ModelFile
from pno_lightning.problems.matching import BipartiteMatching
from pno_lightning.problems.max_flow import MaxFlow
from pno_lightning.problems.plan import Correction, Penalty, Plan
from pno_lightning.problems.shortest_path import ShortestPath
from pno_lightning.problems.vertex_cover import VertexCover

__all__ = [
    "BipartiteMatching",
    "Correction",
    "Formulation",
    "FunctionProblem",
    "Knapsack",
    "LinearProblem",
    "MaxFlow",
    "ModelFile",
    "Penalty",
    "Plan",
    "Problem",
    "ShortestPath",
    "VertexCover",
    "from_pyepo",
]
