"""LightningModules, one a method."""

from pno_lightning.docstrings import document_inherited_settings
from pno_lightning.methods.adaptive_imle import AdaptiveIMLE
from pno_lightning.methods.auto import Auto
from pno_lightning.methods.base import Method
from pno_lightning.methods.blackbox import Blackbox
from pno_lightning.methods.boosted import Boosted
from pno_lightning.methods.branch_and_learn import BranchAndLearn, BranchAndLearnCorrection
from pno_lightning.methods.caching import CachingMethod
from pno_lightning.methods.cave import CaVE
from pno_lightning.methods.contrastive import Contrastive
from pno_lightning.methods.fenchel_young import FenchelYoung
from pno_lightning.methods.forecast import Forecast
from pno_lightning.methods.frank_wolfe import FrankWolfe, FrankWolfeFenchelYoung
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.methods.hedged import Hedged
from pno_lightning.methods.identity import Identity
from pno_lightning.methods.imle import IMLE
from pno_lightning.methods.lava import LAVA
from pno_lightning.methods.listwise_ranking import ListwiseRanking
from pno_lightning.methods.mimo import MIMODeepSets
from pno_lightning.methods.pairwise_ranking import PairwiseRanking
from pno_lightning.methods.perturbation_gradient import PerturbationGradient
from pno_lightning.methods.perturbed_optimizer import PerturbedOptimizer
from pno_lightning.methods.pointwise_ranking import PointwiseRanking
from pno_lightning.methods.qptl import QPTL
from pno_lightning.methods.recourse_gradient import RecourseGradient
from pno_lightning.methods.regressor import Regressor
from pno_lightning.methods.score_function import ScoreFunction
from pno_lightning.methods.spo_plus import SPOPlus
from pno_lightning.methods.two_stage import TwoStage

__all__ = [
    "IMLE",
    "LAVA",
    "QPTL",
    "AdaptiveIMLE",
    "Auto",
    "Blackbox",
    "Boosted",
    "BranchAndLearn",
    "BranchAndLearnCorrection",
    "CaVE",
    "CachingMethod",
    "Contrastive",
    "FenchelYoung",
    "Forecast",
    "FrankWolfe",
    "FrankWolfeFenchelYoung",
    "GradientMethod",
    "Hedged",
    "Identity",
    "ListwiseRanking",
    "MIMODeepSets",
    "Method",
    "PairwiseRanking",
    "PerturbationGradient",
    "PerturbedOptimizer",
    "PointwiseRanking",
    "RecourseGradient",
    "Regressor",
    "SPOPlus",
    "ScoreFunction",
    "TwoStage",
]

for _name in __all__:
    document_inherited_settings(globals()[_name], ("predictor",) * (_name == "MIMODeepSets"))
