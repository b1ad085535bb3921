"""Methods that can train on decisions found earlier, in place of solving every step."""

from typing import Any

from torch import Tensor

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data import Batch
from pno_lightning.errors import NotApplicableError, require_positive
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.oracles import CachingOracle, SolutionPool
from pno_lightning.oracles.pool import checked_ratio
from pno_lightning.problems import Problem


class CachingMethod(GradientMethod):
    """A gradient method whose loss calls `oracle.solve`. Scoring always solves.

    Args:
        solve_ratio: The share of the training steps that solve. The others take the best decision
            in a pool, which starts from the training optima and takes in all that is solved.
        pool_size: The most decisions in the pool.
    """

    ranks_a_pool = False  # whether the loss itself needs the pool
    oracle: CachingOracle

    def __init__(self, *, solve_ratio: float = 1.0, pool_size: int = 4096, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(pool_size=pool_size)
        self.solve_ratio, self.pool_size = checked_ratio(solve_ratio), pool_size
        self.pool: SolutionPool | None = None
        self._saved_pool: dict[str, Any] | None = None

    def make_oracle(self, problem: Problem) -> CachingOracle:
        settings = {"backend": self.backend, "threads": self.threads, "time_limit": self.time_limit}
        return CachingOracle(problem, None, self.solve_ratio, **settings)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        known, self.pool = self.data.samples("train").known, None
        if self.solve_ratio < 1 and known:
            raise NotApplicableError(
                "solve_ratio needs samples that share their constraints, but "
                f"{' and '.join(known)} may differ here. Leave it at 1."
            )
        if (self.solve_ratio < 1 or self.ranks_a_pool) and not known:
            optima: Any = self.data.solved("train").solutions
            first = optima[: self.pool_size].to(self.device, self.dtype)
            self.pool = SolutionPool(first, self.pool_size)
            self.pool.ranks = self.ranks
            if saved := self._saved_pool:
                self.pool.restore(saved)
                self.oracle.calls, self._saved_pool = saved["calls"], None

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        self.oracle.pool = self.pool if self.solve_ratio < 1 else None
        try:
            return super().training_step(batch, batch_idx)
        finally:
            self.oracle.pool = None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.pool is not None:
            checkpoint[checkpoints.KEY]["pool"] = self.pool.state() | {"calls": self.oracle.calls}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._saved_pool = checkpoint[checkpoints.KEY].get("pool")
