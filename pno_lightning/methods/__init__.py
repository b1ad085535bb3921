"""LightningModules, one a method."""

from pno_lightning.methods.base import Method
from pno_lightning.methods.branch_and_learn import BranchAndLearn, BranchAndLearnCorrection
from pno_lightning.methods.caching import CachingMethod
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.methods.hedged import Hedged
from pno_lightning.methods.interpolated import Blackbox, Identity, PerturbationGradient
from pno_lightning.methods.mimo import MIMODeepSets
from pno_lightning.methods.perturbed import IMLE, FenchelYoung, PerturbedOptimizer
from pno_lightning.methods.qptl import QPTL
from pno_lightning.methods.ranking import (
    Contrastive,
    ListwiseRanking,
    PairwiseRanking,
    PointwiseRanking,
)
from pno_lightning.methods.regressor import Regressor
from pno_lightning.methods.score_function import ScoreFunction
from pno_lightning.methods.spo_plus import SPOPlus
from pno_lightning.methods.two_stage import TwoStage

__all__ = [
    "IMLE",
    "QPTL",
    "Blackbox",
    "BranchAndLearn",
    "BranchAndLearnCorrection",
    "CachingMethod",
    "Contrastive",
    "FenchelYoung",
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
    "Regressor",
    "SPOPlus",
    "ScoreFunction",
    "TwoStage",
]
