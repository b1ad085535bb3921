"""Deciding for a spread of outcomes, rather than for one forecast."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, require_positive
from pno_lightning.evaluation.trials import Trials
from pno_lightning.methods.regressor import Regressor
from pno_lightning.predictors.regressors import Arrays
from pno_lightning.problems import Plan
from pno_lightning.problems.abilities import corrects_from_prediction

FOLDS = 5
MAX_NUMBERS = 2**22  # in one sample's candidates
AT_ONCE = 2**21  # items whose plans are held in memory together


class Hedged(Regressor):
    """Forecasts like `Regressor`, then picks the plan that does best over the forecast's errors.

    This is sample average approximation on residuals, as in Kannan, Bayraksan and Luedtke,
    "Data-Driven Sample Average Approximation with Covariate Information" (2022). Choose it for
    predicted constraints, where a plan for the mean is often infeasible. Tune `kind` first; more
    `scenarios` and `candidates` cost time when deciding.

    A scenario adds the errors that cross-validation made on one whole training sample, so items
    err together as they did there. The candidates are the optimal plans for the forecast, and for
    scenarios that are stretched and scaled. Its prediction is the winner's parameter.

    Args:
        scenarios: The most scenarios to judge each plan on.
        candidates: The plans to choose from.
        relative: Fit and perturb on a logarithmic scale, where errors grow with the value.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(Hedged(scenarios=20), data)
    """

    def __init__(
        self, scenarios: int = 200, candidates: int = 100, relative: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(scenarios=scenarios, candidates=candidates)
        self.scenarios, self.candidates, self.relative = scenarios, candidates, relative

    def fit_all(self, labels: np.ndarray, real: np.ndarray) -> Arrays:
        if len(labels) < FOLDS:
            raise InputError(
                f"Hedged needs {FOLDS} training samples or more, to measure its errors."
            )
        if self.candidates * labels.shape[1] > MAX_NUMBERS:
            raise InputError(
                f"{self.candidates:,} candidates of {labels.shape[1]:,} values are over the limit "
                f"of {MAX_NUMBERS:,} numbers. Lower candidates."
            )
        unit = np.array(np.abs(labels[real]).mean() / 4 or 1.0)
        targets = np.arcsinh(labels / unit) if self.relative else labels  # also for zero and below
        errors = np.empty_like(targets)
        for held_out in np.array_split(np.arange(len(labels)), FOLDS):
            others = real.copy()
            others[held_out] = False
            fitted = self.fit_arrays(targets, others)
            for index, features in self.features_in_parts(self.data.samples("train"), held_out):
                errors[index] = targets[index] - self.forecast(fitted, features)
        generator = self._seeds
        # A padded item takes the error of some real one.
        errors = np.where(real, errors, generator.choice(errors[real], errors.shape))
        return self.fit_arrays(targets, real) | self._draws(errors, generator) | {"unit": unit}

    def _draws(self, errors: np.ndarray, generator: np.random.Generator) -> Arrays:
        """Drawn once, so that a sample's plan depends on nothing but its own features."""
        count = self.candidates
        stretched = generator.choice(errors, count) * generator.uniform(0, 1.5, (count, 1))
        stretched += generator.normal(0, errors.std(), stretched.shape) * generator.uniform(
            0, 1, (count, 1)
        )
        # Most stay near the forecast; a few are far too bold, for corrections that are cheap.
        scales = np.exp(np.where(np.arange(count) % 4 == 3, 3.0, generator.normal(0, 0.2, count)))
        if self.task.problem.recourse is not None:  # the best plan is then often for a quantile
            levels = np.linspace(0, 1, count // 2 + 2)[1:-1]
            stretched[count - len(levels) :] = np.quantile(errors, levels, axis=0)
            scales[count - len(levels) :] = 1
        stretched[0], scales[0] = 0, 1
        return {
            "errors": generator.permutation(errors)[: self.scenarios],
            "stretched": stretched,
            "scales": scales,
        }

    def _around(self, forecast: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """`[B, errors, n]` on the parameter's own scale. A wider sample takes the errors again."""
        values = forecast[:, None] + errors[:, np.arange(forecast.shape[1]) % errors.shape[1]]
        return np.sinh(values) * self.fitted["unit"] if self.relative else values

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """The forecast, as the mean of the scenarios."""
        forecast = super().forward(features, mask)
        if not self.fitted:
            return forecast
        return torch.from_numpy(self._around(forecast.numpy(), self.fitted["errors"]).mean(axis=1))

    def plan_for(self, features: Tensor, known: dict[str, Any]) -> Tensor:
        # An objective is linear in its parameters, so it needs only their mean.
        if not self.fitted or not self.task.predicts_constraint:
            return super().plan_for(features, known)
        forecast = super().forward(features).numpy()
        trials = Trials(self.oracle, self.task.named(forecast), known)
        work = forecast.size * self.candidates * len(self.fitted["errors"])
        parts = np.array_split(
            np.arange(len(forecast)), min(math.ceil(work / AT_ONCE), len(forecast))
        )
        return torch.from_numpy(
            np.concatenate([self._choose(trials, part, forecast[part]) for part in parts])
        )

    def _choose(self, trials: Trials, samples: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        options = self._around(forecast, self.fitted["stretched"]) * self.fitted["scales"][:, None]
        scenarios = self._around(forecast, self.fitted["errors"])
        options[:, 0] = scenarios.mean(axis=1)
        owner = np.arange(len(samples)).repeat(options.shape[1])
        plans = trials.plan(samples[owner], self.task.named(options.reshape(len(owner), -1)))
        distinct = np.arange(len(owner))
        if not corrects_from_prediction(plans.problem):
            recourse = plans.problem.recourse
            chosen = plans.decisions if recourse is None else plans.decisions[:, ~recourse]
            distinct = np.unique(np.column_stack([owner, chosen]), axis=0, return_index=True)[1]
        totals, possible = np.zeros(len(owner)), np.full(len(owner), -1)
        count = scenarios.shape[1]
        parts = min(math.ceil(len(distinct) * scenarios[0].size / AT_ONCE), len(distinct))
        for some in np.array_split(distinct, parts):
            tried = plans.select(some.repeat(count))
            happening = self.task.named(scenarios[owner[some]].reshape(len(some) * count, -1))
            true = tried.true | {
                name: values.reshape(tried.true[name].shape)
                for name, values in self.oracle.clipped(happening).items()
            }
            plan = Plan(tried.problem, tried.decisions, tried.predicted, true)
            achieved = trials.achieved(samples[owner[some]].repeat(count), plan)
            achieved = achieved.reshape(len(some), count)
            possible[some] = np.isfinite(achieved).sum(axis=1)
            totals[some] = np.where(np.isfinite(achieved), achieved, 0).mean(axis=1)
        # Of the plans that can be repaired in the most scenarios, the best.
        means, counts = (each.reshape(len(samples), -1) for each in (totals, possible))
        means[counts < counts.max(axis=1, keepdims=True)] = -np.inf
        return options[np.arange(len(samples)), means.argmax(axis=1)]
