"""Networks from features to outputs, and the heads that turn outputs into values."""

from pno_lightning.predictors.base import Predictor, Wrapped
from pno_lightning.predictors.cnn import CNN
from pno_lightning.predictors.deep_sets import DeepSets
from pno_lightning.predictors.heads import GumbelHead, Head, LinearHead, SigmoidHead, SoftmaxHead
from pno_lightning.predictors.mlp import MLP
from pno_lightning.predictors.recipes import Recipe
from pno_lightning.predictors.similarity import WordSimilarity
from pno_lightning.predictors.task import Task

__all__ = [
    "CNN",
    "MLP",
    "DeepSets",
    "GumbelHead",
    "Head",
    "LinearHead",
    "Predictor",
    "Recipe",
    "SigmoidHead",
    "SoftmaxHead",
    "Task",
    "WordSimilarity",
    "Wrapped",
]
