"""Methods that can train on decisions found earlier, in place of solving every step."""

from typing import Any

from torch import Tensor

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data import Batch
from pno_lightning.errors import InputError, NotApplicableError, require_positive
from pno_lightning.losses.named import Context
from pno_lightning.methods.gradient import GradientMethod
from pno_lightning.oracles import CachingOracle, SolutionPool
from pno_lightning.oracles.pool import checked_ratio
from pno_lightning.predictors import SigmoidHead
from pno_lightning.problems import Problem

MAX_POOL_NUMBERS = 2**29


class CachingMethod(GradientMethod):
    """A gradient method that can answer most of its loss's `oracle.solve` calls from a pool.

    Subclass it in place of `GradientMethod` to give a method of your own these settings. The idea
    is from Mulamba et al., "Contrastive Losses and Solution Caching for Predict-and-Optimize"
    (2021). Scoring always solves.

    Args:
        solve_ratio: The share of the training steps that solve. The others take the best decision
            in a pool, which starts from the training optima and takes in all that is solved.
        pool_size: The most decisions in the pool.

    Example:
        >>> from functools import partial
        >>> class Gap(CachingMethod):
        ...     def loss(self, predicted, batch):
        ...         chosen = self.oracle.solve(predicted, known=batch.known)
        ...         worth = partial(self.oracle.utility, predicted, known=batch.known)
        ...         return worth(chosen) - worth(batch.solution)
        >>> method = Gap(solve_ratio=0.1)
    """

    ranks_a_pool = False  # whether the loss itself needs the pool
    oracle: CachingOracle

    def __init__(self, *, solve_ratio: float = 1.0, pool_size: int = 4096, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(pool_size=pool_size)
        self.solve_ratio, self.pool_size = checked_ratio(solve_ratio), pool_size
        self.pool: SolutionPool | None = None
        self._saved_pool: dict[str, Any] | None = None

    def refuse_caching_of(self, relaxed: bool) -> None:
        if relaxed and self.solve_ratio < 1:
            raise InputError("relaxed solves are not cached: leave out relaxed or solve_ratio.")

    def context(self, batch: Batch) -> Context:
        return super().context(batch)._replace(pool=self.pool)

    def context_on_head_scale(self, batch: Batch) -> Context:
        """For a loss that sets predictions against labels: a sigmoid head squashes both."""
        context = self.context(batch)
        if isinstance(self.head, SigmoidHead):
            return context._replace(true=self.task.combine(batch.labels.sigmoid()), solution=None)
        return context

    def make_oracle(self, problem: Problem) -> CachingOracle:
        settings = {"backend": self.backend, "threads": self.threads, "time_limit": self.time_limit}
        predicts = self.task.predicted
        return CachingOracle(problem, None, self.solve_ratio, predicts=predicts, **settings)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        known, self.pool = self.data.samples("train").known, None
        if self.solve_ratio < 1 and known:
            raise NotApplicableError(
                "solve_ratio needs samples that share their constraints and known terms, but "
                f"{' and '.join(known)} may differ here. Leave it at 1."
            )
        if (self.solve_ratio < 1 or self.ranks_a_pool) and not known:
            optima: Any = self.data.solved("train").solutions
            if self.pool_size * optima.shape[1] > MAX_POOL_NUMBERS:
                raise InputError(
                    f"a pool of {self.pool_size:,} decisions is over the limit of "
                    f"{MAX_POOL_NUMBERS:,} numbers. Lower pool_size."
                )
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
