"""Fitting one candidate on one fold, in a Trainer of its own."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.data.given import GivenData
from pno_lightning.methods.auto.candidates import Candidate
from pno_lightning.methods.auto.log_scale import LogScale
from pno_lightning.methods.auto.members import Member, Stored
from pno_lightning.methods.base import Method
from pno_lightning.methods.boosted import Boosted
from pno_lightning.runtime import console
from pno_lightning.runtime.scores import badness, evaluating, score_split
from pno_lightning.runtime.selection import BestWeights
from pno_lightning.runtime.trainers import DEFAULTS

AT_ONCE = 256  # samples


class Outcome(NamedTuple):
    """Of one fit. The tensors have a row for each sample that was held out."""

    stored: Stored
    passes: int  # after which it decided best
    predicted: Tensor | None = None
    regret: Tensor | None = None  # for predicted constraints, where a member makes its own plans


def train(
    candidate: Candidate, data: GivenData, passes: int, stop_after: int, settings: dict[str, Any]
) -> Outcome:
    """Stop early where the held-out regret is least, or, if it is not 0, at `stop_after`."""
    task, samples, scale = data.task, data.samples("train"), None
    taught, learned = samples, data
    if candidate.logarithmic:
        scale = LogScale.of(task, samples)
        taught = replace(samples, labels=scale.compressed(samples.labels))  # type: ignore[arg-type]
        taught.solutions, taught.solved_for = samples.solutions, samples.solved_for
    if not candidate.stops_early:
        learned = GivenData(task, {"train": taught}, batch_size=data.batch_size, seed=data.seed)
    with _on_its_own(data.seed):
        method = candidate.make(passes, **settings)
        if stop_after and isinstance(method, Boosted):
            method.rounds = stop_after
        stopping = _Stopping(stop_after or passes, patience=max(passes // 3, 3))
        _inner_trainer(method, passes, [stopping, BestWeights()]).fit(method, learned)
        member = Member(method, candidate.view)
        if scale is not None:
            errors = taught.labels - _predicted(member, samples)  # type: ignore[operator]
            member = member._replace(scale=scale.corrected(task, samples, errors))
        best = method.kept_rounds if isinstance(method, Boosted) else stopping.best_epochs
        outcome = Outcome(member.stored(), best or passes)
        if "val" not in data.splits:
            return outcome
        regret = score_split(method, data, "val")["regret"] if task.predicts_constraint else None
        return outcome._replace(predicted=_predicted(member, data.samples("val")), regret=regret)


def _predicted(member: Member, samples: Samples) -> Tensor:
    with evaluating(member.method):
        parts = [
            member.predicted(samples.features_of(some), samples.known_of(some).get("mask"))
            for some in torch.arange(len(samples)).split(AT_ONCE)
        ]
    return torch.cat(parts)


class _Stopping(Callback):
    """Notes the best epoch, and stops well after it, or at a given one."""

    def __init__(self, stop_after: int, patience: int) -> None:
        self.stop_after, self.patience = stop_after, patience
        self.best_epochs, self._least = 0, (math.inf, math.inf)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        epochs, scores = trainer.current_epoch + 1, pl_module.scores.get("val")
        if scores and badness(scores) < self._least:
            self.best_epochs, self._least = epochs, badness(scores)
        is_idle = bool(scores) and epochs >= self.best_epochs + self.patience
        trainer.should_stop |= is_idle or epochs >= self.stop_after


def _inner_trainer(method: Method, epochs: int, callbacks: list[Callback]) -> Trainer:
    """One that takes no notice of the run, or the cluster, that it is inside."""
    settings: dict[str, Any] = DEFAULTS | {"max_epochs": epochs, "accelerator": "cpu"}
    settings |= dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
    settings["limit_val_batches"] = 1.0 if method.automatic_optimization else 0
    return Trainer(**settings, callbacks=callbacks, plugins=[LightningEnvironment()])


@contextmanager
def _on_its_own(seed: int) -> Iterator[None]:
    """With its own random numbers, and in single precision whatever the outer run's is."""
    outer = torch.get_default_dtype()
    try:
        with torch.random.fork_rng([]), console.quiet():
            torch.set_default_dtype(torch.float32)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_default_dtype(outer)
