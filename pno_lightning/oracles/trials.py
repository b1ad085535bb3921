"""LEGACY."""

from pno_lightning.evaluation.trials import Trials

__all__ = ["Trials"]
