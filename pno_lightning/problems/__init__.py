"""Optimisation problems: their parameters, formulations and exact algorithms."""

from pno_lightning.problems.base import Correction, Penalty, Plan, Problem
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.function import FunctionProblem
from pno_lightning.problems.importers.cvxpy import CvxpyModel, from_cvxpy
from pno_lightning.problems.importers.pyepo import from_pyepo
from pno_lightning.problems.knapsack import Knapsack
from pno_lightning.problems.linear import LinearProblem, ModelFile, from_gurobi
from pno_lightning.problems.matching import BipartiteMatching
from pno_lightning.problems.max_flow import MaxFlow
from pno_lightning.problems.parameters import Parameter, Variable
from pno_lightning.problems.parametric import ParametricProblem
from pno_lightning.problems.shortest_path import ShortestPath
from pno_lightning.problems.vertex_cover import VertexCover

__all__ = [
    "BipartiteMatching",
    "Correction",
    "CvxpyModel",
    "Formulation",
    "FunctionProblem",
    "Knapsack",
    "LinearProblem",
    "MaxFlow",
    "ModelFile",
    "Parameter",
    "ParametricProblem",
    "Penalty",
    "Plan",
    "Problem",
    "ShortestPath",
    "Variable",
    "VertexCover",
    "from_cvxpy",
    "from_gurobi",
    "from_pyepo",
]
