"""Maximum flow and its exact algorithm."""

from pno_lightning.problems.max_flow.problem import MaxFlow

__all__ = ["MaxFlow"]
