"""LightningModules, one a method."""

from pno_lightning.methods.base import Method
from pno_lightning.methods.branch_and_learn import BranchAndLearn, BranchAndLearnCorrection
from pno_lightning.methods.deciding import predict
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.methods.hedged import Hedged
from pno_lightning.methods.mimo import MIMODeepSets
from pno_lightning.methods.qptl import QPTL
from pno_lightning.methods.regressor import Regressor
from pno_lightning.methods.score_function import ScoreFunction
from pno_lightning.methods.spo_plus import SPOPlus
from pno_lightning.methods.two_stage import TwoStage

__all__ = [
    "QPTL",
    "BranchAndLearn",
    "BranchAndLearnCorrection",
    "GradientMethod",
    "Hedged",
    "MIMODeepSets",
    "Method",
    "Regressor",
    "SPOPlus",
    "ScoreFunction",
    "TwoStage",
    "predict",
]
