"""Networks from features to outputs, and the heads that turn outputs into values."""

from pno_lightning.predictors.base import Predictor, Wrapped
from pno_lightning.predictors.heads import Head, LinearHead, SigmoidHead, SoftmaxHead
from pno_lightning.predictors.mlp import MLP
from pno_lightning.predictors.task import Task

__all__ = [
    "MLP",
    "Head",
    "LinearHead",
    "Predictor",
    "SigmoidHead",
    "SoftmaxHead",
    "Task",
    "Wrapped",
]
