"""Fitting each candidate on each fold, within a budget of work, and choosing among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, SampleError
from pno_lightning.methods.auto.candidates import BATCH, Candidate, Field, solve_work
from pno_lightning.methods.auto.folds import Fold, History
from pno_lightning.methods.auto.members import Arrays, Stored, as_arrays
from pno_lightning.methods.auto.training import Outcome, train
from pno_lightning.methods.auto.views import Views
from pno_lightning.oracles import Oracle
from pno_lightning.ranks import Ranks
from pno_lightning.runtime.scores import score_decisions

USUAL_WORK = 6e7
FOLDS, FOLDS_IF_BRIEF = 5, 2
TINY_SAMPLES, TINY_VALUES = 64, 2500  # with fewer of both, candidates can hardly be told apart
FEWEST_SAMPLES = 100  # that the budget may cut a fold down to
MOST_AVERAGED, LEAST_WEIGHT = 5, 0.15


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
        is_tiny = len(history) < TINY_SAMPLES and len(history) * history.values < TINY_VALUES
        is_brief = is_tiny and self.budget <= 1
        entered = Field(self.views, history.values, self.solve).candidates(is_brief)
        self.candidates = {each.name: each for each in entered}
        allowed, first = self.budget * USUAL_WORK, history.folds(1)[0]
        wanted = sum(self._work(each, each.passes[1], *map(len, first)) for each in entered)
        most = min(FOLDS_IF_BRIEF if is_brief else FOLDS, int(allowed / wanted))
        self.folds = history.folds(most)
        self._share = self._fair_share(allowed / len(self.folds), first)
        judging = max(each.decision_work for each in entered) + self.solve
        count = max(int(self._share / judging), FEWEST_SAMPLES)
        self.folds = [fold._replace(held_out=fold.held_out[-count:]) for fold in self.folds]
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
        learning = passes * sizes[0] * candidate.sample_work
        return passes, min(1.0, max(self._share / learning, FEWEST_SAMPLES / sizes[0]))

    def run(self) -> Arrays:
        """The members that decide, forecast and stand in on the validation split, and a report."""
        regrets: dict[str, Tensor] = {}
        refusals: dict[str, str] = {}
        for name, candidate in self.candidates.items():
            try:
                self.outcomes[name] = self._fit_all([(candidate, fold, 0) for fold in self.folds])
            except InputError as error:
                if isinstance(error, SampleError) or len(refusals) + 1 == len(self.candidates):
                    raise
                refusals[name] = str(error)
                self.show(f"{name}: left out, since {error}")
                continue
            regrets[name] = self._regret({name: 1.0})
            self.show(f"{name}: held-out regret {regrets[name].mean():.5g}")
        regrets = dict(sorted(regrets.items(), key=lambda item: _standing(item[1])))
        # A hedged plan is made for no forecast that could be averaged.
        winners = _shares(regrets, 1 if self.views.task.predicts_constraint else MOST_AVERAGED)
        forecasting = [name for name in regrets if self.candidates[name].forecasts]
        forecaster = min(forecasting, key=self._squared_error)
        forecasters = winners if set(winners) <= set(forecasting) else {forecaster: 1.0}
        final = self._final_members([*(winners | forecasters)])
        unseen = {name: [self.outcomes[name][0].stored] for name in winners}
        roles = {
            "deciding": _shared_out(winners, final),
            "forecasting": _shared_out(forecasters, final),
            "validating": _shared_out(winners, unseen),
        }
        together = regrets[next(iter(winners))] if len(winners) == 1 else self._regret(winners)
        report = {
            "regrets": {name: regret.mean().item() for name, regret in regrets.items()},
            "winners": winners,
            "regret": together.mean().item(),
            "forecasters": forecasters,
            "folds": len(self.folds),
            "samples": len(self.held_out),
            "left_out": refusals,
        }
        return as_arrays(roles, report)

    def _joined(self, name: str, column: str) -> Tensor:
        return torch.cat([getattr(outcome, column) for outcome in self.outcomes[name]])

    def _true(self) -> Tensor:
        return self.views.task.combine(self.held_out.labels_of(torch.arange(len(self.held_out))))

    def _squared_error(self, name: str) -> float:
        errors = self._joined(name, "predicted") - self._true()
        real = self.views.task.value_mask(self.held_out.known.get("mask"))
        return (errors if real is None else errors[real]).square().mean().item()

    def _regret(self, shares: dict[str, float]) -> Tensor:
        """On each held-out sample, of those candidates' average."""
        task, samples = self.views.task, self.held_out
        if task.predicts_constraint:
            return self._joined(next(iter(shares)), "regret")
        mean: Any = sum(share * self._joined(name, "predicted") for name, share in shares.items())
        decisions = self.oracle.decide(task.named(mean), samples.known)
        truth: Any = self._true(), samples.solutions, samples.known
        return score_decisions(task, self.oracle, decisions, mean, *truth)["regret"]

    def _final_members(self, names: list[str]) -> dict[str, list[Stored]]:
        """The folds' own models where most of them saw each sample, or else one refit on all."""
        is_crossed = not self.history.ordered and len(self.folds) > 2
        kept = {
            name: [outcome.stored for outcome in self.outcomes[name]]
            for name in names
            if is_crossed and self.candidates[name].passes[1] > 1
            if not self.views.task.predicts_constraint
        }
        everyone = Fold(torch.arange(len(self.history)), torch.arange(0))
        jobs = [
            (self.candidates[name], everyone, math.ceil(np.mean([o.passes for o in outcomes])))
            for name, outcomes in self.outcomes.items()
            if name in names and name not in kept
        ]
        refits = zip(jobs, self._fit_all(jobs), strict=True)
        return kept | {job[0].name: [outcome.stored] for job, outcome in refits}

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
        return train(candidate, data, passes, stop_after, self.settings)


def _standing(regret: Tensor) -> tuple[int, float]:
    """The plans beyond repair, then the others' regret."""
    return int(regret.isinf().sum()), regret[regret.isfinite()].sum().item()


def _shares(regrets: dict[str, Tensor], most: int) -> dict[str, float]:
    """The leaders' weights, which fall with each one's distance behind, in standard errors.

    The first was picked partly by luck, and an average varies less than its members do.
    """
    (leader, least), *others = regrets.items()
    weights = {leader: 1.0}
    for name, regret in others[: most - 1]:
        excess = regret - least
        variance = excess.var(correction=0).item() / len(excess)
        squared = excess.mean().item() ** 2
        weight = math.exp(-squared / variance / 4) if variance else float(not squared)
        if weight >= LEAST_WEIGHT:
            weights[name] = weight
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _shared_out(
    shares: dict[str, float], members: dict[str, list[Stored]]
) -> list[tuple[Stored, float]]:
    return [(each, shares[n] / len(members[n])) for n in shares for each in members[n]]
