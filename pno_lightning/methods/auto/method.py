"""The method to use when you don't want to choose one."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.data.batches import on_cpu
from pno_lightning.data.samples import Columns, naming_samples
from pno_lightning.errors import InputError, require_positive
from pno_lightning.methods.auto.folds import History
from pno_lightning.methods.auto.members import Team, as_arrays, section
from pno_lightning.methods.auto.race import Race
from pno_lightning.methods.auto.views import View, Views, view_statistics
from pno_lightning.methods.base import Method
from pno_lightning.methods.direct import DirectMethod
from pno_lightning.predictors import Task


class Auto(DirectMethod):
    """Races linear models, networks and trees, and decides with the best of them.

    Each kind is trained on squared error and on decisions, or for predicted constraints on
    scenarios. They are ranked by regret on held-out samples, with cross-validation where those are
    scarce, and the leaders are averaged. The winners then learn from the validation split too, so
    that split is scored by their copies that never trained on it.

    Its prediction is always a forecast of the values. The decisions may be made on other scores.

    Args:
        budget: The work to spend, as a multiple of the usual. It is counted from the task's sizes,
            so a seed gives the same result on a fast machine and a slow one.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(Auto(), data)
        >>> method.report["winners"][0] in method.report["regrets"]
        True
    """

    steps_per_epoch = 1

    def __init__(self, budget: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(budget=budget)
        self.budget = budget
        self._team: Team | None = None

    def build(self, task: Task) -> None:
        """Any pairing will do, since networks take them all."""

    def fit_step(self, step: int) -> None:
        if not (self.current_epoch and self.fitted):  # a resumed run is complete already
            seed = self.ranks.gather(int(torch.randint(2**31, ())))[0]
            history = History(self.data)
            views = Views(self.task, view_statistics(self.task, history.splits[0]))
            settings = {name: getattr(self, name) for name in ("backend", "threads", "time_limit")}
            with self.full_precision():
                race = Race(
                    history, views, self.oracle, self.budget, seed, settings, self.ranks, self._show
                )
                result = as_arrays(race.run())
            self.fitted = result | {f"views/{k}": v for k, v in views.statistics.items()}
            self._show(self.verdict())
        self.trainer.should_stop = True

    def _show(self, line: str) -> None:
        bar = self.trainer.progress_bar_callback
        if bar is not None and self.trainer.is_global_zero:
            bar.print(line)

    @property
    def team(self) -> Team:
        if not self.fitted:
            raise InputError("this Auto has not been fitted.")
        if self._team is None or self._team.arrays is not self.fitted:
            self._team = Team(self.fitted, Views(self.task, section(self.fitted, "views")))
        return self._team

    @property
    def report(self) -> dict[str, Any]:
        """Each candidate's held-out `regrets`, best first, the `winners`, and their `regret`."""
        return self.team.report

    def verdict(self) -> str:
        """What won, in a sentence."""
        report = self.report
        *others, last = report["winners"]
        winner = f"the average of {', '.join(others)} and {last}" if others else last
        return (
            f"Auto chose {winner}, with a regret of {report['regret']:.5g} on "
            f"{report['samples']:,} held-out samples in {report['folds']} fold(s)."
        )

    def _members(self, role: str) -> list[tuple[Method, View, float]]:
        members = self.team.roles[role]
        if self.task.predicts_constraint:  # they plan for themselves, on today's problem
            for member, _, _ in members:
                member.task.problem, member.oracle = self.task.problem, self.oracle
        return members

    def _average(self, role: str, features: Tensor, mask: Tensor | None) -> Tensor:
        if not self.fitted:
            ones = self.unfitted_prediction(self.rows(features))
            is_paired = self.task.pairing in ("product", "concatenate")
            return ones[:, :1].repeat(1, *self.task.sizes()) if is_paired else ones
        members, mask = self._members(role), None if mask is None else torch.as_tensor(mask).cpu()
        seen = {view: self.team.views.of(view, features, mask) for view in {m[1] for m in members}}
        parts = [share * member(seen[view], mask).double() for member, view, share in members]
        return torch.stack(parts).sum(dim=0)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """The forecast."""
        return self._average("forecasting", features, mask)

    def plan_for(self, features: Tensor, known: dict[str, Any], role: str = "deciding") -> Tensor:
        if not (self.fitted and self.task.predicts_constraint):
            return self._average(role, features, known.get("mask"))
        members = self._members(role)
        plans = [
            share * member.plan_for(self.team.views.of(view, features, known.get("mask")), known)
            for member, view, share in members
        ]
        return torch.stack(plans).double().sum(dim=0)

    def _predict_and_decide(self, batch: Batch, split: str) -> tuple[Tensor, Tensor]:
        batch, role = on_cpu(batch), "validating" if split == "val" else "deciding"
        with naming_samples(batch.index, split):
            prediction = self.plan_for(batch.features, batch.known, role)
            return prediction, self.oracle.decide(self.task.named(prediction), batch.known)

    def decided(self, batch: Batch, split: str = "predict") -> Columns:
        forecast = self(batch.features, batch.known.get("mask"))
        return super().decided(batch, split) | {"prediction": forecast[batch.weight.cpu() > 0]}
