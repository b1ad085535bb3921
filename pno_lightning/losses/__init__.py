"""Plain functions on tensors, with one value a problem-sample. They need no Lightning."""

from pno_lightning.losses.perturbed import blackbox, fenchel_young, imle, perturbed_optimizer
from pno_lightning.losses.ranking import (
    contrastive,
    listwise_ranking,
    pairwise_ranking,
    pointwise_ranking,
)
from pno_lightning.losses.surrogates import identity, perturbation_gradient, qptl, spo_plus

__all__ = [
    "blackbox",
    "contrastive",
    "fenchel_young",
    "identity",
    "imle",
    "listwise_ranking",
    "pairwise_ranking",
    "perturbation_gradient",
    "perturbed_optimizer",
    "pointwise_ranking",
    "qptl",
    "spo_plus",
]
