"""Shortest paths and their exact algorithms."""

from pno_lightning.problems.shortest_path.problem import ShortestPath

__all__ = ["ShortestPath"]
