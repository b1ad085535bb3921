"""Deciding for a spread of outcomes, rather than for one forecast."""

import math
from functools import cache
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.errors import InputError, NotApplicableError, require_choice, require_positive
from pno_lightning.evaluation.candidates import AT_ONCE, best_candidates, tail_mean
from pno_lightning.evaluation.realized import has_gradient
from pno_lightning.evaluation.scenario_program import hedged_decisions
from pno_lightning.evaluation.trials import Trials
from pno_lightning.methods.regressor import Regressor
from pno_lightning.oracles.sensitivity import Slopes
from pno_lightning.predictors.outcomes import MAX_OUTCOMES, fit_outcomes, like_outcomes
from pno_lightning.predictors.regressors import Arrays
from pno_lightning.problems import Plan

Source = Literal["auto", "errors", "spread", "forest", "neighbours", "mixed"]
SOURCES: tuple[Source, ...] = get_args(Source)[1:]  # a checkpoint stores a place in this

FOLDS = 5
MAX_NUMBERS = 2**22  # in one sample's candidates or scenarios
MAX_TO_CHOOSE_ON = 150  # samples
LEAST_SPREAD = 0.3  # of the mean one, so that no sample is taken for certain


class Hedged(Regressor):
    """Forecasts like `Regressor`, then makes the plan that does best over many scenarios.

    This is sample average approximation with covariates, as in Kannan, Bayraksan and Luedtke (2022)
    and Bertsimas and Kallus (2020). Choose it for predicted constraints, where a plan for the mean
    is often infeasible or dear. Tune `kind` first; more `scenarios` cost time when deciding.

    For a model with recourse it solves the scenario programme itself, and its prediction is the
    scenarios' mean. Under a correction it picks among the optimal plans for stretched and scaled
    forecasts, and its prediction is the winner's parameter.

    Args:
        scenarios: The most scenarios to judge each plan on.
        candidates: The plans to choose from, under a correction.
        relative: Fit and perturb on a logarithmic scale, where errors grow with the value. By
            default validation chooses for a scenario programme, and elsewhere it does.
        source: `errors` adds what cross-validation got wrong on one whole training sample, so items
            err together as they did there. `spread` scales those errors by their predicted size.
            `forest` and `neighbours` take the outcomes of like samples, and `mixed` is half
            `errors` and half `forest`. With `auto`, validation chooses for a scenario programme,
            and `errors` serves elsewhere.
        cvar: Optimise the mean of the scenarios beyond this quantile: 0.9 is the worst tenth.

    Example:
        >>> import pno_lightning as pno
        >>> data = pno.SyntheticRoster(train_samples=32, val_samples=8, days=1)
        >>> pno.fit(Hedged(scenarios=20, source="forest"), data).chosen_source
        'forest'
    """

    def __init__(
        self,
        scenarios: int = 200,
        candidates: int = 100,
        relative: bool | None = None,
        source: Source = "auto",
        cvar: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_positive(scenarios=scenarios, candidates=candidates)
        require_choice("source", source, get_args(Source))
        if not 0 <= cvar < 1:
            raise InputError(f"cvar must be at least 0 and below 1, such as 0.9, not {cvar}.")
        self.scenarios, self.candidates, self.relative = scenarios, candidates, relative
        self.source, self.cvar = source, cvar
        self._slopes: tuple[object, Slopes] | None = None

    @property
    def chosen_source(self) -> Source:
        """Where the fitted method's scenarios come from."""
        return SOURCES[int(self.fitted.get("source", 0))]

    def fit_all(self, labels: np.ndarray, real: np.ndarray) -> Arrays:
        if len(labels) < FOLDS:
            raise InputError(
                f"Hedged needs {FOLDS} training samples or more, to measure its errors."
            )
        for name, count in {"candidates": self.candidates, "scenarios": self.scenarios}.items():
            is_used = name == "candidates" or self.source in ("auto", "forest", "mixed")
            if is_used and count * labels.shape[1] > MAX_NUMBERS:
                raise InputError(
                    f"{count:,} {name} of {labels.shape[1]:,} values are over the limit of "
                    f"{MAX_NUMBERS:,} numbers. Lower {name}."
                )
        if self.source in SOURCES[2:] and not real.all():
            raise NotApplicableError(
                f"the source {self.source!r} needs every item in every sample. Use 'errors'."
            )
        ways = self._ways(is_whole=bool(real.all()))
        if len(ways) > 1 and "val" in self.data.splits:
            fits, val = self._fit_each(labels, real, ways), self.data.samples("val")
            return min(fits, key=lambda fitted: self._badness(fitted, val, np.arange(len(val))))
        chosen, seen = 0, len(labels) - len(labels) // FOLDS
        if len(ways) > 1 and seen >= 2 * FOLDS:  # the latest samples stand in for validation data
            fits = self._fit_each(labels, real & (np.arange(len(real)) < seen)[:, None], ways)
            train, latest = self.data.samples("train"), np.arange(seen, len(labels))
            chosen = min(range(len(fits)), key=lambda at: self._badness(fits[at], train, latest))
        return self._fit_each(labels, real, ways[chosen : chosen + 1])[0]

    def _ways(self, is_whole: bool) -> list[tuple[Source, bool]]:
        """The pairs of a source and `relative` that validation is to choose from."""
        if not self._solves_programme:
            return [
                ("errors" if self.source == "auto" else self.source, self.relative is not False)
            ]
        sources = [self.source] if self.source != "auto" else SOURCES if is_whole else SOURCES[:2]
        scales = [False, True] if self.relative is None else [self.relative]
        return [
            (source, relative)
            for relative in scales
            for source in sources
            if relative == scales[0] or source == "errors" or source == self.source == "spread"
        ]

    def _fit_each(
        self, labels: np.ndarray, real: np.ndarray, ways: list[tuple[Source, bool]]
    ) -> list[Arrays]:
        used, unit = np.flatnonzero(real.any(axis=1)), np.abs(labels[real]).mean() / 4 or 1.0

        @cache
        def forecast(relative: bool) -> tuple[Arrays, np.ndarray]:
            targets = np.arcsinh(labels / unit) if relative else labels  # also for zero and below
            errors = targets - self._out_of_fold(targets, real)
            # A padded item takes the error of some real one.
            errors = np.where(real, errors, self._seeds.choice(errors[real], errors.shape))
            fitted = self.fit_arrays(targets, real) | self._draws(errors[used], self._seeds)
            return fitted | {"unit": np.array(unit), "relative": np.array(relative)}, errors

        @cache
        def past(by_forest: bool) -> Arrays:
            latest, seed = used[-MAX_OUTCOMES:], int(self._seeds.integers(2**31))
            rows = self.rows(self.data.samples("train").features_of(torch.from_numpy(latest)))
            rows = rows.reshape(len(rows), -1)
            return _under("past", fit_outcomes(rows, labels[latest], by_forest, seed))

        fits = []
        for source, relative in ways:
            fitted, errors = forecast(relative)
            if source == "spread":
                fitted = fitted | self._fit_spread(errors, real, used)
            elif source != "errors":
                fitted = fitted | past(source != "neighbours")
            fits.append(fitted | {"source": np.array(SOURCES.index(source))})
        return fits

    def _out_of_fold(self, targets: np.ndarray, real: np.ndarray) -> np.ndarray:
        forecasts = targets.copy()
        for held_out in np.array_split(np.flatnonzero(real.any(axis=1)), FOLDS):
            others = real.copy()
            others[held_out] = False
            fitted = self.fit_arrays(targets, others)
            for index, features in self.features_in_parts(self.data.samples("train"), held_out):
                forecasts[index] = self.forecast(fitted, features)
        return forecasts

    def _fit_spread(self, errors: np.ndarray, real: np.ndarray, used: np.ndarray) -> Arrays:
        """A second regressor for the errors' size, and the errors in that unit."""
        sizes = np.abs(errors)
        usual = sizes[used].mean(axis=0)
        if self.task.layout.has_items:  # a later sample may have other items
            usual = np.full(1, sizes[real].mean()) if len(self.task.parts) == 1 else usual
        least = LEAST_SPREAD * np.where(usual > 0, usual, 1e-300)
        standard = (errors / np.maximum(self._out_of_fold(sizes, real), least))[used]
        drawn = {"errors": self._seeds.permutation(standard)[: self.scenarios], "least": least}
        return drawn | _under("spread", self.fit_arrays(sizes, real))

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

    def _badness(self, fitted: Arrays, samples: Samples, index: np.ndarray) -> tuple[int, float]:
        """How many of those samples' plans are beyond repair, and what the others cost."""
        chosen = torch.from_numpy(index[:: math.ceil(len(index) / MAX_TO_CHOOSE_ON)])
        known, true = samples.known_of(chosen), samples.labels_of(chosen).double().numpy()
        prediction, decisions = self._solved(fitted, self.rows(samples.features_of(chosen)), known)
        trials, everyone = Trials(self.oracle, self.task.named(true), known), np.arange(len(true))
        plan = Plan(
            trials.problem, decisions, trials.true | self.task.named(prediction), trials.true
        )
        objective = trials.problem.objective_function
        worth = objective.sign * objective.reported(trials.true, trials.achieved(everyone, plan))
        finite = worth[np.isfinite(worth)]
        return len(worth) - len(finite), -float(tail_mean(finite, 1 - self.cvar)) if len(
            finite
        ) else 0

    def _around(self, fitted: Arrays, rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """`[B, errors, n]` on the parameter's own scale. A wider sample takes the errors again."""
        forecast = self.forecast(fitted, rows)
        values = forecast[:, None] + errors[..., np.arange(forecast.shape[1]) % errors.shape[-1]]
        return np.sinh(values) * fitted["unit"] if fitted.get("relative", self.relative) else values

    def _scenarios(self, fitted: Arrays, rows: np.ndarray) -> np.ndarray:
        """`[B, scenarios, n]`, equally likely."""
        source, errors = SOURCES[int(fitted.get("source", 0))], fitted["errors"]
        if source == "spread":
            sizes = np.maximum(self.forecast(_within("spread", fitted), rows), fitted["least"])
            errors = sizes[:, None] * errors[:, np.arange(sizes.shape[1]) % errors.shape[1]]
        if not (past := _within("past", fitted)):
            return self._around(fitted, rows, errors)
        if rows[0].size != len(past["mean"]):
            raise InputError("past outcomes are no scenarios for samples of another size.")
        errors = errors[: self.scenarios // 2 if source == "mixed" else 0]
        outcomes = like_outcomes(past, rows.reshape(len(rows), -1), self.scenarios - len(errors))
        return np.concatenate([self._around(fitted, rows, errors), outcomes], axis=1)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """The forecast, as the mean of the scenarios."""
        if not self.fitted:
            return super().forward(features, mask)
        return torch.from_numpy(self._scenarios(self.fitted, self.rows(features)).mean(axis=1))

    def plan_for(self, features: Tensor, known: dict[str, Any]) -> Tensor:
        """The candidate whose plan does best over the scenarios."""
        # An objective is linear in its parameters, so one plan's mean needs only theirs.
        if not self.fitted or not (self.task.predicts_constraint or self.cvar):
            return super().plan_for(features, known)
        rows, fitted, winners = self.rows(features), self.fitted, []
        scenarios = self._scenarios(fitted, rows)
        trials = Trials(self.oracle, self._mean(scenarios), known)
        parts = math.ceil(scenarios.size * self.candidates / AT_ONCE)
        for some in np.array_split(np.arange(len(rows)), min(parts, len(rows))):
            options = (
                self._around(fitted, rows[some], fitted["stretched"]) * fitted["scales"][:, None]
            )
            options[:, 0] = scenarios[some].mean(axis=1)
            named = self._by_parameter(options), self._by_parameter(scenarios[some])
            best = best_candidates(trials, some, *named, 1 - self.cvar)
            winners.append(options[np.arange(len(some)), best])
        return torch.from_numpy(np.concatenate(winners))

    def predict_and_decide(self, features: Tensor, known: dict[str, Any]) -> tuple[Tensor, Tensor]:
        if not self.fitted or not self._solves_programme:
            return super().predict_and_decide(features, known)
        prediction, decisions = self._solved(self.fitted, self.rows(features), known)
        return torch.from_numpy(prediction), torch.from_numpy(decisions)

    @property
    def _solves_programme(self) -> bool:
        problem, constrains = self.task.problem, self.task.predicts_constraint
        if not has_gradient(problem) or (constrains and getattr(problem, "correction", None)):
            return False
        return problem.recourse is not None or self.cvar > 0

    def _solved(
        self, fitted: Arrays, rows: np.ndarray, known: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scenarios' mean, and the decisions of their programme."""
        scenarios = self._scenarios(fitted, rows)
        trials = Trials(self.oracle, mean := self._mean(scenarios), known)
        if self._slopes is None or self._slopes[0] is not trials.problem:
            self._slopes = trials.problem, Slopes(self.oracle, list(mean), trials.true)
        inside = self.oracle.clipped(self._by_parameter(scenarios))
        decisions = hedged_decisions(trials, self._slopes[1], inside, 1 - self.cvar)
        return np.hstack(list(mean.values())), decisions

    def _mean(self, scenarios: np.ndarray) -> dict[str, np.ndarray]:
        return self.oracle.clipped(self.task.named(scenarios.mean(axis=1)))

    def _by_parameter(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[..., part] for name, part in self.task.parts.items()}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _within(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {name.removeprefix(start): v for name, v in arrays.items() if name.startswith(start)}
