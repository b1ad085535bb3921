"""Deciding for a spread of outcomes, rather than for one forecast."""

import math
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Batch, Samples
from pno_lightning.errors import InputError, NotApplicableError, require_choice, require_positive
from pno_lightning.evaluation.candidates import AT_ONCE, best_candidates
from pno_lightning.evaluation.realized import has_gradient
from pno_lightning.evaluation.scenario_program import hedged_decisions
from pno_lightning.evaluation.trials import Trials
from pno_lightning.methods.probabilistic import (
    SOURCES,
    Past,
    ProbabilisticRegressor,
    Source,
    Way,
    under,
    within,
)
from pno_lightning.oracles.sensitivity import Slopes
from pno_lightning.predictors.forecast_errors import FOLDS, recency, standard_error
from pno_lightning.predictors.regressors import Arrays, Kind
from pno_lightning.problems import Plan

MAX_NUMBERS = 2**22  # in one sample's candidates or scenarios
MAX_TO_CHOOSE_ON = 150  # samples
MAX_TO_REFIT = 2**22  # numbers among the features; with more, a few further samples add little
CLEAR_LEAD = 1.5  # standard errors


class Hedged(ProbabilisticRegressor):
    """Forecasts like `Regressor`, then makes the plan that does best over many scenarios.

    Choose it for predicted constraints, where a plan for the mean is often infeasible or dear. Tune
    `kind` first; more `scenarios` cost time when deciding. It follows Kannan, Bayraksan and
    Luedtke, "Data-Driven Sample Average Approximation with Covariate Information" (2022), and
    Bertsimas and Kallus, "From Predictive to Prescriptive Analytics" (2020).

    For a model with recourse it solves the scenario programme itself, and its prediction is the
    scenarios' mean. Under a correction it picks among the optimal plans for stretched and scaled
    forecasts, and its prediction is the winner's parameter.

    Args:
        scenarios: The most scenarios to judge each plan on.
        candidates: The plans to choose from, under a correction.
        relative: Fit and perturb on a logarithmic scale, where errors grow with the value. By
            default validation chooses for a scenario programme, and elsewhere it is on.
        source: `errors` adds what cross-validation got wrong on one whole training sample, so items
            err together as they did there. `spread` scales those errors by their predicted size.
            `forest` and `neighbours` take the outcomes of like samples, and `mixed` is half
            `errors` and half `forest`. With `auto`, validation chooses for a scenario programme,
            and `errors` serves elsewhere.
        cvar: Optimise the mean of the scenarios beyond this quantile: 0.9 is the worst tenth.
        kind: Any of `Regressor`'s. The default, `blend`, averages ridge regression and a small
            forest, and cross-validation sets their shares. `options` then go to the ridge.
        refit: After choosing, fit again on the training and validation samples together. The
            validation scores remain those of the first fit.
        uses_known: Revise the forecast by what the sample's known parameters say of its errors, as
            an item's value may of its weight.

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
        kind: Kind | Literal["blend"] | None = "blend",
        refit: bool = True,
        uses_known: bool = False,
        **kwargs: Any,
    ) -> None:
        if kind == "blend" and kwargs.get("estimator") is not None:
            kind = None
        super().__init__(kind, **kwargs)  # type: ignore[arg-type]
        require_positive(scenarios=scenarios, candidates=candidates)
        require_choice("source", source, get_args(Source))
        if uses_known and source in ("forest", "neighbours"):
            raise InputError(f"uses_known revises a forecast, and the source {source!r} has none.")
        if not 0 <= cvar < 1:
            raise InputError(f"cvar must be at least 0 and below 1, such as 0.9, not {cvar}.")
        self.scenarios, self.candidates, self.relative = scenarios, candidates, relative
        self.source, self.cvar, self.refit, self.uses_known = source, cvar, refit, uses_known
        self._slopes: tuple[object, Slopes] | None = None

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
        past = Past(self.data.samples("train"), labels, real, self._weights("train"))
        ways = self._ways(is_whole=bool(real.all()))
        if "val" not in self.data.splits:
            return self.fit_each(past, [self._choose_on_latest(past, ways)])[0]
        fits, val = self.fit_each(past, ways), self.data.samples("val")
        chosen = self._choose(fits, val, np.arange(len(val)))
        if not self.refit or (both := self._with_validation(past)) is None:
            return fits[chosen]
        if not both.real.all() and ways[chosen][0] in SOURCES[2:]:
            return fits[chosen]
        return self.fit_each(both, [ways[chosen]])[0] | under("validating", fits[chosen])

    def _weights(self, *splits: str) -> np.ndarray:
        """Those of the splits' errors, which are greater for later samples if time orders them."""
        orders, count = [], 0
        for split in splits:
            if (order := self.data.time_order(split)) is not None:
                orders.append(count + order.numpy())
            count += len(self.data.samples(split))
        return recency(np.concatenate(orders)) if len(orders) == len(splits) else np.ones(count)

    def _with_validation(self, past: Past) -> Past | None:
        """The training and validation samples together, unless they are many or of two shapes."""
        splits, first = (past.samples, self.data.samples("val")), torch.arange(1)
        shapes = [
            (each.features_of(first).shape, {k: v.shape[1:] for k, v in each.known.items()})
            for each in splits
        ]
        if shapes[0] != shapes[1] or sum(map(len, splits)) * shapes[0][0].numel() > MAX_TO_REFIT:
            return None
        features = torch.cat([each.features_of(torch.arange(len(each))) for each in splits])
        labels = torch.cat([each.labels_of(torch.arange(len(each))) for each in splits]).double()
        known = {name: torch.cat([each.known[name] for each in splits]) for name in splits[0].known}
        mask = self.task.label_mask(known.get("mask"))
        real = np.ones(labels.shape, bool) if mask is None else mask.numpy()
        weights = self._weights("train", "val")
        return Past(Samples(features, labels, known=known), labels.numpy(), real, weights)

    def _choose_on_latest(self, past: Past, ways: list[Way]) -> Way:
        """The last fifth of the samples stands in for validation data."""
        index = np.arange(len(past.labels))
        seen = len(index) - len(index) // FOLDS
        if len(ways) == 1 or seen < 2 * FOLDS:
            return ways[0]
        fits = self.fit_each(past._replace(real=past.real & (index < seen)[:, None]), ways)
        return ways[self._choose(fits, past.samples, index[seen:])]

    def _choose(self, fits: list[Arrays], samples: Samples, index: np.ndarray) -> int:
        """The fit with the fewest plans beyond repair, and then the best.

        The first stays unless another is clearly better: among several, one is ahead by luck.
        """
        if len(fits) == 1:
            return 0
        worths = np.array([self._worths(fitted, samples, index) for fitted in fits])
        repaired = np.isfinite(worths).sum(axis=1)
        places = np.flatnonzero(repaired == repaired.max())
        worths = worths[places][:, np.isfinite(worths[places]).all(axis=0)]
        if not worths.size:
            return int(places[0])
        if self.cvar:  # terms whose mean is that of the tail, after Rockafellar and Uryasev
            edge = np.quantile(worths, 1 - self.cvar, axis=1, keepdims=True, method="inverted_cdf")
            worths = edge + (worths - edge).clip(max=0) / (1 - self.cvar)
        gains = worths - worths[0]
        mean = gains.mean(axis=1)
        return int(places[np.where(mean > CLEAR_LEAD * standard_error(gains), mean, 0).argmax()])

    def _ways(self, is_whole: bool) -> list[Way]:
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

    def _worths(self, fitted: Arrays, samples: Samples, index: np.ndarray) -> np.ndarray:
        """What those samples' plans achieve; -inf where they are beyond repair."""
        chosen = torch.from_numpy(index[:: math.ceil(len(index) / MAX_TO_CHOOSE_ON)])
        known, true = samples.known_of(chosen), samples.labels_of(chosen).double().numpy()
        prediction, decisions = self._solved(fitted, self.rows(samples.features_of(chosen)), known)
        trials, everyone = Trials(self.oracle, self.task.named(true), known), np.arange(len(true))
        plan = Plan(
            trials.problem, decisions, trials.true | self.task.named(prediction), trials.true
        )
        objective = trials.problem.objective_function
        return objective.sign * objective.reported(trials.true, trials.achieved(everyone, plan))

    def _predict_and_decide(self, batch: Batch, split: str) -> tuple[Tensor, Tensor]:
        with self.lock:
            fitted = self.fitted
            try:
                if split == "val":  # scored by the fit that hasn't seen it
                    self.fitted = within("validating", fitted) or fitted
                return super()._predict_and_decide(batch, split)
            finally:
                self.fitted = fitted

    def plan_for(self, features: Tensor, known: dict[str, Any]) -> Tensor:
        """The candidate whose plan does best over the scenarios."""
        if not self.fitted:
            return super().plan_for(features, known)
        rows, fitted, winners = self.rows(features), self.fitted, []
        scenarios = self.scenarios_of(fitted, rows, known)
        # An objective is linear in its parameters, so one plan's mean needs only theirs.
        if not (self.task.predicts_constraint or self.cvar):
            return torch.from_numpy(scenarios.mean(axis=1))
        centre = self.centre(fitted, rows, known)
        trials = Trials(self.oracle, self._mean(scenarios), known)
        parts = math.ceil(scenarios.size * self.candidates / AT_ONCE)
        for some in np.array_split(np.arange(len(rows)), min(parts, len(rows))):
            options = (
                self.around(fitted, centre[some], fitted["stretched"]) * fitted["scales"][:, None]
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
        scenarios = self.scenarios_of(fitted, rows, known)
        trials = Trials(self.oracle, mean := self._mean(scenarios), known)
        if self._slopes is None or self._slopes[0] is not trials.problem:
            self._slopes = trials.problem, Slopes(self.oracle, list(mean), trials.true)
        inside = self.oracle.clipped(self._by_parameter(scenarios))
        counted = bool(fitted.get("counted", False))
        decisions = hedged_decisions(trials, self._slopes[1], inside, 1 - self.cvar, counted)
        return np.hstack(list(mean.values())), decisions

    def _mean(self, scenarios: np.ndarray) -> dict[str, np.ndarray]:
        return self.oracle.clipped(self.task.named(scenarios.mean(axis=1)))

    def _by_parameter(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[..., part] for name, part in self.task.parts.items()}
