"""The one place that judges a decision."""

from pno_lightning.evaluation.regret import regret, score, worst_regret

__all__ = ["regret", "score", "worst_regret"]
