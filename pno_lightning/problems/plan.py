"""LEGACY."""

from pno_lightning.problems.base import Correction, Penalty, Plan

__all__ = ["Correction", "Penalty", "Plan"]
