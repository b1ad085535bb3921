"""Choosing the weights of least validation regret, among the epochs and two other rivals.

A resumed run's earlier best is scored again, since the validation data may have grown. The weights
at the very end are scored too where no validation saw them: after stochastic weight averaging, and
after a run that was too short to validate at all.
"""

import copy
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import StochasticWeightAveraging

from pno_lightning import checkpoint as checkpoints
from pno_lightning.runtime.compatibility import weight_shapes
from pno_lightning.runtime.console import quieten
from pno_lightning.runtime.scores import badness, score_split, summarize
from pno_lightning.spec import describe

Scores = dict[str, float]


def validation_scores(method: Any, weights: dict[str, Any] | None = None) -> Scores | None:
    """Of these weights, or the method's own, on the batches that the Trainer validates on."""
    data, limit = method.data, method.trainer.limit_val_batches
    if "val" not in data.splits or not limit:
        return None
    batches = limit if isinstance(limit, int) else max(1, int(limit * len(data.val_dataloader())))
    own = copy.deepcopy(method.state_dict())
    try:
        method.load_state_dict(weights or own)
        return summarize(score_split(method, data, "val", batches))
    finally:
        method.load_state_dict(own)


def averages_at_the_end(trainer: Trainer) -> bool:
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return any(isinstance(callback, StochasticWeightAveraging) for callback in callbacks)


def earlier_best(trainer: Trainer, resumed: dict[str, Any]) -> dict[str, Any] | None:
    """The best checkpoint of the run that is being resumed, if it lies beside `resumed`."""

    def read() -> dict[str, Any] | None:
        state = best_state(resumed)
        path = Path(str(trainer.ckpt_path)).parent / Path(state.get("best_model_path", "")).name
        if not path.is_file():
            return None
        best = checkpoints.read(path)
        ours, theirs = resumed[checkpoints.KEY], best[checkpoints.KEY]
        # A file of that name from another run may have been trained on other samples.
        parts = "data", "split", "learned"  # compared as text, since NaN doesn't equal itself
        same_data = all(
            repr(describe(ours[part])) == repr(describe(theirs[part])) for part in parts
        )
        same_score = state["best_model_score"] == best_state(best).get("best_model_score")
        same_model = ours["model"] == theirs["model"] or same_score
        fits = weight_shapes(resumed["state_dict"]) == weight_shapes(best["state_dict"])
        return best if same_data and same_model and fits else None

    return trainer.strategy.broadcast(read() if trainer.is_global_zero else None)


def best_state(checkpoint: dict[str, Any]) -> dict[str, Any]:
    states = checkpoint.get("callbacks", {}).items()
    return next((state for key, state in states if key.startswith("BestCheckpoint")), {})


class BestWeights(Callback):
    """Ends a fit with the weights of least validation regret, which it keeps in memory."""

    def __init__(self) -> None:
        self._best: tuple[Scores, dict[str, Any]] | None = None
        self._validated: dict[str, Any] = {}
        self._resumed: list[dict[str, Any]] = []
        self._has_validated = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        quieten()  # this is a spawned process's first chance

    def _offer(self, scores: Scores | None, weights: dict[str, Any]) -> None:
        if scores and (self._best is None or badness(scores) < badness(self._best[0])):
            self._best = scores, weights

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        if trainer.state.fn == "fit":
            rivals = earlier_best(trainer, checkpoint), checkpoint
            self._resumed = [rival["state_dict"] for rival in rivals if rival]

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        resumed, self._resumed, self._best = self._resumed, [], None
        self._has_validated = False
        for weights in resumed:
            self._offer(validation_scores(pl_module, weights), weights)

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if not batch_idx:  # a moving average stands in for the weights only while they are scored
            self._validated = copy.deepcopy(pl_module.state_dict())

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._offer(pl_module.scores["val"], self._validated)
            self._has_validated = True

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._validated = {}

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if averages_at_the_end(trainer) or not self._has_validated:
            self._offer(validation_scores(pl_module), copy.deepcopy(pl_module.state_dict()))
        self._restore(pl_module)

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt):  # as in a notebook, where the method lives on
            self._restore(pl_module)

    def _restore(self, pl_module: Any) -> None:
        if self._best:
            (pl_module.scores["val"], weights), self._best = self._best, None
            pl_module.load_state_dict(weights)
