"""Fitting each candidate on each fold, within a budget of work, and choosing among them."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from pno_lightning.errors import InputError, SampleError
from pno_lightning.methods.auto.candidates import BATCH, Candidate, Field, solve_work
from pno_lightning.methods.auto.folds import Fold, History
from pno_lightning.methods.auto.members import Member, stored_member
from pno_lightning.methods.auto.views import Views
from pno_lightning.methods.base import Method
from pno_lightning.methods.boosted import Boosted
from pno_lightning.oracles import Oracle
from pno_lightning.ranks import Ranks
from pno_lightning.runtime import console
from pno_lightning.runtime.scores import badness, evaluating, score_decisions, score_split
from pno_lightning.runtime.selection import BestWeights
from pno_lightning.runtime.trainers import DEFAULTS

USUAL_WORK = 3e7
FOLDS, FOLDS_IF_TINY = 5, 2
TINY_SAMPLES, TINY_VALUES = 64, 2500  # with fewer of both, candidates can hardly be told apart
FEWEST_SAMPLES = 100  # that the budget may cut a fold down to
MOST_AVERAGED = 5


class Outcome(NamedTuple):
    """Of one fit. The tensors have a row for each sample that was held out."""

    member: Member
    passes: int  # after which it decided best
    regret: Tensor | None = None
    predicted: Tensor | None = None


@dataclass
class Race:
    """Its result depends on the data, the budget and the seed, and not on the processes.

    Args:
        settings: Those of the members' oracles.
        show: Takes a line of progress.
    """

    history: History
    views: Views
    oracle: Oracle
    budget: float
    seed: int
    settings: dict[str, Any]
    ranks: Ranks
    show: Callable[[str], None]
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        history = self.history
        self.solve = solve_work(self.views.task, self.oracle, history.splits[0])
        self.is_tiny = len(history) < TINY_SAMPLES and len(history) * history.values < TINY_VALUES
        entered = Field(self.views, history.values, self.solve).candidates(self.is_tiny)
        self.candidates = {each.name: each for each in entered}
        allowed, first = self.budget * USUAL_WORK, history.folds(1)[0]
        wanted = sum(self._work(each, each.passes[1], *map(len, first)) for each in entered)
        most = min(FOLDS_IF_TINY if self.is_tiny else FOLDS, int(allowed / wanted))
        self.folds = history.folds(most)
        self._share = self._fair_share(allowed / len(self.folds), first)
        judging = max(each.decision_work for each in entered) + self.solve
        count = max(int(self._share / judging), FEWEST_SAMPLES)
        self.folds = [Fold(train, held_out[-count:]) for train, held_out in self.folds]
        self.held_out = history.samples(
            torch.cat([fold.held_out for fold in self.folds]), self.views, entered[0].view
        )

    def _work(self, candidate: Candidate, passes: int, trained: int, held_out: int) -> float:
        each = candidate.pass_work + trained * candidate.sample_work + held_out * self.solve
        return passes * each + held_out * candidate.decision_work

    def _fair_share(self, allowed: float, fold: Fold) -> float:
        """The most for one fit, where what the cheap candidates leave goes to the dear ones."""
        needs = sorted(
            self._work(each, each.passes[1], *map(len, fold)) for each in self.candidates.values()
        )
        for place, need in enumerate(needs):
            if need * (len(needs) - place) > allowed:
                return allowed / (len(needs) - place)
            allowed -= need
        return needs[-1] + allowed

    def _affordable(self, candidate: Candidate) -> tuple[int, float]:
        """Its passes, and the share of a fold's samples that it sees."""
        (fewest, most), sizes = candidate.passes, list(map(len, self.folds[0]))
        passes = int(np.clip(self._share / self._work(candidate, 1, *sizes), fewest, most))
        if self.is_tiny:
            return fewest, 1.0
        learning = passes * sizes[0] * candidate.sample_work
        return passes, min(1.0, max(self._share / learning, FEWEST_SAMPLES / sizes[0]))

    def run(self) -> dict[str, Any]:
        """The members of each role, and the standings."""
        refusals = {}
        for name, candidate in self.candidates.items():
            try:
                self.outcomes[name] = self._fit_all([(candidate, fold, 0) for fold in self.folds])
            except InputError as error:
                if isinstance(error, SampleError) or len(refusals) + 1 == len(self.candidates):
                    raise
                refusals[name] = str(error)
                self.show(f"{name}: left out, since {error}")
            else:
                self.show(f"{name}: held-out regret {self._joined(name, 'regret').mean():.5g}")
        ranked = sorted(self.outcomes, key=lambda name: _standing(self._joined(name, "regret")))
        winners, regret = self._best_average(ranked)
        forecaster = winners
        if not all(self.candidates[name].forecasts for name in winners):
            forecasting = [name for name in ranked if self.candidates[name].forecasts]
            forecaster = [min(forecasting, key=self._squared_error)]
        final = self._final_members(list(dict.fromkeys([*winners, *forecaster])))
        return {
            "deciding": [member for name in winners for member in final[name]],
            "forecasting": [member for name in forecaster for member in final[name]],
            "validating": [self.outcomes[name][0].member for name in winners],
            "report": {
                "regrets": {name: self._joined(name, "regret").mean().item() for name in ranked},
                "winners": winners,
                "regret": regret,
                "forecaster": forecaster,
                "folds": len(self.folds),
                "samples": len(self.held_out),
                "left_out": refusals,
            },
        }

    def _joined(self, name: str, column: str) -> Tensor:
        return torch.cat([getattr(outcome, column) for outcome in self.outcomes[name]])

    def _true(self) -> Tensor:
        return self.views.task.combine(self.held_out.labels_of(torch.arange(len(self.held_out))))

    def _squared_error(self, name: str) -> float:
        errors = self._joined(name, "predicted") - self._true()
        real = self.views.task.value_mask(self.held_out.known.get("mask"))
        return (errors if real is None else errors[real]).square().mean().item()

    def _best_average(self, ranked: list[str]) -> tuple[list[str], float]:
        """The most of the leaders whose average is not clearly worse than that of fewer.

        The leader's regret is flattered by its having been picked, and an average varies less.
        """
        regrets = [self._joined(ranked[0], "regret")]
        task, samples = self.views.task, self.held_out
        if task.predicts_constraint:  # a hedged plan is for no forecast that could be averaged
            return ranked[:1], regrets[0].mean().item()
        predictions = torch.stack([self._joined(name, "predicted") for name in ranked])
        for count in range(2, min(len(ranked), MOST_AVERAGED) + 1):
            mean = predictions[:count].mean(dim=0)
            decisions = self.oracle.decide(task.named(mean), samples.known)
            truth: Any = self._true(), samples.solutions, samples.known
            regrets.append(score_decisions(task, self.oracle, decisions, mean, *truth)["regret"])
        table = torch.stack(regrets)
        excess = table - table[table.mean(dim=1).argmin()]
        noise = excess.std(dim=1, correction=0) / math.sqrt(excess.shape[1])
        count = int((excess.mean(dim=1) <= noise / 2).nonzero().max()) + 1
        return ranked[:count], table[count - 1].mean().item()

    def _final_members(self, names: list[str]) -> dict[str, list[Member]]:
        """Where every sample trained most folds, their models. Otherwise one refit on all."""
        is_crossed = not self.history.ordered and len(self.folds) > 2
        kept = {
            name: [outcome.member for outcome in self.outcomes[name]]
            for name in names
            if is_crossed and self.candidates[name].passes[1] > 1
        }
        everyone = Fold(torch.arange(len(self.history)), torch.arange(0))
        jobs = [
            (self.candidates[name], everyone, math.ceil(np.mean([o.passes for o in outcomes])))
            for name, outcomes in self.outcomes.items()
            if name in names and name not in kept
        ]
        refitted = {
            job[0].name: [outcome.member]
            for job, outcome in zip(jobs, self._fit_all(jobs), strict=True)
        }
        copies = len(self.folds) if kept else 1  # so that each candidate weighs the same
        return kept | {name: members * copies for name, members in refitted.items()}

    def _fit_all(self, jobs: list[tuple[Candidate, Fold, int]]) -> list[Outcome]:
        def some(part: slice) -> list[Outcome]:
            return [self._fit(*job, number) for number, job in list(enumerate(jobs))[part]]

        return [outcome for part in self.ranks.share(some, len(jobs)) for outcome in part]

    def _fit(self, candidate: Candidate, fold: Fold, stop_after: int, number: int) -> Outcome:
        passes, share = self._affordable(candidate)
        fold = fold._replace(train=fold.train[-math.ceil(share * len(fold.train)) :])
        entropy = [self.seed, number, stop_after, *candidate.name.encode()]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        batch_size = int(np.clip(len(fold.train) // 8, 1, BATCH))
        data = self.history.data(fold, self.views, candidate.view, batch_size, seed)
        with _on_its_own(seed):
            method = candidate.make(passes, **self.settings)
            if stop_after and isinstance(method, Boosted):
                method.rounds = stop_after
            stopping = _Stopping(stop_after, patience=max(passes // 3, 3))
            _inner_trainer(method, passes, [stopping, BestWeights()]).fit(method, data)
            best = method.kept_rounds if isinstance(method, Boosted) else stopping.best_epochs
            outcome = Outcome(stored_member(method, candidate.view), max(best, 1))
            if not len(fold.held_out):
                return outcome
            samples, everyone = data.samples("val"), torch.arange(len(fold.held_out))
            with evaluating(method):
                predicted = [
                    method(samples.features_of(some), samples.known_of(some).get("mask"))
                    for some in everyone.split(data.eval_batch_size)
                ]
            regret = score_split(method, data, "val")["regret"]
            return outcome._replace(regret=regret, predicted=torch.cat(predicted).double())


def _standing(regret: Tensor) -> tuple[int, float]:
    """The plans beyond repair, then the others' regret."""
    return int(regret.isinf().sum()), regret[regret.isfinite()].sum().item()


class _Stopping(Callback):
    """Notes the best epoch, and stops well after it, or at a given one."""

    def __init__(self, stop_after: int, patience: int) -> None:
        self.stop_after, self.patience = stop_after, patience
        self.best_epochs, self._least = 0, (math.inf, math.inf)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        epochs, scores = trainer.current_epoch + 1, pl_module.scores.get("val")
        if scores and badness(scores) < self._least:
            self.best_epochs, self._least = epochs, badness(scores)
        trainer.should_stop |= epochs >= (self.stop_after or self.best_epochs + self.patience)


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
