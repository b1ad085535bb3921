"""Plain functions on tensors, with one value a problem-sample. They need no Lightning."""

from pno_lightning.losses.surrogates import qptl, spo_plus
from pno_lightning.losses.true_regret import regret, score

__all__ = ["qptl", "regret", "score", "spo_plus"]
