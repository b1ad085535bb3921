"""What a problem may offer beyond `Problem`. Each is optional, and found with `isinstance`."""

from typing import Protocol, Self, runtime_checkable

import numpy as np
from torch import Tensor

from pno_lightning.problems.base import Problem, defines
from pno_lightning.problems.parameters import Parameters


@runtime_checkable
class SolvesRelaxation(Protocol):
    def solve_relaxed(
        self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        """The relaxation's optima, or None to leave this batch to the general way."""


@runtime_checkable
class GuessesDuals(Protocol):
    def guess_duals(
        self, gains: np.ndarray, mask: np.ndarray, gammas: np.ndarray
    ) -> np.ndarray | None:
        """Where the regularised solve starts, given each sample's γ. It affects only the speed."""


@runtime_checkable
class BreaksTies(Protocol):
    tie_break: np.ndarray  # small gains that a general solver adds, so that the optimum is unique


@runtime_checkable
class StaysOnDevice(Protocol):
    def solve_on_device(self, gains: Tensor, mask: Tensor | None) -> Tensor | None:
        """The decisions for the fixed parameters, in torch, or None where there is no such way."""

    def regularize_on_device(
        self, gains: Tensor, gamma: float, mask: Tensor | None
    ) -> Tensor | None:
        """The regularised optima in the same way, with their gradient."""


@runtime_checkable
class Tightens(Protocol):
    """The formulation admits more than the problem does, so some of its optima need redoing."""

    def tighten(
        self,
        decisions: np.ndarray,
        gains: np.ndarray,
        mask: np.ndarray,
        parameters: Parameters,
        predicted: bool,
    ) -> np.ndarray:
        """The problem's own optima. For `predicted` gains, a rule may stand in for a search."""


@runtime_checkable
class TakesItems(Protocol):
    """The problem can be made without its edges, which a table then supplies."""

    awaits: str | None  # what is still missing, in words

    def with_items(self, items: list[tuple[str, ...]]) -> Self:
        """The whole problem, over a table's distinct items."""


def awaited(problem: Problem) -> str | None:
    """What a problem still needs from a table before it can be solved."""
    return getattr(problem, "awaits", None)


def is_threadsafe(problem: Problem) -> bool:
    """Whether its `solve` may run on several threads at once."""
    return getattr(problem, "threadsafe", True)


def corrects_from_prediction(problem: Problem) -> bool:
    """Whether two equal decisions may be corrected differently, as their predictions differ."""
    return getattr(problem, "corrects_from_prediction", False)


def can_repair(problem: Problem) -> bool:
    """Whether a plan that was made on wrong constraints can be scored."""
    has_rule = defines(problem, "correct") or getattr(problem, "correction", None) is not None
    is_checkable = defines(problem, "formulation") or defines(problem, "fits")
    return problem.recourse is not None or (has_rule and is_checkable)
