"""Predict-and-optimize on PyTorch Lightning.

Names load on first use, so the problems, oracles and losses work without importing Lightning.
"""

import importlib
from typing import TYPE_CHECKING, Any

_MODULES = {
    "errors": [
        "PnoError",
        "InputError",
        "InfeasibleError",
        "SolverError",
        "LicenceError",
        "DataError",
        "CheckpointError",
    ],
    "problems": [
        "Problem",
        "Formulation",
        "Knapsack",
        "BipartiteMatching",
        "MaxFlow",
        "VertexCover",
        "ShortestPath",
        "LinearProblem",
        "ModelFile",
        "FunctionProblem",
        "from_pyepo",
        "from_cvxpy",
        "from_gurobi",
        "CvxpyModel",
        "ParametricProblem",
        "Parameter",
        "Variable",
        "Plan",
        "Correction",
        "Penalty",
    ],
    "problems.tours": ["TravellingSalesman", "VehicleRouting"],
    "problems.portfolio": ["Portfolio"],
    "problems.scheduling": ["EnergyScheduling"],
    "problems.battery": ["Battery"],
    "problems.diverse_matching": ["DiverseMatching"],
    "oracles": ["Oracle", "CachingOracle", "SolutionPool"],
    "losses": [
        "spo_plus",
        "qptl",
        "perturbed_optimizer",
        "fenchel_young",
        "imle",
        "blackbox",
        "identity",
        "perturbation_gradient",
        "contrastive",
        "pointwise_ranking",
        "pairwise_ranking",
        "listwise_ranking",
    ],
    "losses.adaptive": ["adaptive_imle"],
    "losses.hull": ["frank_wolfe", "frank_wolfe_fenchel_young"],
    "losses.solver_free": ["cave", "lava"],
    "evaluation": ["regret", "worst_regret"],
    "predictors": ["Task", "Predictor", "MLP", "DeepSets", "CNN", "WordSimilarity", "Recipe"],
    "data": [
        "Arrays",
        "Batch",
        "Samples",
        "ProblemData",
        "MNISTKnapsack",
        "MNISTMatching",
        "CoraMatching",
        "ICONMaxFlow",
        "ICONVertexCover",
        "ICONKnapsack",
        "SyntheticShortestPath",
        "SyntheticKnapsack",
        "Table",
    ],
    "data.datasets.demand": ["YAZNewsvendor", "PJMGeneration"],
    "data.datasets.tours": ["SyntheticTSP", "SyntheticRouting"],
    "data.datasets.portfolio": ["SyntheticPortfolio"],
    "data.datasets.energy": ["ICONScheduling", "ICONBattery", "PJMBattery"],
    "data.datasets.diverse_cora": ["CoraDiverseMatching"],
    "data.datasets.roster": ["SyntheticRoster"],
    "methods": [
        "Method",
        "GradientMethod",
        "TwoStage",
        "SPOPlus",
        "QPTL",
        "MIMODeepSets",
        "BranchAndLearn",
        "BranchAndLearnCorrection",
        "Regressor",
        "Boosted",
        "Auto",
        "Forecast",
        "Hedged",
        "RecourseGradient",
        "ScoreFunction",
        "CachingMethod",
        "PerturbedOptimizer",
        "FenchelYoung",
        "IMLE",
        "AdaptiveIMLE",
        "CaVE",
        "LAVA",
        "FrankWolfe",
        "FrankWolfeFenchelYoung",
        "Blackbox",
        "Identity",
        "PerturbationGradient",
        "Contrastive",
        "PointwiseRanking",
        "PairwiseRanking",
        "ListwiseRanking",
    ],
    "api": ["fit", "evaluate", "predict"],
    "studies.backtests": ["backtest"],
    "studies.decision_plots": ["plot_decision"],
    "checks": ["check_method"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = list(_HOMES)

if TYPE_CHECKING:
    from pno_lightning.api import *  # noqa: F403
    from pno_lightning.checks import *  # noqa: F403
    from pno_lightning.data import *  # noqa: F403
    from pno_lightning.data.datasets.demand import *  # noqa: F403
    from pno_lightning.data.datasets.diverse_cora import *  # noqa: F403
    from pno_lightning.data.datasets.energy import *  # noqa: F403
    from pno_lightning.data.datasets.portfolio import *  # noqa: F403
    from pno_lightning.data.datasets.roster import *  # noqa: F403
    from pno_lightning.data.datasets.tours import *  # noqa: F403
    from pno_lightning.errors import *  # noqa: F403
    from pno_lightning.evaluation import *  # noqa: F403
    from pno_lightning.losses import *  # noqa: F403
    from pno_lightning.losses.adaptive import *  # noqa: F403
    from pno_lightning.losses.hull import *  # noqa: F403
    from pno_lightning.losses.solver_free import *  # noqa: F403
    from pno_lightning.methods import *  # noqa: F403
    from pno_lightning.oracles import *  # noqa: F403
    from pno_lightning.predictors import *  # noqa: F403
    from pno_lightning.problems import *  # noqa: F403
    from pno_lightning.problems.battery import *  # noqa: F403
    from pno_lightning.problems.diverse_matching import *  # noqa: F403
    from pno_lightning.problems.portfolio import *  # noqa: F403
    from pno_lightning.problems.scheduling import *  # noqa: F403
    from pno_lightning.problems.tours import *  # noqa: F403
    from pno_lightning.studies.backtests import *  # noqa: F403
    from pno_lightning.studies.decision_plots import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
