"""Decisions that were found before, and an oracle that answers from them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, require_positive
from pno_lightning.oracles.inputs import Named, as_batch
from pno_lightning.oracles.oracle import Oracle
from pno_lightning.oracles.utility import Utility
from pno_lightning.problems import Problem
from pno_lightning.ranks import ALONE


class SolutionPool:
    """Distinct decisions of one feasible set. Once it is full, new ones replace the oldest.

    Args:
        decisions: The first ones, `[P, n]`; usually the training samples' optima.
        capacity: The most that it holds.

    Example:
        >>> len(SolutionPool([[1, 0], [0, 1], [1, 0]]).decisions)
        2
    """

    ranks = ALONE  # the processes that keep one pool between them

    def __init__(self, decisions: Any, capacity: int = 4096) -> None:
        require_positive(capacity=capacity)
        first = as_batch("decisions", decisions, None).detach()
        self.capacity, self.added = capacity, 0
        self._rows = first.new_empty(capacity, first.shape[1])
        self._keys: list[float] = []  # of each row
        self._held: set[float] = set()
        self._salt = np.random.default_rng(0).uniform(1, 2, first.shape[1])
        self.add(first)

    @property
    def decisions(self) -> Tensor:
        return self._rows[: len(self._keys)]

    def add(self, decisions: Tensor) -> None:
        keys = self._keys_of(decisions)
        # In the keys' order, so that the pool doesn't depend on how a batch was shared out.
        fresh = sorted({k: row for row, k in enumerate(keys) if k not in self._held}.items())
        if not (fresh := fresh[: self.capacity]):
            return
        slots = [(self.added + number) % self.capacity for number in range(len(fresh))]
        for slot, (key, _) in zip(slots, fresh, strict=True):
            self._held.difference_update(self._keys[slot : slot + 1])
            self._keys[slot : slot + 1] = [key]
            self._held.add(key)
        self.added += len(fresh)
        rows = decisions[torch.from_numpy(np.array([row for _, row in fresh]))].to(self._rows)
        # An earlier loss's backward pass is harmed only by rows that are replaced.
        target = self._rows if self.added > self.capacity else self._rows.data
        target[torch.from_numpy(np.array(slots))] = rows

    def _keys_of(self, decisions: Tensor) -> list[float]:
        # Unlike a matrix product, this rounds equal rows equally in any batch.
        return (decisions.numpy(force=True) * self._salt).sum(axis=1).tolist()

    def grow(self, solve: Callable[[], Tensor]) -> Tensor:
        """Add what `solve` gives on every process, and return this one's."""
        if self.ranks.count == 1:
            self.add(decisions := solve())
            return decisions
        with self.ranks.failing_together():
            decisions = solve()
        self.add(torch.cat(self.ranks.gather(decisions.cpu())))
        return decisions

    def state(self) -> dict[str, Any]:
        rows = self.decisions.cpu()
        binary = ((rows == 0) | (rows == 1)).all()
        return {"rows": rows.bool() if binary else rows.clone(), "added": self.added}

    def restore(self, state: dict[str, Any]) -> None:
        rows = state["rows"][: self.capacity].to(self._rows)
        self._rows[: len(rows)], self._keys = rows, self._keys_of(rows)
        self._held = set(self._keys)
        self.added = state["added"] if len(state["rows"]) == self.capacity else len(rows)

    @staticmethod
    def refuse_varying(known: Named) -> None:
        if known:
            raise InputError(
                f"a pool serves one feasible set, but {' and '.join(known)} may differ by sample."
            )


class CachingOracle(Oracle):
    """For training only: solves some calls, and answers the rest with the pool's best decision.

    Args:
        problem: What to solve.
        pool: It takes in all that is solved. Without one, every call is solved.
        solve_ratio: The share of the calls to solve, evenly spaced (Mulamba et al.).
        settings: Those of `Oracle`.

    Example:
        >>> import pno_lightning as pno
        >>> pool = SolutionPool([[1, 0, 0], [0, 1, 0]])
        >>> oracle = CachingOracle(pno.Knapsack(capacity=1), pool, solve_ratio=0)
        >>> oracle.solve([[1, 2, 3]]).tolist()
        [[0.0, 1.0, 0.0]]
    """

    def __init__(
        self, problem: Problem, pool: SolutionPool | None, solve_ratio: float, **settings: Any
    ) -> None:
        super().__init__(problem, **settings)
        self.pool, self.solve_ratio, self.calls = pool, checked_ratio(solve_ratio), 0

    def solve(self, values: Any = None, /, mask: Any = None, **parameters: Any) -> Tensor:
        if self.pool is None or values is None:
            return super().solve(values, mask, **parameters)
        return self.decide(*self._split(values, mask, parameters))

    def decide(self, predicted: Named, known: Named) -> Tensor:
        decide = super().decide
        if self.pool is None:
            return decide(predicted, known)
        self.pool.refuse_varying(known)
        self.calls += 1
        due, before = (math.ceil(n * self.solve_ratio) for n in (self.calls, self.calls - 1))
        if due > before:
            return self.pool.grow(lambda: decide(predicted, known))
        utility = Utility(self.reader, tuple(predicted), known)
        parts = list(predicted.values())
        values = utility.batch("values", parts[0] if len(parts) == 1 else torch.cat(parts, dim=1))
        held = self.pool.decisions.to(values)
        return held[utility.of_each(values.detach(), held).argmax(dim=1)]


def checked_ratio(solve_ratio: float) -> float:
    if not 0 <= solve_ratio <= 1:
        raise InputError(f"solve_ratio must be from 0 to 1, not {solve_ratio}.")
    return solve_ratio
