"""LightningModules, one a method."""

from pno_lightning.methods.base import Method
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.methods.mimo import MIMODeepSets
from pno_lightning.methods.qptl import QPTL
from pno_lightning.methods.spo_plus import SPOPlus
from pno_lightning.methods.two_stage import TwoStage

__all__ = ["QPTL", "GradientMethod", "MIMODeepSets", "Method", "SPOPlus", "TwoStage"]
