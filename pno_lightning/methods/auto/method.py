"""The method to use when you don't want to choose one."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.data.samples import Columns, naming_samples
from pno_lightning.errors import InputError, require_positive
from pno_lightning.methods.auto.folds import History
from pno_lightning.methods.auto.members import Team, section
from pno_lightning.methods.auto.race import Race
from pno_lightning.methods.auto.views import Views, view_statistics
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
        >>> round(sum(method.report["winners"].values()), 6)
        1.0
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
                result = race.run()
            self.fitted = result | {f"views/{k}": v for k, v in views.statistics.items()}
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

    def notes(self) -> list[str]:
        return [self.verdict()] if self.fitted else []

    def verdict(self) -> str:
        """What won, in a sentence."""
        report = self.report
        shares = ", ".join(f"{name} ({share:.0%})" for name, share in report["winners"].items())
        return (
            f"Auto chose {shares}, with a regret of {report['regret']:.5g} on "
            f"{report['samples']:,} held-out samples in {report['folds']} fold(s)."
        )

    def _average(self, role: str, features: Tensor, mask: Tensor | None) -> Tensor:
        if self.fitted:
            return self.team.averages([role], features, mask)[0]
        ones = self.unfitted_prediction(self.rows(features))
        is_paired = self.task.pairing in ("product", "concatenate")
        return ones[:, :1].repeat(1, *self.task.sizes()) if is_paired else ones

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """The forecast."""
        return self._average("forecasting", features, mask)

    def plan_for(self, features: Tensor, known: dict[str, Any]) -> Tensor:
        """What the decision is made on, where that is one value of the parameter."""
        return self._average("deciding", features, known.get("mask"))

    def predict_and_decide(
        self, features: Tensor, known: dict[str, Any], role: str = "deciding"
    ) -> tuple[Tensor, Tensor]:
        known = _on_cpu(known)
        if not (self.fitted and self.task.predicts_constraint):
            prediction = self._average(role, features, known.get("mask"))
            return prediction, self.oracle.decide(self.task.named(prediction), known)
        ((number, _),) = self.team.roles[role]
        planner, view, _ = self.team.members[number]
        planner.task.problem, planner.oracle = self.task.problem, self.oracle  # they may be new
        seen = self.team.views.of(view, features, known.get("mask"))
        prediction, decisions = planner.predict_and_decide(seen, known)
        return prediction.double(), decisions

    def _predict_and_decide(self, batch: Batch, split: str) -> tuple[Tensor, Tensor]:
        with naming_samples(batch.index, split):
            return self.predict_and_decide(batch.features, batch.known, _role_for(split))

    def decided(self, batch: Batch, split: str = "predict") -> Columns:
        known = _on_cpu(batch.known)
        if self.task.predicts_constraint:
            forecast = self(batch.features, known.get("mask"))
            decision = self._predict_and_decide(batch, split)[1]
        else:
            roles = ["forecasting", _role_for(split)]
            forecast, scores = self.team.averages(roles, batch.features, known.get("mask"))
            with naming_samples(batch.index, split):
                decision = self.oracle.decide(self.task.named(scores), known)
        columns = {"index": batch.index, "prediction": forecast, "decision": decision}
        real = batch.weight.cpu() > 0
        return {name: column[real] for name, column in columns.items()}


def _role_for(split: str) -> str:
    return "validating" if split == "val" else "deciding"


def _on_cpu(known: dict[str, Any]) -> dict[str, Any]:
    return {name: v.cpu() if isinstance(v, Tensor) else v for name, v in known.items()}
