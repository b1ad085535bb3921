"""Who enters the race, and the work that each is reckoned to take.

Work is counted from the task's sizes alone, never from a clock. A unit is about what a simple
problem's solver spends on one variable.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pno_lightning.data import Samples
from pno_lightning.methods.auto.views import View, Views, is_tabular
from pno_lightning.methods.base import Method
from pno_lightning.methods.boosted import Boosted
from pno_lightning.methods.hedged import Hedged
from pno_lightning.methods.recourse_gradient import RecourseGradient
from pno_lightning.methods.regressor import Regressor
from pno_lightning.methods.spo_plus import SPOPlus
from pno_lightning.methods.two_stage import TwoStage
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import MLP, Recipe, Task
from pno_lightning.problems.base import defines

RIDGE = Recipe("sklearn.linear_model.RidgeCV", {"alphas": np.logspace(-2, 4, 13).tolist()})
BATCH = 32  # samples
STEP, TREE = 1500, 70  # the work of a network's step, and of a tree, whatever their size
SMALL_TREES = {"extra_trees": True, "num_leaves": 7, "feature_fraction": 0.7}
LARGE_TREES = {"extra_trees": True, "num_leaves": 31, "feature_fraction": 0.5}
HIDDEN, DROPOUT = 64, 0.3
FULLEST: View = "shape and indicators"
SOLVES_A_STEP = {TwoStage: 0, SPOPlus: 1, RecourseGradient: 10}  # for each sample


@dataclass(frozen=True)
class Candidate:
    """A method that may be trained for more or fewer passes over the samples.

    Args:
        make: Takes the number of passes, and the oracle's settings by keyword.
        passes: The fewest that are worth running, and the most.
        sample_work: That of one pass, for each sample.
        pass_work: That of one pass, whatever the samples.
        decision_work: That of deciding one sample, beyond a single solve.
        forecasts: Whether it predicts the values' mean. Otherwise its predictions are scores.
        logarithmic: Whether it learns on a log scale, where spikes weigh less and factors add up.
        stops_early: Whether held-out regret picks its pass. That regret is noisy, so a model that
            is slow to overfit does better by running them all.
    """

    name: str
    make: Callable[..., Method]
    view: View
    passes: tuple[int, int]
    sample_work: float
    pass_work: float = 0
    decision_work: float = 0
    forecasts: bool = False
    logarithmic: bool = False
    stops_early: bool = True


def _on_log_scale(candidate: Candidate) -> Candidate:
    name = f"{candidate.name} on a log scale"  # where regret means nothing
    return replace(candidate, name=name, logarithmic=True, stops_early=False)


def solve_work(task: Task, oracle: Oracle, samples: Samples) -> float:
    """Of one solve, by the kind of model."""
    first, problem = torch.arange(1), task.problem
    true = task.named(task.combine(samples.labels_of(first)))
    gains, constraints, *_ = oracle.reader.read({**true, **samples.known_of(first)})
    variables = gains.shape[1]
    growth = max(1, variables / 200)
    if defines(problem, "solve"):
        return variables * growth / 2
    model = constraints.formulation
    if model.integer.any() and not model.integer_vertices.all():
        return variables * growth * 10
    return variables * growth * (0.25 if model.is_linear else 2)


class Field:
    """The candidates for one task.

    Args:
        values: The number of labels in a sample.
        solve: The work of one solve.
    """

    def __init__(self, views: Views, values: int, solve: float) -> None:
        self.views, self.task, self.values, self.solve = views, views.task, values, solve
        self.rows = values if self.task.layout.has_items else 1

    def candidates(self, is_brief: bool) -> list[Candidate]:
        """The likeliest to win come first."""
        if not is_tabular(self.task):
            plain = self.network("network", "raw", [200], TwoStage)
            if self.task.predicts_constraint:
                return [plain]
            return [plain, self.network("network on SPO+", "raw", [200], SPOPlus)]
        field = self._for_constraints() if self.task.predicts_constraint else self._for_objective()
        return field[:4] if is_brief else field

    def _for_objective(self) -> list[Candidate]:
        small = SMALL_TREES | ({"max_bin": 63} if self.task.layout.has_items else {})
        field = [
            self.linear(),
            self.trees("small trees on SPO+", "spo_plus", small, "shape"),
            self.trees("small trees", "mse", small),
            self.network("linear on SPO+", FULLEST, [], SPOPlus),
            self.network("network", "indicators", [HIDDEN], TwoStage),
            self.network("network on SPO+", FULLEST, [HIDDEN], SPOPlus),
        ]
        if self.task.layout.has_items:  # else there is only a row for each sample
            field.append(self.trees("trees on SPO+", "spo_plus", LARGE_TREES, "indicators"))
            field.append(self.trees("trees", "mse", {}, "scaled"))
        if self.task.classes is None:
            field.insert(1, _on_log_scale(self.linear(FULLEST)))
            field.append(_on_log_scale(self.network("network", FULLEST, [HIDDEN], TwoStage)))
            field.append(_on_log_scale(self.trees("small trees", "mse", small, "shape")))
        return field

    def _for_constraints(self) -> list[Candidate]:
        forest = {"kind": "extra_trees", "options": {"min_samples_leaf": 5, "n_estimators": 30}}
        linear = {"estimator": RIDGE, "source": "errors"}
        field = [
            self.linear(),
            self.hedged("hedged linear on a log scale", **linear, relative=True),
            self.trees("small trees", "mse", SMALL_TREES),
            self.hedged("hedged linear", **linear, relative=False),
            self.hedged("hedged forest", **forest, source="errors"),
        ]
        if self.task.problem.recourse is None:
            return field
        return [
            *field,
            self.hedged("hedged blend", source="errors", relative=False),
            self.hedged("hedged linear with its spread", estimator=RIDGE, source="spread"),
            self.hedged("hedged on like samples", estimator=RIDGE, source="forest"),
            self.network("linear on realised cost", "indicators", [], RecourseGradient),
            self.network("network on realised cost", "indicators", [HIDDEN], RecourseGradient),
        ]

    def _width(self, view: View) -> int:
        return math.prod(self.views.task_for(view).feature_shape)

    def _is_steady(self, view: View) -> bool:
        """With a row for each item, small trees and networks with dropout are slow to overfit."""
        return self.task.layout.has_items and view in ("shape", FULLEST)

    def linear(self, view: View = "indicators") -> Candidate:
        def make(passes: int, **settings: Any) -> Method:
            return Regressor(estimator=RIDGE, **settings)

        work = self.rows * self._width(view) / 10
        return Candidate("linear", make, view, (1, 1), work, forecasts=True)

    def hedged(self, name: str, **own: Any) -> Candidate:
        def make(passes: int, **settings: Any) -> Method:
            return Hedged(**own, refit=False, **settings)  # the race refits its winner

        work = self.rows * self._width("scaled") * (0.6 if "estimator" in own else 6)
        deciding = 100 * (self.solve + 5 * self.values)
        return Candidate(name, make, "scaled", (1, 1), work, 0, deciding, forecasts=True)

    def trees(
        self, name: str, loss: Any, options: dict[str, Any], view: View = "context"
    ) -> Candidate:
        is_steady = self._is_steady(view)
        most, distance = (150, 8) if is_steady else (250, 12)

        def make(passes: int, **settings: Any) -> Method:
            rate = float(np.clip(distance / passes, 0.05, 0.2))
            patience = max(passes // 5, 5)
            return Boosted(
                loss, None, passes, rate, patience, 0, options, solve_every=1, **settings
            )

        outputs = self.values // self.rows
        growing = self.values * (0.1 + self._width(view) / 400)
        work = growing + self.solve * (loss != "mse")
        traits: Any = {"forecasts": loss == "mse", "stops_early": not is_steady}
        return Candidate(name, make, view, (30, most), work, TREE * outputs, **traits)

    def network(self, name: str, view: View, hidden: list[int], kind: Any) -> Candidate:
        rate = 0.001 if view == "raw" else 0.01 if hidden else 0.05
        rates = {"learning_rate": rate, "final_learning_rate": rate / 10, "weight_decay": 0.1}
        is_steady = self._is_steady(view)

        def make(passes: int, **settings: Any) -> Method:
            return kind(predictor=MLP(hidden, DROPOUT * is_steady), **rates, **settings)

        layers = self.rows * (self._width(view) + 20) * (sum(hidden) + 8) / 5000
        work = STEP / BATCH + layers + self.solve * SOLVES_A_STEP[kind]
        traits: Any = {"forecasts": kind is TwoStage, "stops_early": not is_steady}
        return Candidate(name, make, view, (5, 25 if is_steady else 30), work, 4 * STEP, **traits)
